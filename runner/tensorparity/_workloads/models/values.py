"""Inputs of the same shapes with other values: fresh, scaled, negative or missing ones, settings, a vocabulary."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from tensorparity._oracles.models import padding
from tensorparity._oracles.models.noise import is_whole
from tensorparity._oracles.models.padding import spread_over
from tensorparity._subjects.models.binding import is_structural
from tensorparity._subjects.models.known_names import role
from tensorparity._subjects.process.model import Arrays
from tensorparity_core.array_files import Array

_SETTING = re.compile(r"shape|size|offset|grid|^(num|n|top|max|min)_|^k$")
_GAINS = 32, 8, 3
_COARSE = 16  # values up to this size would lose too much as whole numbers


def others(inputs: Arrays, freely: bool = True) -> Iterator[Arrays]:
    """The second way leaves each value in its column, for a source whose columns have ranges of their own.

    Without `freely`, there is only that way.
    """
    rng = np.random.default_rng(0)
    for mixed in (True, False) if freely else (False,):
        drawn = {name: _redrawn(array, rng, mixed) for name, array in _content(inputs).items()}
        changed = _behind_the_mask(inputs, drawn)
        if any(not np.array_equal(changed[name], inputs[name], equal_nan=True) for name in drawn):
            yield changed


def larger(inputs: Arrays) -> Iterator[Arrays]:
    """The largest first."""
    floats = _fractions(inputs)
    for gain in _GAINS if floats else ():
        yield _behind_the_mask(inputs, {name: array * gain for name, array in floats.items()})


def smaller(inputs: Arrays) -> Iterator[Arrays]:
    """The first row is quiet and has a silent end, and the last is silent. The second way has no silence."""
    for silent in (True, False) if _fractions(inputs) else ():
        changed = {name: array.copy() for name, array in _fractions(inputs).items() if array.ndim > 1}
        for array in changed.values():
            array[0] /= 8
            if silent:
                array[0, ..., -(array.shape[-1] // 3 or 1) :] = 0
                array[1:][-1:] = 0
        yield from [_behind_the_mask(inputs, changed)] if changed else ()


def negative(inputs: Arrays) -> Iterator[Arrays]:
    """A third of the values change their sign, in the inputs that have no negative ones."""
    rng = np.random.default_rng(0)
    positive = {name: array for name, array in _fractions(inputs).items() if array.ndim and array.min() >= 0}
    flipped = {name: np.where(rng.random(array.shape) < 1 / 3, -array, array) for name, array in positive.items()}
    yield from [_behind_the_mask(inputs, flipped)] if flipped else ()


def whole(inputs: Arrays) -> Iterator[Arrays]:
    """A table's measurements are rounded, so that some lie right on the edge of a bucket."""
    tables = {name: a for name, a in _fractions(inputs).items() if a.ndim == 2 and np.nanmax(np.abs(a)) > _COARSE}
    yield from [inputs | {name: np.rint(array) for name, array in tables.items()}] if tables else ()


