"""One thing that may be wrong with a port, in a form that an experiment can try."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Constant:
    """A number that is to be fitted."""

    own: float  # the right value
    usual: Sequence[float] = ()  # where to start from
    logarithmic: bool = False


@dataclass(frozen=True, eq=False)
class Suspect:
    """In its sentences, {value} stands for the fitted constant and {own} for the right one."""

    name: str
    summary: str
    fix: str
    edit: Any  # whatever its laboratory needs to make the mistake
    _: KW_ONLY
    topic: str = ""  # two suspects on one topic exclude each other
    constant: Constant | None = None
    value: float | None = None

    def at(self, value: float) -> "Suspect":
        return replace(self, value=value)

    def filled(self, text: str) -> str:
        if self.constant is None or self.value is None:
            return text
        return text.replace("{value}", number_text(self.value)).replace("{own}", number_text(self.constant.own))


Hypothesis = tuple[Suspect, ...]  # several at once


def number_text(value: float) -> str:
    """As a programmer would type it: 1e-5, 0.125 or 10000."""
    if value and abs(value) < 1e-2:
        digits, exponent = f"{value:.6e}".split("e")
        return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
    return f"{value:.7g}"
