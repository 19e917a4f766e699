"""Fills the HTML templates. Every value is escaped and made printable on its way in."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape

from tensorparity_core.text import count, listed, printable, ratio_text
from tensorparity_reports.results.generator import GENERATOR


def render(name: str, scripts: tuple[str, ...] = (), **values: Any) -> str:
    """The page may run its own script, and load nothing."""
    script = "\n".join(map(_asset, ("theme.js", *scripts)))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    page = {"generator": GENERATOR, "policy": policy, "style": Markup(_asset("page.css")), "script": Markup(script)}
    return _environment().get_template(name).render(**page, **values)


def link(**state: object) -> str:
    """To a view of report.html. address.js reads it."""
    return f"#{urlencode(state, safe='/,')}"


def _prose(text: str) -> Markup:
    """What stands between backticks is code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["prose"] = _prose
    environment.filters |= {"counted": count, "listed": listed, "ratio": ratio_text, "number": "{:,}".format}
    return environment
