"""Works through a large array a block at a time, so that no temporary is as large as the array."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorparity_core.dtypes import Array

ELEMENTS = 2**16  # of one block, whose temporaries then stay in the CPU's cache
LARGE = 2**20  # elements; what is worked out for each of so many is kept in float32


def of(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """The index of each block. A block has all of the axes, and whole rows unless one row is too long."""
    if math.prod(shape) <= ELEMENTS:
        yield (...,)
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= ELEMENTS)
    step = ELEMENTS // math.prod(shape[axis + 1 :])
    for before in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield *(slice(index, index + 1) for index in before), slice(start, start + step)


def zipped(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    """The same block of each. They have one shape."""
    return (tuple(array[block] for array in arrays) for block in of(arrays[0].shape))


def mapped(function: Callable[..., Any], dtype: Any, *arrays: Array) -> Array:
    """For a function that works element by element."""
    result = np.empty(arrays[0].shape, dtype)
    for into, *parts in zipped(result, *arrays):
        into[...] = function(*parts)
    return result


def sample(array: Array) -> Array:
    """Its elements, or of a large array some from all over it."""
    if array.size <= LARGE:
        return array.ravel()
    return np.asarray(array.flat[np.sort(np.random.default_rng(0).integers(array.size, size=ELEMENTS))])
