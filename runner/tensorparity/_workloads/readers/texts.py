"""Texts from a file as people save it: one a line, CSV, TSV or JSON."""

import re
from collections.abc import Callable
from pathlib import Path

from tensorparity._workloads.readers import files, header, records
from tensorparity._workloads.readers.columns import NAME_THEM, Columns, Text
from tensorparity._workloads.readers.tables import TextTable
from tensorparity_core.errors import UsageError
from tensorparity_core.text import one_line

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_LINE_END = re.compile("\r\n|\r|\n")  # splitlines would also cut a text at U+2028 or a form feed


def read(path: Path, columns: Columns, encoding: str | None, warn: Callable[[str], None]) -> list[Text]:
    content = files.read_text(path, encoding, warn)
    texts = _parse(path, content, columns, warn) if content.strip() else []
    if not texts:
        raise UsageError(f"{path} holds no text. Add a row.")
    if all("\t" in text.first.strip() and not text.second for text in texts):
        warn(f"Each line of {path.name} is one text, tab included. For pairs, add the header text_a<tab>text_b.")
    return texts


def _parse(path: Path, content: str, columns: Columns, warn: Callable[[str], None]) -> list[Text]:
    suffix = path.suffix.lower()
    lines = {number: line for number, line in enumerate(_LINE_END.split(content), 1) if line.strip()}
    first_line = next(iter(lines.values()))
    if suffix in _JSON_SUFFIXES or (suffix not in _TABLE_SUFFIXES and records.recognized(content, first_line)):
        return records.read(path, content, lines, columns, warn)

    must_be_table = suffix in _TABLE_SUFFIXES or columns != Columns()
    found = header.find(content, columns, maybe_prose=not must_be_table)
    if found:
        return TextTable(path, found, columns, warn).texts(content)
    if must_be_table:
        start = one_line(first_line, 120)
        raise UsageError(f"{path} has no header with a column {columns.wanted}; it begins {start!r}. {NAME_THEM}")

    candidates = header.find_candidates(content, columns)
    if candidates:
        warn(
            f"{path.name}, line {candidates[0].row.line}, looks like a header, but every line is run as a text. "
            "If the file is a table, add --text-column."
        )
    return [Text(line) for line in lines.values()]
