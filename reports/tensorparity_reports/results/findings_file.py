"""Rewrites the user's findings file, leaving their comments, layout and line ends as they are."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT

from tensorparity_core.array_files import write_atomically
from tensorparity_core.errors import UsageError
from tensorparity_reports.results import known_findings
from tensorparity_reports.results.model import Finding, Size

_PREAMBLE = f"""\
# Known findings: tensorparity reports these outcomes, and they do not fail a run.
# `tensorparity accept` updates this file and keeps your comments and reasons.
format = {known_findings.FORMAT}
"""
_LISTS = ("cases", "sizes")  # the fields that `accept` changes in an existing entry


def write(path: Path, before: Sequence[Finding], entries: Sequence[Finding]) -> None:
    """`before` is what the file holds. `entries` begins with what became of each of those; one without cases goes."""
    try:
        original = path.read_bytes().decode("utf-8-sig") if path.exists() else _PREAMBLE
        head, blocks = _split("\n".join(original.replace("\r\n", "\n").split("\r")))
        if len(blocks) != len(before):
            raise UsageError(f"Cannot update {path}. Start each entry, and nothing else, with a [[finding]] line.")
        parts = [head, *map(_edited, blocks, before, entries)]
        text = "\n\n".join(part.rstrip("\n") for part in ["".join(parts), *map(_new, entries[len(before) :])]) + "\n"
        tomllib.loads(text)  # never replace the user's file with one that cannot be read
        _replace(path.resolve(), text.replace("\n", "\r\n") if "\r\n" in original else text)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another file with --findings.") from error
    except (tomllib.TOMLDecodeError, TOMLKitError) as error:
        raise UsageError(f"Cannot add entries to {path}: {error}. Write its entries as [[finding]] tables.") from error


def _split(text: str) -> tuple[str, list[tomlkit.TOMLDocument]]:
    """The text before the first entry, and each entry as a document of its own."""
    tables = tomlkit.parse(text).get("finding")
    if not isinstance(tables, AoT):
        return text, []
    blocks = [tomlkit.document().add("finding", AoT([table], parsed=True)) for table in tables]
    return text[: len(text) - sum(len(block.as_string()) for block in blocks)], blocks  # type: ignore[return-value]


def _edited(block: Any, old: Finding, new: Finding) -> str:
    before: str = block.as_string()
    if old == new:
        return before
    after = ""
    if new.cases:
        for name in _LISTS:
            _update(block["finding"][0], name, getattr(old, name), getattr(new, name))
        after = block.as_string()
    # A line that goes and may hold a comment stays, as a comment.
    lost = Counter(before.splitlines()) - Counter(after.splitlines())
    commented = [line for line in lost.elements() if "#" in line]
    kept = [line if line.lstrip().startswith("#") else f"# {line.strip()}" for line in commented]
    return "".join(f"{line}\n" for line in [*after.splitlines(), *kept])


def _update(table: Any, name: str, old: Sequence[Any], new: Sequence[Any]) -> None:
    if name not in table and new:
        table[name] = tomlkit.array().multiline(True)
    had, wanted = set(old), set(new)
    for index in reversed(range(len(old))):
        if old[index] not in wanted:
            del table[name][index]
    for item in new:
        if item not in had:
            table[name].append(_inline(_without_defaults(item)) if isinstance(item, Size) else item)


def _without_defaults(size: Size) -> dict[str, Any]:
    defaults = msgspec.structs.asdict(Size())
    return {name: value for name, value in msgspec.structs.asdict(size).items() if value != defaults[name]}


def _new(entry: Finding) -> str:
    table = tomlkit.table()
    for name, value in msgspec.to_builtins(entry).items():
        if name not in _LISTS:
            table[name] = _inline(value)
    for name in _LISTS:
        _update(table, name, [], getattr(entry, name))
    return f"[[finding]]\n{table.as_string()}"


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _replace(path: Path, text: str) -> None:
    mode = path.stat().st_mode if path.exists() else None
    write_atomically(path, text.encode())
    if mode is not None:
        path.chmod(mode)
