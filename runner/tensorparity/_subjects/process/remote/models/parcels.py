"""Sends a large array apart from its message, piece by piece, since a message is copied several times on its way."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

import numpy as np

_PIECE = 2**19  # elements
_TICKET = "\0parcel"  # the only key of the object that stands for one


class Parcels:
    """Those of one message. The host asks for each piece of a reply's, and hands over each piece of a question's."""

    def __init__(self) -> None:
        self._arrays: list[Any] = []

    def taken_out(self, message: Any) -> Any:
        """The message with a ticket in the place of each large array."""

        def ticket(value: Any) -> Any:
            if not isinstance(value, np.ndarray) or value.size <= _PIECE or value.dtype.kind not in "biuf":
                return value
            self._arrays.append(np.ascontiguousarray(value))
            return {_TICKET: [len(self._arrays) - 1, value.dtype.name, value.shape]}

        return _replaced(message, ticket)

    def pieces(self) -> Iterator[dict[str, Any]]:
        """The arguments of `put`."""
        for number, array in enumerate(self._arrays):
            for start in range(0, array.size, _PIECE):
                yield {"shape": array.shape, "start": start, **self.get(number, start)}

    def get(self, number: int, start: int) -> dict[str, Any]:
        """An array is let go with its last piece."""
        array = self._arrays[number]
        self._arrays[number] = array if start + _PIECE < array.size else None
        return {"values": array.reshape(-1)[start : start + _PIECE]}

    def put(self, shape: list[int], start: int, values: Any) -> dict[str, Any]:
        if not start:
            self._arrays.append(np.empty(shape, values.dtype))
        self._arrays[-1].reshape(-1)[start : start + values.size] = values
        return {}

    def put_back(self, message: Any) -> Any:
        """The message with the arrays that were `put`."""
        return _replaced(message, lambda value: self._arrays[value[_TICKET][0]] if _is_ticket(value) else value)


def fetched(message: Any, get: Callable[[int, int], Any]) -> Any:
    """The message with its arrays. `get` gives the piece of one that starts at an element."""

    def array(value: Any) -> Any:
        if not _is_ticket(value):
            return value
        number, dtype, shape = value[_TICKET]
        whole = np.empty(shape, dtype)
        for start in range(0, whole.size, _PIECE):
            whole.reshape(-1)[start : start + _PIECE] = get(number, start)
        return whole

    return _replaced(message, array)


def _is_ticket(value: Any) -> bool:
    return isinstance(value, dict) and _TICKET in value


def _replaced(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict) and _TICKET not in value:
        return {name: _replaced(item, function) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replaced(item, function) for item in value)
    return function(value)
