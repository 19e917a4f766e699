"""Texts from JSON Lines, or from a JSON array. A record is an object with the texts under their keys, or a string."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tensorparity._inputs.columns import NAME_THEM, Columns, Text
from tensorparity._inputs.remarks import EMPTY_TEXT, Remarks
from tensorparity_reports._errors import UsageError
from tensorparity_reports._text import listed, one_line

# Numbers stay as typed. An object becomes a tuple of (key, value), so that a key which comes twice is noticed.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=tuple, strict=False)


def recognized(content: str, first_line: str) -> bool:
    """Whether the file begins with an object on one line, or is an array that begins with an object."""
    is_array = content.lstrip().startswith("[")
    try:
        value = _DECODER.decode(content if is_array else first_line)
    except (ValueError, RecursionError):
        return False
    if is_array and value:
        value = value[0]
    return isinstance(value, tuple) and len(value) > 0


def read(
    path: Path, content: str, lines: Mapping[int, str], columns: Columns, warn: Callable[[str], None]
) -> list[Text]:
    """`lines` are those of the content that are not empty, by number."""
    if content.lstrip().startswith("["):
        unit = "item"
        records = dict(enumerate(_parse(path, 1, content), 1))
    else:
        unit = "line"
        records = {number: _parse(path, number, line) for number, line in lines.items()}

    texts = []
    remarks = Remarks(path, unit)
    singles: list[int] = []  # the records that have no second text, but other keys
    unread: list[str] = []
    for number, record in records.items():
        if record is None or record == ():
            continue
        text = _text(f"{path}, {unit} {number},", record, columns)
        if not text.first.strip():
            remarks.add(number, EMPTY_TEXT)
            continue
        texts.append(text)
        keys = _keys(record)
        for choice in columns.choices(keys):
            remarks.add(number, f"the record {choice}")
        if len(keys) > 1 and not columns.has_both(keys):
            singles.append(number)
            unread += [key for key in keys if not columns.has_first([key])]

    if columns.second and not any(text.second for text in texts):
        raise UsageError(f"{path} has no text under the key {columns.second!r}. {NAME_THEM}")
    if unread:
        where = path.name if len(singles) == len(texts) else f"{remarks.where(singles)},"
        warn(f"{where} gives single texts, without {listed(unread)}. For pairs, add --pair-column.")
    remarks.report(warn)
    return texts


def _parse(path: Path, first_line: int, source: str) -> Any:
    try:
        return _DECODER.decode(source.lstrip("\ufeff"))  # files that were joined keep their byte-order marks
    except json.JSONDecodeError as error:
        line, cause = first_line + error.lineno - 1, error.msg
    except RecursionError:
        line, cause = first_line, "nested too deeply"
    raise UsageError(f"{path}, line {line}, is not JSON ({cause}). Write one whole object a line.")


def _keys(record: Any) -> list[str]:
    return [key for key, _ in record] if isinstance(record, tuple) else []


def _text(where: str, record: Any, columns: Columns) -> Text:
    if isinstance(record, str):
        return Text(record)
    keys = _keys(record)
    if not columns.has_first(keys):
        present = f", only {listed(keys, 12)}" if keys else ""
        raise UsageError(f"{where} has no key {columns.wanted}{present}. {NAME_THEM}")
    places = columns.places(keys, where)
    first = _string(where, *record[places.first])
    if places.second is None:
        return Text(first)
    key, second = record[places.second]
    return Text(first) if second is None else Text(first, _string(where, key, second))


def _string(where: str, key: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    shown = "an object" if isinstance(value, tuple) else one_line(json.dumps(value), 60)
    raise UsageError(f"{where} has {shown} as {key}. Put a text in quotes.")
