"""Moves values by a unit in the last place, up or down at random, in place and exactly reversibly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from .deferred import Deferred
from .memory import Memory

_FRACTION_BITS = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}
_CHUNK = 2**18
_SIGNS = np.random.default_rng(0).integers(0, 2, 4 * _CHUNK, dtype=np.int8) * 2 - 1  # drawing anew would cost more
_CACHED = 2**15  # values
_USUAL_STEP = 0.73  # a unit in the last place is between a half and the whole of the largest share that it can be
_FEWEST = 5  # a smaller tensor is a setting, such as a scale that decides a shape


class Mover:
    def __init__(self, seed: int, dtype: str, doublings: int = 0) -> None:
        """The step is a unit in the last place of `dtype`, doubled so many times."""
        self._rng = np.random.default_rng(seed)
        self._bits = _FRACTION_BITS[dtype] - doublings
        self._is_nudge = doublings > 0  # so an array that cannot hold the step stays, and gets no larger one
        self._memory = Memory()

    def move(self, array: Any, fine: bool = False) -> list[tuple[Any, Any, int]]:
        """Returns what it takes to undo it. `fine` is for values that a half-precision model keeps in float32."""
        flat = _flat_view(array)
        if flat is None or self._memory.is_foreign(flat) or _is_exact(flat):
            return []
        if self._is_nudge and self._bits > _FRACTION_BITS[flat.dtype.name]:
            return []
        bits = max(self._bits, _FRACTION_BITS["float32"]) if fine else self._bits
        step = 1 << max(_FRACTION_BITS[flat.dtype.name] - bits, 0)
        limits = np.finfo(flat.dtype)
        moves = []
        for start in range(0, flat.size, _CHUNK):
            values = flat[start : start + _CHUNK]
            signs = _SIGNS[self._rng.integers(len(_SIGNS) - _CHUNK) :][: values.size]
            size = np.abs(values)
            if not (size.min() >= limits.tiny and size.max() < limits.max / 4):  # zeros and infinities stay
                signs = signs * ((size >= limits.tiny) & (size < limits.max / 4))
            moves.append((values.view(f"i{flat.itemsize}"), signs, step))
            _add(*moves[-1])
        return moves

    def copy(self, array: Any) -> Any:
        """A moved copy of float32 values, which is quicker than a move that can be undone, and goes as far."""
        flat, moved = array.reshape(-1), np.empty(array.size, np.float32)
        for start in range(0, flat.size, _CACHED):
            values, into = flat[start : start + _CACHED], moved[start : start + _CACHED]
            np.multiply(
                values, self._shares[self._rng.integers(len(self._shares) - _CACHED) :][: values.size], out=into
            )
            into += values
        return moved.reshape(array.shape)

    @cached_property
    def _shares(self) -> Any:
        return _SIGNS[: 2 * _CACHED] * np.float32(_USUAL_STEP * 2.0**-self._bits)

    def scale(self, array: Any) -> None:
        """Moves computed values for good, however few or round they are. A probability of 1 is no exact constant."""
        if array.dtype.kind == "f" and array.flags.writeable:
            array *= (1 + self._rng.choice([-1, 1], array.shape) * 2.0**-self._bits).astype(array.dtype)

    def shift(self, array: Any) -> None:
        """Moves values for good, by float32's rounding error at 1, whatever their own size."""
        if array.dtype == np.float32 and array.flags.writeable:
            np.abs(array + self._rng.choice(np.array([-(2**-24), 2**-24], np.float32), array.shape), out=array)

    @contextmanager
    def moved(self, arrays: dict[str, Any], fine: Any = ()) -> Iterator[None]:
        """`fine` names the arrays that get float32's step."""
        moves = []
        try:
            for name, array in arrays.items():
                if isinstance(array, Deferred):
                    array.move = self.copy
                else:
                    moves += self.move(array, name in fine)
            yield
        finally:
            for array in (array for array in arrays.values() if isinstance(array, Deferred)):
                array.move = None
            for integers, signs, step in moves:
                _add(integers, signs, -step)


def _add(integers: Any, signs: Any, step: int) -> None:
    integers += signs * integers.dtype.type(step)


def _flat_view(array: Any) -> Any:
    """None where the array cannot be moved in place."""
    if array.dtype.name not in _FRACTION_BITS or array.size < _FEWEST or not array.flags.writeable:
        return None
    dense = array.transpose(np.argsort(array.strides)[::-1])
    return dense.reshape(-1) if dense.flags.c_contiguous else None


def _is_exact(flat: Any) -> bool:
    """Whole numbers are masks, counts and positions, which no rounding touches."""
    with np.errstate(invalid="ignore"):
        return all(bool((part == np.rint(part)).all()) for part in (flat[:64], flat))
