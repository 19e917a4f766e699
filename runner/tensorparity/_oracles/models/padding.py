"""Asks the source which positions are padding, by changing what they hold and seeing how far that reaches."""

from collections.abc import Callable

import numpy as np

from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity_core import blocks
from tensorparity_core.array_files import Array

SENTINEL = -1e3  # a value below this says "never choose me"

_NEVER = -np.array([*10.0 ** np.arange(8, 39), np.finfo(np.float32).max, np.inf], np.float32)
_FAR_BELOW = 20
_UNMOVED = 1e-4  # of a value's size and the output's usual one; the source runs in float32

Call = Callable[[Arrays], Arrays]
Reach = dict[str, Arrays]  # by input and then by output, the elements that change when that input is disturbed


def masks(inputs: Arrays) -> list[str]:
    """The inputs that may say which positions of each row are padding: by 0 and 1, or by 0 and a value to add."""
    named = [name for name in inputs if "mask" in name.lower() or "padding" in name.lower()]
    rows = [name for name in named if inputs[name].ndim > 1 and set(inputs[name].shape[1:-1]) <= {1}]
    return [name for name in rows if (np.isin(inputs[name], (0, 1)) | (inputs[name] < SENTINEL)).all()]


def marked(mask: Array) -> Array:
    """By row and position, where a mask is not 0."""
    return np.asarray(mask.reshape(len(mask), -1) != 0)


def hidden(inputs: Arrays) -> Array | None:
    """The positions that look like padding in the first mask that has any. Only the source can confirm it."""
    for name in masks(inputs):
        mask = marked(inputs[name])
        if 0 < mask.mean() < 1:
            full = mask[mask.min(axis=1) == mask.max(axis=1)]
            return np.asarray(mask != (full[0, 0] if len(full) else "padding" not in name and inputs[name].min() >= 0))
    return None


def past_the_lengths(inputs: Arrays) -> Arrays:
    """For each input that gives the rows' lengths, the positions beyond them."""
    found = {}
    for name, lengths in inputs.items():
        if "length" in name and lengths.ndim == 1 and lengths.size and lengths.dtype.kind in "iu":
            sizes = [size for array in inputs.values() if array.shape[:1] == lengths.shape for size in array.shape[1:]]
            if longest := min((size for size in sizes if size >= lengths.max()), default=0):
                found[name] = np.arange(longest) >= lengths[:, None]
    return found


def by_position(array: Array, positions: Array) -> Array | None:
    """A view of the array whose first two axes are the rows and the positions. None if it has no such axes."""
    options = [*((0, axis) for axis in range(1, array.ndim)), *([(1, 0)] if array.ndim > 1 else [])]
    axes = next((pair for pair in options if (array.shape[pair[0]], array.shape[pair[1]]) == positions.shape), None)
    return None if axes is None else np.moveaxis(array, axes, (0, 1))


def spread_over(positions: Array, array: Array) -> Array | None:
    """The elements of an array that lie at these positions."""
    chosen = np.zeros(array.shape, bool)
    if (view := by_position(chosen, positions)) is None:
        return None
    view[positions] = True
    return chosen


def of_outputs(call: Call, inputs: Arrays, outputs: Arrays) -> Arrays:
    """By output, the elements that are padding. An output that has none is left out."""
    found: Arrays = {}
    sides = {name: marked(inputs[name]) for name in masks(inputs)} | past_the_lengths(inputs)
    for name, side in sides.items():
        try:
            found |= _under_mask(call, inputs, outputs, name, side) if 0 < side.mean() < 1 else {}
        except Failed:  # then the source has shown nothing
            continue
    return found


def free(padding: Array, value: Array, actual: Array) -> Array:
    """The padding at which a target may return what it has.

    A source that puts its padding far below all real values relies on that, so the target must keep it below them
    too. Where each position has a single score, as for the start of a span, any lead will do.
    """
    if value.dtype.kind != "f":
        return padding
    lowest = np.nanmin(value[~padding & (value > SENTINEL)], initial=np.inf)
    is_marked = value < lowest - (0 if value.ndim == 2 else _FAR_BELOW)
    if 2 * (padding & is_marked).sum() < padding.sum():  # a few stray values, which nothing can rely on
        is_marked = value < SENTINEL
    return np.asarray(padding & (~is_marked | (actual < lowest)))


def sentinels(value: Array, actual: Array) -> Array:
    """Where both say "never choose me", each by a constant of its own, in a row that has something to choose."""
    if not (value <= _NEVER[0]).any():
        return np.broadcast_to(False, value.shape)
    has_a_choice = np.atleast_1d(value > SENTINEL).any(axis=-1, keepdims=value.ndim > 0)
    return np.asarray(np.isin(value, _NEVER) & (actual < _NEVER[0] / 2) & (value != actual) & has_a_choice)


def leaking(call: Call, inputs: Arrays, outputs: Arrays, hidden: Array) -> list[str]:
    """The outputs from which the mask hides no input: each reaches them from the hidden positions too."""
    behind, before = (_reach(call, inputs, outputs, side) for side in (hidden, ~hidden))

    def leaks(name: str) -> bool:
        live = [given for given in behind if behind[given][name].any() or before[given][name].any()]
        return bool(live) and all(_at(~hidden, behind[given][name]).any() for given in live)

    return list(filter(leaks, outputs))


