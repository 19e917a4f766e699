"""The first inputs at another batch size, at another length and with padding, since tracers bake those in."""

from collections.abc import Iterator

import numpy as np

from tensorparity._backends.process.model import Arrays
from tensorparity._judging.models.binding import first_row, is_structural
from tensorparity._judging.models.excuses import masks
from tensorparity_core.array_files import Array

BATCH, ONE_ROW, LENGTH, PADDED = "other-batch", "one-row", "other-length", "padded"
RESIZED = BATCH, ONE_ROW, LENGTH
_STRIDE = 32  # most vision models divide an image's sides by this much
_LONG = 256  # a longer input is tried shorter first, which costs less


def candidates(inputs: Arrays) -> dict[str, list[Arrays]]:
    """By name, the ways to make that variation, best first. Only running a model tells which it takes."""
    if not any(array.ndim and array.size for array in inputs.values()):
        return {}
    batches = {BATCH: [_other_batch(inputs)], ONE_ROW: list(filter(None, [first_row(inputs)]))}
    return {**batches, LENGTH: list(_other_lengths(inputs)), PADDED: list(_padded(inputs))}


def _main(inputs: Arrays) -> Array:
    shaped = [(name, array) for name, array in inputs.items() if array.ndim and array.size]
    return min(shaped, key=lambda item: is_structural(item[0]))[1]


def _other_batch(inputs: Arrays) -> Arrays:
    """A new row is an old one rolled along, so that a model which mixes rows up cannot hide it."""
    batch = len(_main(inputs))
    rows = np.arange(batch + 1 if batch < 4 else 3) % batch

    def resized(name: str, array: Array) -> Array:
        if array.shape[:1] != (batch,):
            return array
        array = array[rows]
        if array.ndim > 1 and not is_structural(name):
            array[-1] = np.roll(array[-1], array.shape[-1] // 3 + 1, axis=-1)
        return array

    return {name: resized(name, array) for name, array in inputs.items()}


def _other_lengths(inputs: Arrays) -> Iterator[Arrays]:
    main = _main(inputs)
    if main.ndim == 4 and main.dtype.kind in "fu":
        for axes in ((2, 3), (1, 2)) if main.shape[1] <= main.shape[3] else ((1, 2), (2, 3)):
            sides = [main.shape[axis] for axis in axes]
            for scaled in ([n - _STRIDE if n > 2 * _STRIDE else 2 * n for n in sides], [n // 2 or 1 for n in sides]):
                yield {n: _resized(n, a, axes, scaled) if a.shape == main.shape else a for n, a in inputs.items()}
        return
    for axis in range(1, min(main.ndim, 3)):
        size = main.shape[axis]
        longer, shorter = size + 3, size - size // 4
        for length in (shorter, longer) if size > _LONG else (longer, shorter) if shorter < size else (longer,):
            yield {name: _along(name, array, size, length, main, axis) for name, array in inputs.items()}


def _along(name: str, array: Array, size: int, length: int, main: Array, axis: int) -> Array:
    if "length" in name and array.ndim == 1:
        return np.minimum(array, length)
    if array.shape == main.shape:
        return _resized(name, array, (axis,), [length])
    axes = tuple(own for own in range(1, array.ndim) if array.shape[own] == size)
    return _resized(name, array, axes if "mask" in name else axes[:1], [length] * len(axes))


def _resized(name: str, array: Array, axes: tuple[int, ...], sizes: list[int]) -> Array:
    for axis, size in zip(axes, sizes, strict=False):
        old, places = array.shape[axis], np.arange(size)
        array = np.take(array, places, axis, mode="clip" if is_structural(name) else "wrap")
        if "position" in name and axis == array.ndim - 1:
            array = array + np.maximum(places - old + 1, 0).astype(array.dtype)
    return array


def _padded(inputs: Arrays) -> Iterator[Arrays]:
    """The end of the last row is hidden, unless some row has padding already."""
    whole = [name for name in masks(inputs) if inputs[name].shape[1] > 2 and np.unique(inputs[name]).size == 1]
    whole = [name for name in whole if inputs[name].all() != ("padding" in name)]
    if whole and len(whole) == len(masks(inputs)):
        padded = {name: inputs[name].copy() for name in whole}
        for mask in padded.values():
            mask[-1, -(mask.shape[1] // 3) :] = not mask[0, 0]
        yield inputs | padded
