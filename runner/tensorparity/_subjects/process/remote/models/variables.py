"""Reads one variable of a running function."""

from __future__ import annotations

import ctypes
import sys
from types import CodeType, FrameType
from typing import Any

# Before Python 3.13, each use of `f_locals` copies all of a frame's variables. Generated code has one for each
# statement, so tracing it would take time that grows with the square of its length. Its slots are read instead.
_MANY = 256
_HAS_SLOTS = sys.implementation.name == "cpython" and sys.version_info[:2] in ((3, 11), (3, 12)) and sys.maxsize > 2**32
_FRAME, _SLOTS, _POINTER = object.__basicsize__ + 8, 72, 8  # the offsets of f_frame and its localsplus
_KNOWN: dict[int, tuple[CodeType, dict[str, tuple[int, bool]]]] = {}  # by id, since a hash would read all of the code


def read(frame: FrameType, name: str) -> Any:
    """None where it has no value."""
    code = frame.f_code
    if not (_HAS_SLOTS and code.co_nlocals > _MANY):
        return frame.f_locals.get(name, frame.f_globals.get(name))
    if (slot := _slots(code).get(name)) is None:
        return frame.f_globals.get(name)
    slots = ctypes.c_size_t.from_address(id(frame) + _FRAME).value + _SLOTS
    try:
        value: Any = ctypes.py_object.from_address(slots + _POINTER * slot[0]).value
        return value.cell_contents if slot[1] else value
    except ValueError:
        return None


def _slots(code: CodeType) -> dict[str, tuple[int, bool]]:
    """By name, its place and whether that holds a cell."""
    if id(code) not in _KNOWN:
        cells = (*code.co_cellvars, *code.co_freevars)
        names = dict.fromkeys([*code.co_varnames, *cells])
        _KNOWN[id(code)] = code, {name: (place, name in cells) for place, name in enumerate(names)}
    return _KNOWN[id(code)][1]
