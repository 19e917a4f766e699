"""The usual size of a row's elements, which a few outliers do not sway."""

from collections.abc import Sequence

import numpy as np

from tensorparity_core.dtypes import Array

OUTLYING = 16.0  # an outlier is more than this many times the ordinary elements


def pooled(own: Array, axes: Sequence[int]) -> Array:
    """The root mean square along some axes, which stay with size 1. Outliers are left out of it."""
    if not axes or not own.size:
        return own
    last = range(-len(axes), 0)
    moved = np.moveaxis(own, axes, last)
    rows = moved.reshape(*moved.shape[: -len(axes)], -1)
    ordinary = rows <= OUTLYING * _lower_quartile(rows)
    usual = rms(np.where(ordinary, rows, 0.0), ordinary.sum(axis=-1, keepdims=True))
    return np.moveaxis(np.expand_dims(usual[..., 0], tuple(last)), last, axes)


def _lower_quartile(rows: Array) -> Array:
    """Of each row's elements that are not 0."""
    zeros = (rows == 0).sum(axis=-1, keepdims=True)
    place = zeros + (rows.shape[-1] - zeros - 1) // 4
    return np.take_along_axis(np.sort(rows, axis=-1), place, axis=-1)


def rms(rows: Array, count: Array | int) -> Array:
    """Of each row, in which `count` elements take part and the others are 0."""
    largest = rows.max(axis=-1, keepdims=True, initial=0.0)
    squares = np.square(rows / np.where(largest > 0, largest, 1.0))
    found: Array = largest * np.sqrt(squares.sum(axis=-1, keepdims=True) / np.maximum(count, 1))
    return found
