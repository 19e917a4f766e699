"""Fills the HTML templates. Every value is escaped and made printable on its way in."""

import base64
import hashlib
import json
import re
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape

from tensorparity_core.text import count, listed, printable, ratio_text
from tensorparity_reports.results.generator import GENERATOR

_MARKS = {
    "new": "✕",
    "not_run": "✕",
    "known": "▲",
    "pass": "✓",
    "observed": "○",
    "inconclusive": "?",
    "unsupported": "\N{EN DASH}",
}


def render(name: str, scripts: tuple[str, ...] = (), styles: tuple[str, ...] = (), **values: Any) -> str:
    """The page may run its own script, and load nothing."""
    script = "\n".join(map(_asset, ("theme.js", *scripts)))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    style = "\n".join(map(_asset, ("page.css", *styles)))
    page = {"generator": GENERATOR, "policy": policy, "style": Markup(style), "script": Markup(script)}
    return _environment().get_template(name).render(**page, **values)


def link(**state: object) -> str:
    """To a view of report.html. address.js reads it."""
    return f"#{urlencode(state, safe='/,')}"


def encoded(value: object) -> str:
    """JSON that is safe inside a script element. It is ASCII, which a browser holds at one byte a character."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _prose(text: str) -> Markup:
    """What stands between backticks is code, and a flag stays on one line."""
    marked = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(text))))
    return Markup(re.sub(r"(?<!\S)--[a-z][a-z-]{1,20}", r'<span class="flag">\g<0></span>', marked))


def _breakable(name: str) -> Markup:
    """A long name may wrap between its parts."""
    return Markup("<wbr>").join(re.split(r"(?<=[:/])", printable(name)))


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
    environment.globals["marks"] = _MARKS
    environment.filters |= {"prose": _prose, "breakable": _breakable, "json": lambda value: Markup(encoded(value))}
    environment.filters |= {"counted": count, "listed": listed, "ratio": ratio_text, "number": "{:,}".format}
    return environment
