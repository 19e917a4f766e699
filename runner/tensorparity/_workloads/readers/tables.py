"""Texts from CSV and TSV, wherever the header stands and whatever parts the cells."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tensorparity._workloads.readers.columns import NAME_THEM, Columns, Text
from tensorparity_core.errors import UsageError
from tensorparity_core.text import count, listed, one_line

_DELIMITERS = "\t,;|"
_NO_DELIMITER = "\x1f"
_SEARCHED = 20  # rows, for the header

_Row = tuple[int, list[str]]  # the line on which it ends, and its cells


class _Header(NamedTuple):
    line: int
    above: int  # rows that are not empty
    delimiter: str
    cells: list[str]
    first: int
    second: int | None


class _BadQuote(Exception):
    pass


def read(path: Path, content: str, columns: Columns, certain: bool, warn: Callable[[str], None]) -> list[Text] | None:
    """None for a file that is not `certain` to be a table, and does not plainly begin like one."""
    csv.field_size_limit(max(len(content), csv.field_size_limit()))
    if (header := _header(path, content, columns, certain)) is None:
        if not certain:
            return None
        first = one_line(content.strip().partition("\n")[0], 120)
        raise UsageError(f"{path} has no header with a column {columns.wanted}; it begins {first!r}. {NAME_THEM}")
    if columns.second and header.second is None:
        raise UsageError(f"{path} has no column {columns.second!r}, only {listed(header.cells, 12)}. {NAME_THEM}")
    if header.above:
        warn(
            f"The header of {path.name} is taken to be line {header.line}, with {count(header.above, 'row')} above it."
        )
    if header.second is None and (others := [c for n, c in enumerate(header.cells) if n != header.first and c.strip()]):
        warn(f"{path.name} gives single texts, without {listed(others)}. For pairs, add --pair-column.")

    texts, width = [], len(header.cells)
    for line, cells in _body(path, content, header):
        if any(cell.strip() for cell in cells[width:]):
            raise UsageError(
                f"{path}, line {line}, has {len(cells)} cells, and the header has {width}. "
                f"Put a text that holds {header.delimiter!r} in double quotes."
            )
        if len(cells) <= header.first:
            name = header.cells[header.first]
            raise UsageError(f"{path}, line {line}, ends before the column {name!r}. Fill it in or delete it.")
        if cells != header.cells or width == 1:  # a header comes again where exports were joined
            texts.append(
                Text(cells[header.first], "" if header.second is None else [*cells, *[""] * width][header.second])
            )
    return texts


def _header(path: Path, content: str, columns: Columns, certain: bool) -> _Header | None:
    found = [
        _Header(line, above, delimiter if len(cells) > 1 else _NO_DELIMITER, cells, *places)
        for delimiter in _DELIMITERS
        for above, (line, cells) in enumerate(islice(_rows(content[: 2**20], delimiter), _SEARCHED))
        if (places := columns.find(cells, str(path)))
    ]
    unspaced = " " not in content.lstrip().partition("\n")[0]
    found = sorted(
        (h for h in found if certain or _plain(h, unspaced)), key=lambda header: (header.line, -len(header.cells))
    )
    # A row with a number in it is data or a title, unless it is the first and nothing else will do.
    wordy = [header for header in found if not any(re.fullmatch(r"[\d.]+", cell.strip()) for cell in header.cells)]
    if not (found := wordy or [header for header in found if not header.above]):
        return None
    first, *later = found
    if sum(bool(cell.strip()) for cell in first.cells) == 1:  # it may be a title that reads "Text"
        fuller = (h for h in later if len(h.cells) > 1 and (h.second is not None or h.above == first.above + 1))
        return next((header for header in fuller if all(map(str.strip, header.cells[1:]))), first)
    return first


def _plain(header: _Header, unspaced: bool) -> bool:
    """Whether no line of prose would read like it. `unspaced` is about the file's first line."""
    if len(header.cells) < 2:
        return False
    return header.second is not None or ((header.delimiter == "\t" or unspaced) and not header.above)


def _body(path: Path, content: str, header: _Header) -> list[_Row]:
    body = "".join(islice(io.StringIO(content, newline=""), header.line, None))
    tabs = header.delimiter == "\t" or (header.delimiter == _NO_DELIMITER and path.suffix.lower() != ".csv")
    bare = _rows(body, header.delimiter, header.line, quoting=csv.QUOTE_NONE)  # many TSV files quote nothing
    try:
        rows = list(_rows(body, header.delimiter, header.line, strict=True))
    except _BadQuote as error:
        if tabs:
            return list(bare)
        raise UsageError(
            f"{path}, line {error}, has a double quote that is never closed, or text after one that is. "
            'Put the whole text in double quotes, and write each one inside it as "".'
        ) from None
    merged = [line for line, cells in rows if tabs and any("\t" in cell and "\n" in cell for cell in cells)]
    if merged and all(len(cells) == len(header.cells) for _, cells in bare):
        raise UsageError(
            f"{path}, line {merged[0]}, either ends a quoted text of several lines, or is a row that happens to end in "
            "a double quote. Save the file as CSV or JSON Lines."
        )
    return rows


def _rows(content: str, delimiter: str, skipped: int = 0, **dialect: Any) -> Iterator[_Row]:
    """Those that are not empty."""
    reader = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter, skipinitialspace=True, **dialect)
    begun = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield skipped + reader.line_num, cells
            begun = reader.line_num + 1
    except csv.Error:
        raise _BadQuote(skipped + begun) from None
