"""What a case's outputs should be, and distances measured in their noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tensorparity_core import array_files, blocks
from tensorparity_core.array_files import Array

THRESHOLD = 16.0  # one for every backend; docs/judging.md has the measurements behind it

# The worst of many elements lies about this many standard deviations out, so it counts for that much less.
PEAK = 3.0

_FURTHEST_IN_FLOAT32 = 1e38
_ARRAYS = ("value", "noise", "judged", "padding")
_NOTES = ("dtype", "axes", "optional", "backwards")


@dataclass(frozen=True, kw_only=True)
class Expected:
    """One output of the reference. All of its arrays have one shape."""

    value: Array
    dtype: str  # what the backend must return: a floating dtype, "integer" or "bool"
    axes: list[str]
    noise: Array | None = None  # None: compared exactly
    judged: Array | None = None  # None: everywhere
    padding: Array | None = None
    optional: bool = False
    backwards: bool = False  # computed from the last time step to the first

    def deviation(self, actual: Array, other: Array | None = None) -> Array:
        """Each element's distance from the reference, or from `other`, in noise.

        It is infinite where an exact element, a NaN or an infinity differs, and 0 where nothing is judged.
        """
        if self.value.size <= blocks.LARGE or actual.shape != self.value.shape:
            return self._deviation(actual, other)
        found = np.empty(actual.shape, np.float32)
        for block in blocks.of(actual.shape):
            part = self.at(block)._deviation(actual[block], None if other is None else other[block])
            found[block] = np.minimum(part, _FURTHEST_IN_FLOAT32, out=part, where=np.isfinite(part))
        return found

    def error_ratio(self, actual: Array, other: Array | None = None) -> float:
        if self.value.size <= blocks.ELEMENTS:
            return summarised(self._deviation(actual, other))
        return self.error_ratio_of(actual.__getitem__, other)

    def error_ratio_of(self, actual: Callable[[Any], Array], other: Array | None = None) -> float:
        """For an answer that is given a block at a time, by its index."""
        shape, ratio, squares = self.value.shape, 0.0, 0.0
        for block in blocks.of(shape):
            part = self.at(block)._deviation(actual(block), None if other is None else other[block])
            if part.shape[-1:] == shape[-1:]:
                ratio = max(ratio, summarised(part))
            else:  # it is a part of one row
                squares = float(np.vdot(part, part)) + (squares if block[-1].start else 0.0)
                ratio = max(ratio, math.sqrt(squares / shape[-1]), float(part.max()) / PEAK)
        return ratio

    def at(self, block: Any) -> Self:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return replace(self, **{name: array[block] for name, array in arrays.items() if array is not None})

    def _deviation(self, actual: Array, other: Array | None) -> Array:
        a, b = widen(actual), widen(self.value if other is None else other)
        if self.noise is not None:
            with np.errstate(all="ignore"):
                distance: Array = np.asarray(np.abs(a - b) / self.noise)
            if distance.max(initial=0.0) <= 1e150:  # nearly always, and then no NaN or infinity is involved
                return distance if self.judged is None else distance * self.judged
        same = (a == b) | ((a != a) & (b != b))
        if self.judged is not None:
            same |= ~self.judged
        if self.noise is None:
            return np.where(same, 0.0, np.inf)
        with np.errstate(all="ignore"):
            distance = np.minimum(np.abs(a - b) / self.noise, 1e150)  # finite, so that it can be squared
        return np.where(same, 0.0, np.where(np.isfinite(a) & np.isfinite(b), distance, np.inf))


def summarised(deviation: Array) -> float:
    """The error ratio: the larger of the worst row's root mean square and the worst element over PEAK."""
    worst = float(deviation.max(initial=0.0))
    if not worst:
        return 0.0
    rows = np.atleast_1d(deviation)
    return max(math.sqrt(np.vecdot(rows, rows).max() / rows.shape[-1]), worst / PEAK)


@dataclass(frozen=True)
class Expectation:
    """A case's outputs, in the order they are computed. For a gradient case they are the gradients, by argument."""

    outputs: dict[str, Expected]
    cotangents: dict[str, Array] = field(default_factory=dict)

    def dumps(self) -> bytes:
        return self._content

    @cached_property
    def _content(self) -> bytes:
        arrays = {f"cotangent/{name}": array for name, array in self.cotangents.items()}
        for name, output in self.outputs.items():
            parts = {f"{part}/{name}": getattr(output, part) for part in _ARRAYS}
            arrays |= {key: array for key, array in parts.items() if array is not None}
        notes = {name: {part: getattr(output, part) for part in _NOTES} for name, output in self.outputs.items()}
        return array_files.dumps(arrays, notes)

    @classmethod
    def loads(cls, content: bytes, bfloat16: bool = False) -> "Expectation":
        """Only cotangents can be bfloat16, and without `bfloat16` they come as float32."""
        arrays, notes = array_files.loads(content, bfloat16)
        for name, note in notes.items():
            note |= {part: arrays.get(f"{part}/{name}") for part in _ARRAYS}
        outputs = {name: Expected(**note) for name, note in notes.items()}
        prefix = "cotangent/"
        cotangents = {key.removeprefix(prefix): arrays[key] for key in sorted(arrays) if key.startswith(prefix)}
        loaded = cls(outputs, cotangents)
        vars(loaded)["_content"] = content  # so that `dumps` need not encode it again
        return loaded


def dtype_class(array: Array) -> str:
    """An array's dtype as `Expected.dtype` names it."""
    return "integer" if array.dtype.kind in "iu" else str(array.dtype.name)


def widen(array: Array) -> Array:
    """Floats as float64. Integers stay as they are, because float64 cannot hold them all."""
    return array if array.dtype.kind in "iub" else array.astype(np.float64, copy=False)
