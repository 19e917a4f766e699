"""The rows of a table, and which of them is the header. docs/own-inputs.md states the rule."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tensorparity._workloads.readers.columns import Columns

NO_DELIMITER = "\x1f"  # for a table of one column, as the csv module needs some character
DELIMITERS = "\t,;|"
_SEARCHED_ROWS = 20
_SEARCHED_CHARACTERS = 2**20
_NUMBER = re.compile(r"[\d.]+")


class HeaderRow(NamedTuple):
    line: int  # on which it begins
    source: list[str]  # its lines, as they stand in the file
    cells: list[str]

    @property
    def last_line(self) -> int:
        return self.line + len(self.source) - 1

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell.strip()]


class Header(NamedTuple):
    row: HeaderRow
    delimiter: str
    titles: list[HeaderRow]  # the rows above it


class BadQuote(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def rows(
    content: str, delimiter: str, skip: int = 0, *, quoted: bool = True, strict: bool = False
) -> Iterator[HeaderRow]:
    """The rows after the first `skip` lines, without the empty ones. With `strict`, bad quoting raises BadQuote."""
    csv.field_size_limit(max(len(content), csv.field_size_limit()))
    lines = io.StringIO(content, newline="").readlines()[skip:]
    quote = '"' if quoted else None
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quotechar=quote, strict=strict)
    done = 0
    try:
        for cells in reader:
            row = HeaderRow(skip + done + 1, lines[done : reader.line_num], cells)
            done = reader.line_num
            if any(map(str.strip, cells)):
                yield row
    except csv.Error:
        raise BadQuote(skip + done + 1) from None


def find(content: str, columns: Columns, *, maybe_prose: bool = False) -> Header | None:
    """The header. With `maybe_prose`, only a row counts that no sentence would be mistaken for."""
    candidates = find_candidates(content, columns)
    if maybe_prose:
        candidates = [header for header in candidates if _unlike_prose(header, columns)]
    without_numbers = [header for header in candidates if not _has_number(header.row)]
    if not without_numbers:
        return next((header for header in candidates if not header.titles), None)

    first, *later = without_numbers
    if len(first.row.filled) == 1:  # it may be a title that reads "Text"
        for header in later:
            is_next_row = len(header.titles) == len(first.titles) + 1
            if len(header.row.cells) > 1 and (is_next_row or columns.has_both(header.row.cells)):
                return header
    return first


def find_candidates(content: str, columns: Columns) -> list[Header]:
    """The top rows that name the text column, in order. For each, the delimiter that gives most cells comes first."""
    candidates = []
    for delimiter in DELIMITERS:
        top = list(islice(rows(content[:_SEARCHED_CHARACTERS], delimiter), _SEARCHED_ROWS))
        for index, row in enumerate(top):
            if columns.has_first(row.cells):
                candidates.append(Header(row, delimiter if len(row.cells) > 1 else NO_DELIMITER, top[:index]))
    return sorted(candidates, key=lambda header: (header.row.line, -len(header.row.cells)))


def _has_number(row: HeaderRow) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in row.cells)


def _unlike_prose(header: Header, columns: Columns) -> bool:
    if columns.has_both(header.row.cells):
        return True
    if header.titles or len(header.row.cells) == 1:
        return False
    return header.delimiter == "\t" or " " not in header.row.source[0].lstrip()
