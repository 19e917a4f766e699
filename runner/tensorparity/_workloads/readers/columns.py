"""A row of text, and which columns of a table, or keys of a JSON object, hold it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tensorparity_core.errors import UsageError

NAME_THEM = "Name the columns with --text-column and --pair-column, or save one text a line in a .txt file."


class Text(NamedTuple):
    first: str
    second: str = ""


class Places(NamedTuple):
    """The indices of the columns that hold the first and the second text."""

    first: int
    second: int | None


@dataclass(frozen=True)
class Columns:
    """The values of --text-column and --pair-column."""

    first: str | None = None
    second: str | None = None

    @property
    def first_names(self) -> list[str]:
        """The names that the first text's column may have, the preferred one first."""
        return [self.first] if self.first else ["text_a", "text"]

    @property
    def second_names(self) -> list[str]:
        return [self.second] if self.second else ["text_b", "text_pair"]

    @property
    def wanted(self) -> str:
        """The first text's column, for a message."""
        return repr(self.first) if self.first else "text_a or text"

    @cached_property
    def _normalized_first_names(self) -> set[str]:
        return set(map(normalized, self.first_names))

    def has_first(self, names: Sequence[str]) -> bool:
        return not self._normalized_first_names.isdisjoint(map(normalized, names))

    def has_both(self, names: Sequence[str]) -> bool:
        return self.has_first(names) and bool(_matches(self.second_names, names))

    def places(self, names: Sequence[str], where: str) -> Places:
        """Where the texts are among names that include the first text's column."""
        first = _matches(self.first_names, names)[0]
        seconds = [index for index in _matches(self.second_names, names) if index != first]
        places = Places(first, seconds[0] if seconds else None)
        for index in places:
            if index is not None and len(_matches([names[index]], names)) > 1:
                raise UsageError(f"{where} has two columns named {names[index]!r}. Rename one.")
        return places

    def choices(self, names: Sequence[str]) -> list[str]:
        """A phrase for each text that two of these columns could hold, which says the one that is read."""
        phrases = []
        for accepted, flag in ((self.first_names, "--text-column"), (self.second_names, "--pair-column")):
            found = [names[index] for index in _matches(accepted, names)]
            if len(found) > 1:
                phrases.append(f"has both {found[0]} and {found[1]}, and the first is read. Choose with {flag}.")
        return phrases


def normalized(name: str) -> str:
    """The form in which column names are compared."""
    if name.startswith("\ufeff"):  # where exports were joined, a byte-order mark stands before the name's quotes
        name = name.strip('\ufeff"')
    without_spaces = "".join(name.split())
    return without_spaces.replace("_", "").replace("-", "").casefold()


def _matches(accepted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The indices of the names that are accepted, in the order of `accepted`."""
    present = [normalized(name) for name in names]
    indices = []
    for wanted in map(normalized, accepted):
        indices += [index for index, name in enumerate(present) if name == wanted]
    return indices
