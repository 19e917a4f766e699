"""Messages as JSON followed by their arrays' bytes, which any version of NumPy reads. Nothing is pickled.

bfloat16 travels as float32, which holds it exactly, under its own name.
"""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any, Callable

import numpy as np

_ARRAY = "\0array"  # the only key of the object that stands for one
_TUPLE = "\0tuple"  # likewise for a tuple of arrays, which JSON would make a list

COMPILING = b"compiling"  # may come once before a reply, to ask for more time


class Sent:
    """An array on its way: read-only, in the dtype that carries it."""

    def __init__(self, array: Any, dtype: str | None = None) -> None:
        self.dtype: str = dtype or dtype_name(array.dtype)
        self.array = np.asarray(array, _carrier(self.dtype), order="C")


def pack(message: Any) -> bytes:
    """One value for execnet, whose own encoding of nested ones takes longer than most calls."""
    parts: list[Any] = []

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        sent = value if isinstance(value, Sent) else Sent(value)
        parts.append(sent.array.reshape(-1).view(np.uint8).data)
        return {_ARRAY: [sent.dtype, sent.array.shape, sent.array.nbytes]}

    return b"".join([json.dumps(_marked(message), default=encode).encode(), b"\n", *parts])


def unpack(content: bytes) -> Any:
    """Its arrays are `Sent`."""
    at = end = content.index(b"\n") + 1

    def restore(value: dict[str, Any]) -> Any:
        nonlocal at
        if _TUPLE in value:
            return tuple(value[_TUPLE])
        if _ARRAY not in value:
            return value
        dtype, shape, size = value[_ARRAY]
        at += size
        return Sent(np.frombuffer(memoryview(content)[at - size : at], _carrier(dtype)).reshape(shape), dtype)

    return json.loads(content[:end], object_hook=restore)


def convert(value: Any, function: Callable[[Any, str], Any]) -> Any:
    """`function(array, dtype)` gets each array as a writable copy."""
    if isinstance(value, dict):
        return {name: convert(item, function) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(item if isinstance(item, str) else convert(item, function) for item in value)
    return function(value.array.copy(), value.dtype) if isinstance(value, Sent) else value


def holds_arrays(value: Any) -> bool:
    """Whether it is a list or tuple with arrays in it."""
    if not isinstance(value, (list, tuple)):
        return False
    return any(
        isinstance(item, (np.ndarray, Sent)) or holds_arrays(item) for item in value if not isinstance(item, str)
    )


def _marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _marked(item) for name, item in value.items()}
    if not holds_arrays(value):
        return value
    items = [_marked(item) for item in value]
    return {_TUPLE: items} if isinstance(value, tuple) else items


@lru_cache(maxsize=64)
def dtype_name(dtype: Any) -> str:
    return str(dtype.name)  # which NumPy works out anew, and slowly, each time


@lru_cache(maxsize=64)
def _carrier(dtype: str) -> Any:
    return np.dtype("float32" if dtype == "bfloat16" else dtype).newbyteorder("<")
