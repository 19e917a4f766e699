"""The first inputs with padding at the end of a row, at its start, and in its middle."""

from collections.abc import Iterator

import numpy as np

from tensorparity._backends.process.model import Arrays
from tensorparity._judging.models.padding import masks, time_axis
from tensorparity_core.array_files import Array

PADDED, LEFT_PADDED, HOLES = "padded", "left-padded", "mask-with-holes"
UNUSUAL = LEFT_PADDED, HOLES  # many a source does not support these, and says nothing


def variations(inputs: Arrays) -> dict[str, Iterator[Arrays]]:
    padded = _padded(inputs)
    base = padded or inputs
    where = hidden(base)
    if where is None or any("length" in name for name in inputs):  # lengths say that the padding comes last
        return {PADDED: filter(None, [padded])}
    last, first = np.argsort(where, axis=1, kind="stable"), np.argsort(~where, axis=1, kind="stable")
    is_left = bool(where[:, 0].any())
    return {
        PADDED: filter(None, [_rearranged(base, where, last) if is_left else padded]),
        LEFT_PADDED: iter([] if is_left else [_rearranged(base, where, first)]),
        HOLES: iter([_rearranged(base, where, np.array([_scattered(row) for row in where]))]),
    }


def hidden(inputs: Arrays) -> Array | None:
    """The positions that look like padding in the first mask that has any. Only the source can confirm it."""
    for name in masks(inputs):
        mask = inputs[name] != 0
        if 0 < mask.mean() < 1:
            full = mask[mask.min(axis=1) == mask.max(axis=1)]
            return np.asarray(mask != (full[0, 0] if len(full) else "padding" not in name))
    return None


def _padded(inputs: Arrays) -> Arrays | None:
    """The end of the last row is hidden, unless some row has padding already."""
    whole = [name for name in masks(inputs) if inputs[name].shape[1] > 2]
    if not whole or hidden(inputs) is not None:
        return None
    padded = {name: inputs[name].copy() for name in whole}
    for mask in padded.values():
        mask[-1, -(mask.shape[1] // 3) :] = not mask[0, 0]
    return inputs | padded


def _scattered(row: Array) -> Array:
    """An order of a row's positions in which the hidden ones lie between the others."""
    places = np.empty(len(row))
    places[~row] = np.arange((~row).sum())
    places[row] = np.floor(np.linspace(0, max((~row).sum() - 2, 0), row.sum())) + 0.5
    return np.argsort(places, kind="stable")


def _rearranged(inputs: Arrays, where: Array, order: Array) -> Arrays:
    """Each position takes its content and its place in the mask along."""

    def rearranged(array: Array) -> Array:
        if (axis := time_axis(array, where)) is None:
            return array
        return np.take_along_axis(array, np.expand_dims(order, [n for n in range(1, array.ndim) if n != axis]), axis)

    return {name: rearranged(array) for name, array in inputs.items()}
