"""Each mistake's id, sentence and fix. They are written in catalogue.toml, which explains its own format."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

FILE = Path(__file__).with_suffix(".toml")

_PLACEHOLDER = re.compile(r"\{(\w+)(?:=([^{}]*))?\}")
_FILLED_BY_THE_SEARCH = ("value", "own", "other", "layers")


class Entry(NamedTuple):
    name: str
    summary: str
    fix: str
    usual: Sequence[float] = ()  # where to start from, if a number is to be fitted

    @property
    def clause(self) -> str:
        """The summary, to go on from "In this layer,". A name such as NaN or ReLU keeps its capitals."""
        return re.sub(r"^[A-Z][a-z]* ", lambda word: word[0].lower(), self.summary).removesuffix(".")


@cache
def tables() -> dict[str, Any]:
    found = tomllib.loads(FILE.read_text(encoding="utf-8"))
    for above, written in pairwise(found["mistakes"].values()):
        written.setdefault("fix", above["fix"])
    return found


def entry(name: str, /, **words: object) -> Entry:
    """The mistake with this id, with these words in its placeholders."""

    def word(placeholder: re.Match[str]) -> str:
        key, default = placeholder.groups()
        if key in words or default is not None:
            return str(words.get(key, default))
        if key not in _FILLED_BY_THE_SEARCH:
            raise ValueError(f"The mistake {name} needs a word for {placeholder[0]}.")
        return placeholder[0]

    mistakes = tables()["mistakes"]
    if name not in mistakes:
        raise ValueError(f"The catalogue has no mistake {name}. Give it a summary and a fix of its own.")
    written = mistakes[name]
    texts = name, written["summary"], written["fix"]
    filled, summary, fix = (_PLACEHOLDER.sub(word, text) for text in texts)
    return Entry(re.sub("[ _]", "-", filled), summary, fix, written.get("usual", ()))


@cache
def successors(name: str) -> list[str]:
    """The ids that have taken the place of a former one."""
    for former, current in tables()["formerly"].items():
        if match := re.fullmatch(former, name):
            return [match.expand(successor) for successor in current]
    return []
