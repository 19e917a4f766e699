"""Texts from JSON Lines, or from a JSON array. A record is an object with the texts under their keys, or a string."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tensorparity._workloads.readers.columns import NAME_THEM, Columns, Places, Text
from tensorparity._workloads.readers.remarks import EMPTY_TEXT, Remarks
from tensorparity_core.errors import UsageError
from tensorparity_core.text import listed, one_line

# Numbers stay as typed. An object becomes a tuple of (key, value), so that a key which comes twice is noticed.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=tuple, strict=False)


class _Layout(NamedTuple):
    """What the keys of an object mean. Most records of a file have the same keys."""

    places: Places
    choices: list[str]
    unread: list[str]  # the other keys, where none holds a second text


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
    layouts: dict[tuple[str, ...], _Layout] = {}
    for number, record in records.items():
        if record is None or record == ():
            continue
        if isinstance(record, str):
            record = ((columns.first_names[0], record),)
        where = f"{path}, {unit} {number},"
        keys = tuple(key for key, _ in record) if isinstance(record, tuple) else ()
        if keys not in layouts:
            layouts[keys] = _layout(where, keys, columns)
        layout = layouts[keys]

        text = _text(where, record, layout.places)
        if not text.first.strip():
            remarks.add(number, EMPTY_TEXT)
            continue
        texts.append(text)
        for choice in layout.choices:
            remarks.add(number, f"the record {choice}")
        if layout.unread:
            singles.append(number)
            unread += layout.unread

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


def _layout(where: str, keys: tuple[str, ...], columns: Columns) -> _Layout:
    if not columns.has_first(keys):
        present = f", only {listed(keys, 12)}" if keys else ""
        raise UsageError(f"{where} has no key {columns.wanted}{present}. {NAME_THEM}")
    places = columns.places(keys, where)
    others = [key for key in keys if key != keys[places.first]]
    return _Layout(places, columns.choices(keys), others if places.second is None else [])


def _text(where: str, record: tuple[tuple[str, Any], ...], places: Places) -> Text:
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