def _under_mask(call: Call, inputs: Arrays, all_outputs: Arrays, mask: str, side: Array) -> Arrays:
    """Masks come in both polarities, so each side is tried as the padding. Exactly one must behave so."""
    outputs = {name: array for name, array in all_outputs.items() if by_position(array, side) is not None}
    pooled = {name: array for name, array in all_outputs.items() if name not in outputs}
    shown = _apart(call, inputs, outputs, mask, side) if outputs else {}
    values = [value for value in shown if shown[value] and (value or mask in masks(inputs))]
    if len(values) > 1:  # neither side reaches the other, but only real positions reach each other
        values = [value for value in values if _mixes(call, inputs, outputs, side != value)] or values
    if len(values) > 1:  # a causal model shows it only when the padding comes last
        flipped = inputs | {mask: inputs[mask][..., ::-1].copy()}
        again = {name: array for name, array in call(flipped).items() if name in outputs}
        values = [value for value, names in _apart(call, flipped, again, mask, side[:, ::-1]).items() if names]
    if len(values) > 1 and pooled:  # each position is on its own, but only real ones are pooled
        values = [value for value in values if _mixes(call, inputs, pooled, side != value)]
    if len(values) != 1:
        return {}
    return {name: np.asarray(spread_over(side == values[0], outputs[name])) for name in shown[values[0]]}


def _apart(call: Call, inputs: Arrays, outputs: Arrays, mask: str, side: Array) -> dict[bool, list[str]]:
    """For each side of a mask, the outputs in which its positions behave as padding.

    The mask must hide some input there: it reaches no other position, while it does matter on the other side. And the
    output's positions must be those of that input, or hold a mere filler. An autoencoder's predictions are neither,
    and nor are the positions of a decoder that happens to be as long as its encoder.
    """
    reach = {value: _reach(call, inputs, outputs, side == value) for value in (False, True)}

    def is_padding(value: bool, name: str) -> bool:
        shown, own, others = side != value, reach[value], reach[not value]
        hidden = [given for given in own if _at(shown, others[given][name]).any() > _at(shown, own[given][name]).any()]
        enough = any if _hidden_twice(inputs, mask, ~shown) else all
        return bool(hidden) and (
            enough(own[given][name].any() for given in hidden) or _is_filler(outputs[name], ~shown)
        )

    return {value: [name for name in outputs if is_padding(value, name)] for value in reach}


def _hidden_twice(inputs: Arrays, mask: str, positions: Array) -> bool:
    """Whether another mask may hide these positions too, in an input of its own."""
    others = [marked(inputs[name]) for name in masks(inputs) if name != mask]
    sides = [side for other in others if other.shape == positions.shape for side in (other, ~other)]
    return any(side[positions].all() and not side.all(axis=1).any() for side in sides)


def _mixes(call: Call, inputs: Arrays, outputs: Arrays, side: Array) -> bool:
    every_other = side & (side.cumsum(axis=1) % 2 == 1)
    reach = _reach(call, inputs, outputs, every_other)
    return any(_at(side & ~every_other, moved).any() for own in reach.values() for moved in own.values())


def _is_filler(output: Array, hidden: Array) -> bool:
    """Whether each hidden position repeats a neighbour, or the first hidden one of its row."""
    view = np.asarray(by_position(output, hidden))
    first = np.broadcast_to(view[np.arange(len(view)), hidden.argmax(axis=1)][:, None], view.shape)
    new = _moved(view, first) & _moved(view, np.roll(view, 1, axis=1)) & _moved(view, np.roll(view, -1, axis=1))
    return not new[hidden].any()


def _reach(call: Call, inputs: Arrays, outputs: Arrays, positions: Array) -> Reach:
    """One input after another gets values from the other positions at these. Indices of positions are no content."""
    reach = {}
    indices = {name for name, array in inputs.items() if "position" in name and array.dtype.kind == "i"}
    for given in sorted(inputs.keys() - masks(inputs) - indices):
        disturbed = inputs[given].copy()
        if (view := by_position(disturbed, positions)) is not None:
            view[positions] = np.resize(view[~positions][::-1], view[positions].shape)
            changed = outputs if np.array_equal(disturbed, inputs[given]) else call(inputs | {given: disturbed})
            reach[given] = {name: _moved(array, changed.get(name)) for name, array in outputs.items()}
    return reach


def _moved(before: Array, after: Array | None) -> Array:
    if after is None or after.shape != before.shape:
        return np.ones(before.shape, bool)
    if before.dtype.kind != "f":
        return np.asarray(before != after)
    sizes = np.abs(blocks.sample(before))
    sizes = sizes[np.isfinite(sizes) & (sizes != 0)]
    usual = np.quantile(sizes[:: sizes.size // 10_000 + 1], 0.1) if sizes.size else 0.0
    return blocks.mapped(lambda a, b: ~np.isclose(a, b, _UNMOVED, _UNMOVED * usual, True), bool, after, before)


def _at(positions: Array, array: Array) -> Array:
    """Its elements at these positions, or all of them if it has no positions."""
    view = by_position(array, positions)
    return array if view is None else view[positions]
