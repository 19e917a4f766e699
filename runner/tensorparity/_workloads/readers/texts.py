"""Texts from a file as people save it: one a line, CSV, TSV or JSON Lines. A text stays as it was typed."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tensorparity._workloads.readers import tables
from tensorparity._workloads.readers.arrays import first_bytes
from tensorparity._workloads.readers.columns import NAME_THEM, Columns, Text
from tensorparity_core.errors import UsageError
from tensorparity_core.text import listed, one_line

MOST_BYTES = 2**28
_TABLES, _RECORDS = (".csv", ".tsv", ".tab"), (".jsonl", ".ndjson", ".json")


def decode(path: Path, encoding: str | None = None) -> str:
    """UTF-8, UTF-16 or UTF-32, unless another encoding is named."""
    start = first_bytes(path, MOST_BYTES)
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise UsageError(f"{path} is a workbook or a compressed file, not text. Save it as CSV in UTF-8.")
    try:
        return path.read_bytes().decode(encoding or json.detect_encoding(start)).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{path}, line {line}, is not {error.encoding.upper()}. Save it as UTF-8, or name the encoding "
            "of --texts, as in --encoding cp1252."
        ) from None
    except LookupError:
        raise UsageError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None


def read(path: Path, columns: Columns, encoding: str | None, warn: Callable[[str], None]) -> list[Text]:
    content, suffix = decode(path, encoding), path.suffix.lower()
    lines = [(number, line) for number, line in enumerate(re.split("\r\n|\r|\n", content), 1) if line.strip()]
    if suffix in _RECORDS or (suffix not in _TABLES and lines and _is_record(lines[0][1])):
        texts = _records(path, content, lines, columns)
    elif (table := tables.read(path, content, columns, suffix in _TABLES or columns != Columns(), warn)) is not None:
        texts = table
    else:
        texts = [Text(line) for _, line in lines]
        if texts and all("\t" in text.first.strip() for text in texts):
            warn(f"Each line of {path.name} is one text, tab included. For pairs, add the header text_a<tab>text_b.")
    if not texts:
        raise UsageError(f"{path} holds no text. Add a row.")
    return texts


def _parse(text: str) -> Any:
    return json.loads(text, parse_int=str, parse_float=str, parse_constant=str, strict=False)  # 1.50 stays "1.50"


def _is_record(line: str) -> bool:
    try:
        return isinstance(record := _parse(line), dict) and bool(record)
    except (ValueError, RecursionError):
        return False


def _records(path: Path, content: str, lines: Iterable[tuple[int, str]], columns: Columns) -> list[Text]:
    def parsed(number: int, text: str) -> Any:
        try:
            return _parse(text)
        except (json.JSONDecodeError, RecursionError) as error:
            line, why = number + getattr(error, "lineno", 1) - 1, getattr(error, "msg", "nested too deeply")
            raise UsageError(f"{path}, line {line}, is not JSON ({why}). Write one whole object a line.") from None

    if content.lstrip().startswith("["):
        records = {f"{path}, item {number},": record for number, record in enumerate(parsed(1, content), 1)}
    else:
        records = {f"{path}, line {number},": parsed(number, line) for number, line in lines}
    texts = [_record(where, record, columns) for where, record in records.items() if record not in ({}, None)]
    if columns.second and not any(text.second for text in texts):
        raise UsageError(f"{path} has no text under the key {columns.second!r}. {NAME_THEM}")
    return texts


def _record(where: str, record: Any, columns: Columns) -> Text:
    if isinstance(record, str):
        return Text(record)
    if not isinstance(record, dict) or not (places := columns.find(list(record), where)):
        keys = f", only {listed(record, 12)}" if isinstance(record, dict) else ""
        raise UsageError(f"{where} has no key {columns.wanted}{keys}. {NAME_THEM}")
    names, values = list(record), list(record.values())
    for at in places:
        if at is not None and not isinstance(values[at], str) and (at == places[0] or values[at] is not None):
            raise UsageError(
                f"{where} has {one_line(json.dumps(values[at]), 60)} as {names[at]}. Put a text in quotes."
            )
    return Text(values[places[0]], "" if places[1] is None else values[places[1]] or "")
