"""A table of plain text, which the page, the terminal and Markdown each lay out."""

from dataclasses import dataclass
from typing import NamedTuple

from tensorparity_core.text import ratio_text


class Cell(NamedTuple):
    text: str
    number: bool = False
    bad: bool = False
    case: str = ""  # the id of a case that it opens, on the page
    literal: bool = False  # each of its characters matters, as in a token


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]
    lengthy: bool = False  # its first rows stand for the rest


def ratio_cell(ratio: float | None, threshold: float) -> Cell:
    """None is an infinite ratio."""
    if ratio is None:
        return Cell("inf", number=True, bad=True)
    return Cell(ratio_text(ratio), number=True, bad=ratio > threshold)
