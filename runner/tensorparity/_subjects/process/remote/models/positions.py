"""The wrong positions that a cache can give, and the places in a model where its positions can be changed."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Callable

import numpy as np

from . import tables

_TABLE = re.compile(r"pos|wpe|cos|sin|freq", re.IGNORECASE)
# From each token's right position, that of its piece's first token, and its piece's number.
_WRONG: dict[str, Callable[[Any, Any, Any], Any]] = {
    "positions-restart": lambda right, start, piece: right - start,
    "positions-lag": lambda right, start, piece: right - (piece > 0),
    "positions-run-ahead": lambda right, start, piece: right + (piece > 0),
    "positions-count-calls": lambda right, start, piece: right - start + piece,
    "positions-stuck": lambda right, start, piece: right - start + np.minimum(start, start[piece > 0].min()),
}


def _wrong(name: str, pieces: Sequence[int]) -> list[int]:
    right, piece = np.arange(sum(pieces)), np.arange(len(pieces)).repeat(pieces)
    return list(map(int, _WRONG[name](right, np.cumsum([0, *pieces])[piece], piece)))


def offers(counters: Sequence[str], arrays: dict[str, Any], length: int) -> Iterator[dict[str, Any]]:
    """Each mistake in the lines that count the positions, and in the tables that have a row for each."""
    rows = [n for n, a in arrays.items() if _axis(a, length) is not None and (_TABLE.search(n) or tables.read(a))]
    places = [{"site": "", "layer": "", "handle": handle} for handle in (*counters, *([rows] if rows else ()))]
    for name in _WRONG if places else ():
        yield {"kind": "positions", "key": name, "name": name, "topic": "pieces", "places": places}


@contextmanager
def counting(
    modules: Sequence[str], pieces: Sequence[int], edits: list[dict[str, Any]], arrays: dict[str, Any]
) -> Iterator[list[str]]:
    """Makes the mistakes, and lists the lines in which the `arange` of one of these modules counts the positions."""
    length, lines, changed = sum(pieces), list[str](), dict[str, list[int]]()

    def watched(original: Any) -> Any:
        def arange(*args: Any, **kwargs: Any) -> Any:
            result, caller = original(*args, **kwargs), sys._getframe(1)
            if tuple(result.shape) != (length,) or result.tolist() != list(range(length)):
                return result
            if caller.f_globals.get("__name__", "").startswith(__name__.partition(".")[0]):
                return result
            line = f"{caller.f_code.co_filename}:{caller.f_lineno}"
            lines.extend({line}.difference(lines))
            settings = {key: value for key, value in kwargs.items() if key in ("dtype", "device")}
            return original(length + 1, **settings)[changed[line]] if line in changed else result

        return arange

    with ExitStack() as stack:
        for edit in edits if pieces else ():
            wrong = _wrong(edit["key"], pieces)
            changed.update({handle: wrong for handle in edit["handles"] if isinstance(handle, str)})
            for table in (arrays[name] for names in edit["handles"] if isinstance(names, list) for name in names):
                rows = np.moveaxis(table, _axis(table, length) or 0, 0)
                stack.callback(rows.__setitem__, slice(length), rows[:length].copy())
                rows[:length] = rows.take(wrong, axis=0, mode="clip")
        for module in (sys.modules[name] for name in modules if hasattr(sys.modules.get(name), "arange")):
            stack.callback(setattr, module, "arange", module.arange)
            vars(module)["arange"] = watched(module.arange)
        yield lines


def _axis(array: Any, length: int) -> int | None:
    """The first that is longer than 1, if it can hold the positions."""
    axes = [axis for axis, size in enumerate(array.shape) if size > 1]
    return axes[0] if len(axes) > 1 and array.dtype.kind == "f" and array.shape[axes[0]] >= length else None
