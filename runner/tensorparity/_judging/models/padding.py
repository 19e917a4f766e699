"""Asks the source which positions are padding, by changing what they hold and seeing how far that reaches."""

from collections.abc import Callable

import numpy as np

from tensorparity._backends.process.model import Arrays, Failed
from tensorparity_core.array_files import Array

_UNMOVED = 1e-4  # of a value's size and the output's usual one; the source runs in float32

Call = Callable[[Arrays], Arrays]


def masks(inputs: Arrays) -> list[str]:
    """The inputs that may say which positions of each row are padding."""
    named = [name for name in inputs if "mask" in name.lower() or "padding" in name.lower()]
    return [name for name in named if inputs[name].ndim == 2 and np.isin(inputs[name], (0, 1)).all()]


def time_axis(array: Array, mask: Array) -> int | None:
    """The axis of an array that runs along the mask's positions, if it has one."""
    fitting = (axis for axis in range(1, array.ndim) if (len(array), array.shape[axis]) == mask.shape)
    return next(fitting, None)


def spread_over(positions: Array, array: Array) -> Array | None:
    """The elements of an array that lie at these positions."""
    if (axis := time_axis(array, positions)) is None:
        return None
    return np.broadcast_to(np.expand_dims(positions, [n for n in range(1, array.ndim) if n != axis]), array.shape)


def of_outputs(call: Call, inputs: Arrays, outputs: Arrays) -> Arrays:
    """By output, the elements that are padding. An output that has none is left out."""
    found: Arrays = {}
    for name in (name for name in masks(inputs) if 0 < inputs[name].mean() < 1):
        try:
            found |= _under_mask(call, inputs, outputs, name)
        except Failed:  # then the source has shown nothing
            continue
    return found


def leaking(call: Call, inputs: Arrays, outputs: Arrays, hidden: Array) -> list[str]:
    """The outputs that the hidden positions reach, other than at those positions themselves."""
    reach = _reach(call, inputs, outputs, hidden)
    return [name for name, moved in reach.items() if _at(~hidden, moved).any()]


def _under_mask(call: Call, inputs: Arrays, outputs: Arrays, mask: str) -> Arrays:
    """Masks come in both polarities, so each value is tried as the padding's. Exactly one must behave so."""
    outputs = {name: array for name, array in outputs.items() if time_axis(array, inputs[mask]) is not None}
    if not outputs:
        return {}
    shown = _apart(call, inputs, outputs, mask)
    values = [value for value in shown if shown[value]]
    if len(values) > 1:  # neither side reaches the other, but only real positions reach each other
        values = [value for value in values if _mixes(call, inputs, outputs, inputs[mask] != value)] or values
    if len(values) > 1:  # a causal model shows it only when the padding comes last
        flipped = inputs | {mask: inputs[mask][:, ::-1].copy()}
        values = [value for value, names in _apart(call, flipped, call(flipped), mask).items() if names]
    if len(values) != 1:
        return {}
    return {name: np.asarray(spread_over(inputs[mask] == values[0], outputs[name])) for name in shown[values[0]]}


def _apart(call: Call, inputs: Arrays, outputs: Arrays, mask: str) -> dict[int, list[str]]:
    """For each value of the mask, the outputs in which its positions behave as padding.

    What they hold reaches no other position, and the other positions do respond to what those hold. Nor are they
    predictions from the others alone, as the masked positions of an autoencoder are.
    """
    reach = [_reach(call, inputs, outputs, inputs[mask] == value) for value in (0, 1)]

    def is_padding(value: int, name: str) -> bool:
        hidden, own, others = inputs[mask] == value, reach[value][name], reach[1 - value][name]
        apart = not _at(~hidden, own).any() and _at(~hidden, others).any()
        return bool(apart and (own.any() or _is_filler(outputs[name], hidden)))

    positional = [name for name, array in outputs.items() if time_axis(array, inputs[mask]) is not None]
    return {value: [name for name in positional if is_padding(value, name)] for value in (0, 1)}


def _mixes(call: Call, inputs: Arrays, outputs: Arrays, side: Array) -> bool:
    every_other = side & (side.cumsum(axis=1) % 2 == 1)
    return any(_at(side & ~every_other, moved).any() for moved in _reach(call, inputs, outputs, every_other).values())


def _is_filler(output: Array, hidden: Array) -> bool:
    """Whether each row holds the same at all of its hidden positions."""
    rows = (row[at] for row, at in zip(np.moveaxis(output, time_axis(output, hidden) or 1, 1), hidden, strict=True))
    return not any(_moved(row, np.broadcast_to(row[:1], row.shape)).any() for row in rows if len(row))


def _reach(call: Call, inputs: Arrays, outputs: Arrays, positions: Array) -> Arrays:
    """By output, the elements that change when these positions hold values from the others."""
    disturbed = dict(inputs)
    for name in inputs.keys() - masks(inputs):
        if (axis := time_axis(inputs[name], positions)) is not None:
            disturbed[name] = inputs[name].copy()
            view = np.moveaxis(disturbed[name], axis, 1)
            view[positions] = np.resize(view[~positions][::-1], view[positions].shape)
    changed = call(disturbed)
    return {name: _moved(array, changed.get(name)) for name, array in outputs.items()}


def _moved(before: Array, after: Array | None) -> Array:
    if after is None or after.shape != before.shape:
        return np.ones(before.shape, bool)
    if before.dtype.kind != "f":
        return np.asarray(before != after)
    sizes = np.abs(before[np.isfinite(before) & (before != 0)])
    usual = np.quantile(sizes[:: sizes.size // 10_000 + 1], 0.1) if sizes.size else 0.0
    return np.asarray(~np.isclose(after, before, _UNMOVED, _UNMOVED * usual, equal_nan=True))


def _at(positions: Array, array: Array) -> Array:
    """Its elements at these positions, or all of them if it has no positions."""
    chosen = spread_over(positions, array)
    return array if chosen is None else array[chosen]
