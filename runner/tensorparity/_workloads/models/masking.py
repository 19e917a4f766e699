"""The first inputs with padding at the end of a row, at its start, in its middle, and of another length in each row."""

from collections.abc import Iterator

import numpy as np

from tensorparity._oracles.models.padding import SENTINEL, by_position, hidden, marked, masks, past_the_lengths
from tensorparity._subjects.process.model import Arrays
from tensorparity_core.array_files import Array

PADDED, LEFT_PADDED, HOLES = "padded", "left-padded", "mask-with-holes"
RAGGED, LEFT_PADDED_IN_PIECES = "ragged", "left-padded-in-pieces"
OF_PADDING = PADDED, LEFT_PADDED, HOLES, RAGGED, LEFT_PADDED_IN_PIECES
UNUSUAL = LEFT_PADDED, HOLES, LEFT_PADDED_IN_PIECES  # many a source does not support these, and says nothing
_RAGGED = 0.6, 1.0, 0.0, 0.8, 0.3, 0.45, 0.9  # shares of a row; the order that sorts them is not its own inverse


def variations(inputs: Arrays) -> dict[str, Iterator[Arrays]]:
    padded = _padded(inputs)
    base = padded or inputs
    where = hidden(base)
    if past_the_lengths(inputs):  # they say that the padding comes last, and a mask must agree with them
        return {PADDED: filter(None, [None if masks(inputs) else _shortened(inputs)])}
    if where is None:
        return {PADDED: filter(None, [padded])}
    last, first = np.argsort(where, axis=1, kind="stable"), np.argsort(~where, axis=1, kind="stable")
    is_left = bool(where[:, 0].any())
    return {
        PADDED: filter(None, [_rearranged(base, where, last) if is_left else padded]),
        LEFT_PADDED: iter([] if is_left else [_rearranged(base, where, first)]),
        HOLES: iter([_rearranged(base, where, np.array([_scattered(row) for row in where]))]),
    }


def ragged(inputs: Arrays) -> Iterator[Arrays]:
    """Each row has a length of its own, from one position to all. The second way sorts them, as packing may demand."""
    widths = {name: beyond.shape for name, beyond in past_the_lengths(inputs).items()}
    widths |= {name: marked(inputs[name]).shape for name in masks(inputs)}
    rows = min((rows for rows, _ in widths.values()), default=0)
    shares = np.resize(_RAGGED, rows)
    for order in (shares, np.sort(shares)[::-1]) if rows > 1 else ():
        lengths = {
            name: np.maximum(np.resize(order, rows) * width, 1).astype(int) for name, (rows, width) in widths.items()
        }
        yield inputs | {name: _cut_to(name, inputs, own) for name, own in lengths.items()}


def _cut_to(name: str, inputs: Arrays, lengths: Array) -> Array:
    """A mask, or an input of lengths, by which no row is longer than these."""
    given = inputs[name]
    if given.ndim == 1:
        return np.asarray(np.minimum(given.max(), lengths), given.dtype)
    mask = np.asarray((_padded({name: given}) or inputs)[name]).reshape(len(given), -1)
    if (where := hidden({name: mask})) is None:
        return given
    is_real = np.arange(mask.shape[1]) < np.minimum(lengths, (~where).sum(axis=1))[:, None]
    return np.asarray(np.where(is_real, mask[~where][0], mask[where][0])).reshape(given.shape)


def _padded(inputs: Arrays) -> Arrays | None:
    """The end of the last row is hidden in each mask that has no padding yet."""
    whole = [name for name in masks(inputs) if inputs[name].shape[-1] > 2 and np.unique(inputs[name]).size == 1]
    padded = {name: inputs[name].copy() for name in whole}
    for mask in padded.values():
        is_added = mask.ndim > 2 and mask.dtype.kind == "f" and not mask.any()
        mask[-1, ..., -(mask.shape[-1] // 3) :] = 10 * SENTINEL if is_added else not mask.any()
    return inputs | padded if padded else None


def _shortened(inputs: Arrays) -> Arrays | None:
    """The last row loses a third, where the rows have one length."""
    equal = [name for name in past_the_lengths(inputs) if np.unique(inputs[name]).size == 1 and inputs[name][0] > 2]
    shortened = {name: inputs[name].copy() for name in equal}
    for lengths in shortened.values():
        lengths[-1] -= lengths[-1] // 3
    return inputs | shortened if shortened else None


def _scattered(row: Array) -> Array:
    """An order of a row's positions in which the hidden ones lie between the others."""
    places = np.empty(len(row))
    places[~row] = np.arange((~row).sum())
    places[row] = np.floor(np.linspace(0, max((~row).sum() - 2, 0), row.sum())) + 0.5
    return np.argsort(places, kind="stable")


def _rearranged(inputs: Arrays, where: Array, order: Array) -> Arrays:
    """Each position takes its content and its place in the mask along."""

    def rearranged(array: Array) -> Array:
        if (view := by_position(array := array.copy(), where)) is not None:
            view[...] = view[np.arange(len(order))[:, None], order]
        return array

    return {name: rearranged(array) for name, array in inputs.items()}