def missing(inputs: Arrays) -> Iterator[Arrays]:
    """A few values are NaN: in all floating inputs, and then in one after another."""
    rng, holed = np.random.default_rng(0), {}
    for name, array in _fractions(inputs).items():
        if array.size > 1:
            holed[name] = array.copy()
            holed[name].flat[rng.choice(array.size, array.size // 16 + 1, replace=False)] = np.nan
    yield from [_behind_the_mask(inputs, holed)] if len(holed) > 1 else ()
    yield from (_behind_the_mask(inputs, {name: array}) for name, array in holed.items())


def repeated(inputs: Arrays, name: str) -> Iterator[Arrays]:
    """Two of every three positions hold one token, which crowds whatever it is sent to.

    Floating tokens keep a little of their own, so that none tie.
    """
    array = inputs[name].copy()
    if name in ids(inputs) and array.ndim == 2:
        distinct = np.unique(array)
        crowd = np.full_like(array, distinct[len(distinct) // 2])  # the padding's id lies at one end
    elif name in _fractions(inputs) and array.ndim == 3:
        crowd = array[0, 0] + array / 16
    else:
        return
    taken = np.arange(array.shape[1]) % 3 > 0
    array[:, taken] = crowd[:, taken]
    yield from [_behind_the_mask(inputs, {name: array})] if taken.any() else ()


def segments(inputs: Arrays) -> list[str]:
    """The inputs that say which part of its row each position belongs to."""
    named = [name for name in inputs if re.search(r"type|segment", name) and not re.search(r"mask|padding", name)]
    return [name for name in named if inputs[name].ndim == 2 and inputs[name].size]


def settings(inputs: Arrays, parts: dict[str, int]) -> Arrays:
    """Other values for the inputs that are at their neutral one, and so would not show that a target ignores them.

    `parts` says how many segments the source knows, for each input of those.
    """
    rng, found = np.random.default_rng(0), {}
    for name, array in inputs.items():
        is_constant = array.size > 0 and bool((array == array.flat[0]).all())
        if re.search(r"mask|padding|train", name) or role(name) in ("cache", "steps"):
            continue
        if "position" in name and array.ndim == 2 and array.dtype.kind == "i":
            found[name] = array + np.arange(1, len(array) + 1, dtype=array.dtype)[:, None] % 4
        elif name in parts and (is_constant or parts[name] > 2):
            rising = np.linspace(0, parts[name] - 1, array.shape[1]).round()
            found[name] = np.tile(rising, (len(array), 1)).astype(array.dtype)
        elif is_constant and array.dtype.kind == "b":
            found[name] = np.asarray(~array)
        elif is_constant and array.dtype.kind == "f" and is_whole(array):
            found[name] = np.asarray(rng.uniform(0.5, 0.9, array.shape) * (array if array.any() else 1), array.dtype)
    return found


def ids(inputs: Arrays) -> list[str]:
    """The inputs that may be looked up in a table."""
    content = _content(inputs).items()
    return [name for name, array in content if array.dtype.kind == "i" and array.ndim < 4 and array.min() >= 0]


def across(inputs: Arrays, sizes: dict[str, int], signed: Collection[str]) -> Arrays:
    """The last and the first ids of each vocabulary, and then as many others as fit. The `signed` get -1 too."""
    rng, where, drawn = np.random.default_rng(0), padding.hidden(inputs), {}
    for name, size in sizes.items():
        array, hidden = inputs[name], None if where is None else spread_over(where, inputs[name])
        hidden = np.zeros(array.shape, bool) if hidden is None else hidden
        filler = np.unique(array[hidden])  # a port may take that id for padding wherever it stands
        ends = np.array([-1, 0, -2, 1, 2, 3]) % size
        ends = np.insert(ends, 1, -1) if name in signed else ends
        each_once = rng.choice(size, min(size, array.size), replace=False)
        chosen = np.concatenate([ends, each_once, rng.integers(size, size=array.size)])
        drawn[name] = array.copy()
        drawn[name][~hidden] = np.resize(chosen[chosen != filler] if filler.size == 1 else chosen, (~hidden).sum())
    return inputs | drawn


def _fractions(inputs: Arrays) -> Arrays:
    return {name: array for name, array in _content(inputs).items() if array.dtype.kind == "f" and not is_whole(array)}


def _content(inputs: Arrays) -> Arrays:
    """Without masks, positions and whole numbers that set something."""

    def is_setting(name: str, array: Array) -> bool:
        in_order = array.ndim == 1 and array.size > 2 and bool((np.diff(array.astype(float)) > 0).all())
        return array.dtype.kind != "f" and (not array.ndim or in_order or bool(_SETTING.search(name)))

    return {name: a for name, a in inputs.items() if a.size and not (is_structural(name) or is_setting(name, a))}


def _redrawn(array: Array, rng: np.random.Generator, freely: bool) -> Array:
    if array.dtype.kind in "ib":
        if not freely:
            return rng.permuted(array, axis=0)
        low, high = int(array.min()), int(array.max())
        return rng.integers(low if low < high else min(low, 0), high + 1, array.shape).astype(array.dtype)
    if freely and array.ndim > 1:
        array = np.stack([np.roll(row, rng.integers(1, row.shape[-1] + 1), axis=-1) for row in array])
    if not is_whole(array):
        return np.asarray(array * rng.uniform(0.5, 1, array.shape), array.dtype)
    return array if array.max() <= 1 else np.rint(array * rng.uniform(0.5, 1, array.shape)).astype(array.dtype)


def _behind_the_mask(inputs: Arrays, drawn: Arrays) -> Arrays:
    """The padding keeps what it held, and the id that fills it comes nowhere else."""
    where, changed = padding.hidden(inputs), inputs | drawn
    for name in drawn if where is not None else ():
        if (hidden := spread_over(np.asarray(where), inputs[name])) is not None:
            filler = np.unique(inputs[name][hidden])
            kept = hidden | (drawn[name] == filler) if filler.size == 1 else hidden
            changed[name] = np.where(kept, inputs[name], drawn[name])
    return changed
