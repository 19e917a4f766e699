"""A few hundred of a tensor's values, by which the host finds the same tensor in another model."""

from __future__ import annotations

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np

RANKS = 256
SAMPLES = 128
LARGEST = 1e30  # stands for NaN and infinity, and for the constants that masks use in their place
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, and line up with no axis


def of(array: Any) -> dict[str, Any]:
    """`ranks` are evenly spaced in the sorted values, so no change of layout alters them.

    `samples` has a row for each order of the axes, starting with the tensor's own: the elements at fixed places.
    """
    flat = np.asarray(array, np.float32).reshape(-1)
    return {"ranks": ranks(np.sort(flat)), "samples": samples(flat.reshape(array.shape))}


def ranks(ordered: Any) -> Any:
    return _finite(ordered[_ranks(ordered.size)].astype(np.float32))


def samples(array: Any) -> Any:
    shape = tuple(size for size in array.shape if size > 1)
    return _finite(array.flat[_places(shape)].astype(np.float32))


@lru_cache(maxsize=16)
def axis_orders(axes: int) -> list[tuple[int, ...]]:
    """All of them for up to four axes. For more, those that move one axis or swap two."""
    if axes <= 4:
        return list(itertools.permutations(range(axes)))
    orders = [tuple(range(axes))]
    for first, second in itertools.permutations(range(axes), 2):
        moved, swapped = list(range(axes)), list(range(axes))
        moved.insert(second, moved.pop(first))
        swapped[first], swapped[second] = second, first
        orders += [tuple(moved), tuple(swapped)]
    return list(dict.fromkeys(orders))


def orders_that_give(shape: tuple[int, ...], wanted: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [order for order in axis_orders(len(shape)) if tuple(shape[axis] for axis in order) == wanted]


def _finite(values: Any) -> Any:
    return np.maximum(np.fmin(values, LARGEST), -LARGEST)  # fmin takes the number in place of a NaN


@lru_cache(maxsize=256)
def _ranks(size: int) -> Any:
    return np.linspace(0, size - 1, RANKS).round().astype(np.int64)


@lru_cache(maxsize=256)
def _places(shape: tuple[int, ...]) -> Any:
    places = (np.arange(SAMPLES) * _GOLDEN % 1 * math.prod(shape)).astype(np.int64)
    if len(shape) < 2:
        return places[None]
    rows = []
    for order in axis_orders(len(shape)):
        index = np.unravel_index(places, [shape[axis] for axis in order])
        rows.append(np.ravel_multi_index([index[order.index(axis)] for axis in range(len(shape))], shape))
    return np.stack(rows)
