"""A row of text, and which columns or keys hold it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorparity_core.errors import UsageError

NAME_THEM = "Name the columns with --text-column and --pair-column, or save one text a line in a .txt file."


class Text(NamedTuple):
    first: str
    second: str = ""


@dataclass(frozen=True)
class Columns:
    """As the user named them."""

    first: str | None = None
    second: str | None = None

    def find(self, names: Sequence[str], where: str) -> tuple[int, int | None] | None:
        """The places of the first and second text. None when the first is not among these names."""
        keys = [_key(name) for name in names]
        first = next((key for key in ([_key(self.first)] if self.first else ["texta", "text"]) if key in keys), None)
        second = _key(self.second) if self.second else "textpair" if "textb" not in keys else "textb"
        if first is None:
            return None
        for key in (first, second):
            if keys.count(key) > 1:
                raise UsageError(f"{where} has two columns named {names[keys.index(key)]!r}. Rename one.")
        return keys.index(first), keys.index(second) if second in keys and second != first else None

    @property
    def wanted(self) -> str:
        return repr(self.first) if self.first else "text_a or text"


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
