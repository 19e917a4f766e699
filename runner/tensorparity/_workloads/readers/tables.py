"""Texts from the rows below the header of a CSV or TSV file."""

import re
from collections.abc import Callable
from pathlib import Path

from tensorparity._workloads.readers.columns import NAME_THEM, Columns, Text, normalized
from tensorparity._workloads.readers.header import DELIMITERS, NO_DELIMITER, BadQuote, Header, HeaderRow, rows
from tensorparity._workloads.readers.remarks import EMPTY_TEXT, Remarks
from tensorparity_core.errors import UsageError
from tensorparity_core.text import count, listed

_TOTAL_OR_MARKDOWN = re.compile(r"(grand |sub)?totals?:?|sum:?|```|:?-{3,}:?", re.IGNORECASE)

_REPEATED = "left out, as a repeat of the header or its title. If it is a text, save the file as JSON Lines."
_NO_DATA = "run as text, but it looks like a total, a header or Markdown. If it is, delete the row."
_UNEVEN = "the cells do not line up with the header. Put a text that holds a delimiter or a line end in double quotes."
_RUNS_ON = 'a quoted text runs on over lines that look like rows. If they are, write each quote in a text as "".'
_UNQUOTED = "the double quotes around the text are removed. To keep them, save the file as CSV or JSON Lines."


class TextTable:
    """Reads the texts below a header, and warns of each row that it leaves out or doubts."""

    def __init__(self, path: Path, header: Header, columns: Columns, warn: Callable[[str], None]) -> None:
        self._path = path
        self._header = header
        self._columns = columns
        self._warn = warn
        self._names = header.row.cells
        self._places = columns.places(self._names, str(path))
        self._remarks = Remarks(path)
        one_column = header.delimiter == NO_DELIMITER
        self._is_tsv = header.delimiter == "\t" or (one_column and path.suffix.lower() != ".csv")

    def texts(self, content: str) -> list[Text]:
        self._check_header()
        texts = []
        for row in self._body(content):
            if self._repeats_header(row):
                self._remarks.add(row.line, _REPEATED)
                continue
            self._check_width(row)
            text = self._text(row)
            if not text.first.strip():
                self._remarks.add(row.line, EMPTY_TEXT)
                continue
            self._check_text(row, text)
            texts.append(text)
        self._remarks.report(self._warn)
        return texts

    def _check_header(self) -> None:
        file, (first, second) = self._path.name, self._places
        if self._columns.second and second is None:
            raise UsageError(
                f"{self._path} has no column {self._columns.second!r}, only {listed(self._names, 12)}. {NAME_THEM}"
            )
        if self._header.titles:
            above = count(len(self._header.titles), "row")
            self._warn(f"The header of {file} is taken to be line {self._header.row.line}, with {above} above it.")
        unread = [name for name in self._header.row.filled if name != self._names[first]]
        if unread and second is None:
            self._warn(f"{file} gives single texts, without {listed(unread)}. For pairs, add --pair-column.")
        for choice in self._columns.choices(self._names):
            self._warn(f"{file} {choice}")

    def _body(self, content: str) -> list[HeaderRow]:
        """The rows below the header. A CSV file follows CSV's rules for quotes, while many TSV files quote nothing."""
        delimiter, skip = self._header.delimiter, self._header.row.last_line
        try:
            body = list(rows(content, delimiter, skip, strict=True))
        except BadQuote as error:
            if not self._is_tsv:
                raise UsageError(
                    f"{self._path}, line {error.line}, has a double quote that is never closed, or text after one "
                    'that is. Put the whole text in double quotes, and write each one inside it as "".'
                ) from None
            self._warn(
                f"{self._path.name}, line {error.line}, has a double quote that encloses no cell, so all quotes in the "
                "file stay as typed. If others do enclose cells, save it as CSV or JSON Lines."
            )
            return list(rows(content, delimiter, skip, quoted=False))

        long_rows = [row for row in body if len(row.source) > 1]
        doubtful = [row for row in long_rows if self._could_be_several(row)]
        shows_quoting = '""' in content or '"' in self._header.row.source[0] or len(doubtful) < len(long_rows)
        surely_quoted = shows_quoting or not self._is_tsv
        if doubtful and not surely_quoted:
            raise UsageError(
                f"{self._path}, line {doubtful[0].last_line}, either ends a quoted text that begins on line "
                f"{doubtful[0].line}, or is a row that happens to end in a double quote. "
                "Save the file as CSV or JSON Lines."
            )
        for row in doubtful:
            self._remarks.add(row.line, _RUNS_ON)
        if not surely_quoted:
            for row in body:
                if any(f'"{text}"' in row.source[0] for text in self._text(row) if text):
                    self._remarks.add(row.line, _UNQUOTED)
        return body

    def _could_be_several(self, row: HeaderRow) -> bool:
        """Whether each of its lines would be a whole row, if quotes had no meaning."""
        widths = {line.count(self._header.delimiter) + 1 for line in row.source if line.strip()}
        return widths == {len(self._names)}

    def _repeats_header(self, row: HeaderRow) -> bool:
        """Whether the header or a title comes again, as where exports were joined."""
        if any(row.cells == title.cells for title in self._header.titles):
            return True
        if not self._columns.has_first(row.cells):
            return False
        names = set(map(normalized, self._header.row.filled))
        cells = set(map(normalized, row.filled))
        if cells != names and len(cells & names) < 2 and not self._columns.has_both(row.cells):
            return False
        if self._columns.places(row.cells, f"{self._path}, line {row.line},") != self._places:
            raise UsageError(
                f"{self._path}, line {row.line}, is a second header, whose text columns differ from those of line "
                f"{self._header.row.line}. Keep one header, with every row in its order."
            )
        return True

    def _check_width(self, row: HeaderRow) -> None:
        width = len(self._names)
        if any(cell.strip() for cell in row.cells[width:]):
            raise UsageError(
                f"{self._path}, line {row.line}, has {len(row.cells)} cells, and the header has {width}. "
                f"Put a text that holds {self._header.delimiter!r} in double quotes."
            )
        if len(row.cells) <= self._places.first:
            name = self._names[self._places.first]
            raise UsageError(
                f"{self._path}, line {row.line}, ends before the column {name!r}. Fill it in or delete it."
            )
        # A text may have spilled into the empty column that a delimiter at the end of the header makes.
        spilled = not self._names[-1].strip() and row.cells[-1].strip()
        if len(row.cells) != width or spilled:
            self._remarks.add(row.line, _UNEVEN)

    def _check_text(self, row: HeaderRow, text: Text) -> None:
        # In a table of one column, a header of several would be one cell.
        parts = re.split(f"[{DELIMITERS}]", text.first) if len(self._names) == 1 else [text.first]
        if self._columns.has_first(parts) or _TOTAL_OR_MARKDOWN.fullmatch(text.first.strip()):
            self._remarks.add(row.line, _NO_DATA)

    def _text(self, row: HeaderRow) -> Text:
        return Text(_cell(row, self._places.first), _cell(row, self._places.second))


def _cell(row: HeaderRow, index: int | None) -> str:
    if index is None or index >= len(row.cells):
        return ""
    return row.cells[index]
