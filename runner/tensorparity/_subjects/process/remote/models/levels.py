"""Reads from an array's values alone how coarsely it was rounded."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .weight_mistakes import rounded

_GROUPS = (128, 64, 32, 16)  # how many neighbours may share a scale, where a whole channel does not
_FEWEST, _FEWEST_LEVELS, _MOST_LEVELS = 16, 4, 256  # of a group
_HALVES = {"bfloat16": (8, 0.0), "float16": (11, 2.0**-24)}  # their bits, and their least step
_SAMPLED = 5  # groups
_AT_ONCE = 2**18  # values


def step(array: Any) -> Any:
    """At least the distance between two of its levels, ready to be broadcast. None if it shows no rounding."""
    if array.dtype.kind != "f":
        return np.ones((), np.float32) if array.itemsize == 1 and array.ndim > 1 and array.dtype.kind != "b" else None
    if on_grid(array):
        return _grid(array)
    if (dtype := half(array)) is None:
        return None
    bits, least = _HALVES[dtype]
    return np.maximum(np.ldexp(np.float32(1), np.frexp(array.astype(np.float32))[1] - bits), least)


def half(array: Any) -> str | None:
    """The half dtype that it was rounded to. Plain numbers, such as 0 or 3 / 8, show none."""
    parts = [array.flat[:64], *np.array_split(np.atleast_1d(array), array.size // _AT_ONCE + 1)]
    for dtype in _HALVES:
        with np.errstate(over="ignore"):
            if all(np.array_equal(part, rounded(part, dtype)) for part in parts):
                return None if all(map(_are_plain, parts)) else dtype
    return None


def _are_plain(values: Any) -> bool:
    sixteenths = np.frexp(values)[0] * 16
    return bool(((values == np.rint(values)) | (sixteenths == np.rint(sixteenths))).all())


def on_grid(array: Any) -> bool:
    return any(_groupings(array))


def _grid(array: Any) -> Any:
    """For each element, the least distance between two values of its group."""
    axis, size = next(_groupings(array))
    moved = np.moveaxis(array, axis, 0)
    least = _gaps(np.sort(moved.reshape(-1, size), axis=1)).min(axis=1)
    least[np.isinf(least)] = np.median(least[np.isfinite(least)])
    return np.moveaxis(least.repeat(size).reshape(moved.shape), 0, axis)


def _groupings(array: Any) -> Iterator[tuple[int, int]]:
    """The axis of its channels and the size of its groups, such that a few groups mostly hold multiples of a step."""
    for axis in (0, -1) if array.ndim > 1 and array.size else ():
        channels = np.moveaxis(array, axis, 0)
        lines = channels[:: -(-len(channels) // _SAMPLED)].reshape(-1, channels[0].size)
        for size in (size for size in (lines.shape[1], *_GROUPS) if size >= _FEWEST and lines.shape[1] % size == 0):
            if 2 * _are_grids(lines[:, :size]).sum() > len(lines):
                yield axis, size


def _are_grids(groups: Any) -> Any:
    levels = np.sort(groups.astype(np.float64), axis=1)
    with np.errstate(all="ignore"):
        gaps = _gaps(levels)
        in_gaps = (levels - levels[:, :1]) / gaps.min(axis=1, keepdims=True)
        found = (np.isfinite(gaps).sum(axis=1) + 1 >= _FEWEST_LEVELS) & (in_gaps[:, -1] < _MOST_LEVELS)
        if not found.any():
            return found
        steps = in_gaps * np.arange(1, 5)[:, None, None]  # the nearest two may be a few steps apart
        are_whole = (np.abs(steps - np.rint(steps)).max(axis=2) < 0.01) & (steps[..., -1] < _MOST_LEVELS)
    return found & are_whole.any(axis=0)


def _gaps(levels: Any) -> Any:
    """Between the sorted values of each row. Equal values have an infinite one."""
    gaps = np.diff(levels, axis=1)
    return np.where(gaps > 0, gaps, np.inf)
