"""Families of mistakes in how a port reads its arguments: any one ignored, turned, reordered, swapped or rounded."""

import itertools
import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorparity_core.dtypes import FLOATS, Array, narrower, round_to
from tensorparity_core.suspects import Constant, Suspect
from tensorparity_specs._domain import axis_names
from tensorparity_specs._spec import Arguments, Spec
from tensorparity_specs.internal.suspects.edits import Edit
from tensorparity_specs.internal.suspects.of_steps import FACTOR, LIMIT, plain

Change = Callable[[Any], Any]

TILES = 4, 8, 16, 32, 64, 128, 256, 512, 1024


def suspects(spec: Spec, arguments: Arguments, dtype: str) -> Iterator[Suspect]:
    axes = axis_names(spec.domain, arguments)
    for name, value in arguments.items():
        if isinstance(value, Mapping):
            yield from _named_arrays(name, value)
        elif isinstance(value, np.ndarray):
            yield from _array(name, value, axes.get(name, []), dtype)
        elif value is not None:
            yield from _setting(name, value, spec.space.get(name, ()))
    yield from _blocks({name: own for name, own in axes.items() if arguments.get(name) is not None})
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    for a, b in itertools.combinations(arrays, 2):
        if (arrays[a].shape, arrays[a].dtype) == (arrays[b].shape, arrays[b].dtype):
            edit = Edit(arguments=partial(lambda a, b, _, given: {a: given[b], b: given[a]}, a, b))
            yield Suspect(plain(f"{a} and {b} swapped"), f"{a} and {b} are exchanged.", "Swap them back.", edit)


def _suspect(argument: str, what: str, summary: str, fix: str, change: Change) -> Suspect:
    def changed(_: Any, given: Arguments) -> Arguments:
        return {} if given[argument] is None else {argument: change(given[argument])}

    edit = Edit(arguments=changed, resizes=True)
    return Suspect(plain(f"{argument} {what}"), f"{argument} {summary}.", fix, edit, topic=argument)


def _fitted(argument: str, what: str, summary: str, constant: Constant, change: Callable[[Any, float], Any]) -> Suspect:
    edit = Edit(arguments=lambda x, given: {} if given[argument] is None else {argument: change(given[argument], x)})
    fix = f"Use {argument} as it is given."
    return Suspect(plain(f"{argument} {what}"), f"{argument} {summary}.", fix, edit, topic=argument, constant=constant)


def _array(name: str, array: Array, axes: Sequence[str], dtype: str) -> Iterator[Suspect]:
    suspect, use = partial(_suspect, name), f"Use {name} as it is given."
    yield suspect("ignored", "is ignored", use, lambda _: None)
    if array.dtype.name in FLOATS:
        for what, (summary, change) in _float_changes(array.ndim).items():
            yield suspect(what, summary, use, change)
        for other in narrower(dtype):
            yield suspect(f"in {other}", f"is rounded to {other}", f"Keep {name} in {dtype}.", partial(round_to, other))
        yield _fitted(name, "scaled", "is scaled by {value}", FACTOR, lambda array, factor: array * factor)
        yield _fitted(name, "clipped", "is clipped at {value}, in size", LIMIT, lambda x, most: np.clip(x, -most, most))
    elif array.dtype.kind == "b":
        yield suspect("inverted", "is inverted", f"Negate {name}.", np.logical_not)
        yield suspect("transposed", "has its last two axes exchanged", use, _transposed)
    else:
        yield suspect("ignored", "is ignored, as if it were 0", use, np.zeros_like)
        for shift in (1, -1):
            summary = f"is read as 1 {'more' if shift > 0 else 'less'}"
            yield suspect("off by one", summary, use, partial(lambda shift, array: array + shift, shift))
        yield suspect("maximum for all", "is its largest value throughout", use, lambda a: np.full_like(a, a.max()))
    for axis in range(-array.ndim, 0):
        label = f"its axis {axes[axis]}" if len(axes) >= -axis and axes[axis] else f"its axis {axis}"
        yield suspect("reversed", f"is reversed along {label}", use, partial(np.flip, axis=axis))
        yield suspect("broadcast", f"is read at index 0 of {label} throughout", use, partial(_broadcast, axis))
        for tile in (tile for tile in TILES if tile < array.shape[axis]):
            summary = f"is read from its first tile of {tile} along {label}, for every tile"
            yield suspect(
                f"tile of {tile} repeated", summary, "Add each tile's offset.", partial(_first_tile, tile, axis)
            )
        for shift in (1, -1) if array.dtype.name not in FLOATS else ():
            yield suspect(
                "shifted", f"is shifted by {shift} along {label}", use, partial(np.roll, shift=shift, axis=axis)
            )


def _float_changes(axes: int) -> dict[str, tuple[str, Change]]:
    changes: dict[str, tuple[str, Change]] = {
        "ignored": ("is ignored, as if it were 0", np.zeros_like),
        "ignored ": ("is ignored, as if it were 1", np.ones_like),
        "negated": ("has the wrong sign", np.negative),
        "doubled": ("counts twice", lambda array: 2 * array),
    }
    if axes == 1:
        return changes | {"plus one": ("has 1 added to it", lambda array: array + 1)}
    return changes | {
        "transposed": ("is transposed", _transposed),
        "reshaped": ("is reshaped where it should be transposed", lambda a: a.reshape(a.mT.shape).mT),
    }


def _transposed(array: Array) -> Array:
    return array.mT if array.shape == array.mT.shape else array


def _broadcast(axis: int, array: Array) -> Array:
    return np.broadcast_to(array.take([0], axis), array.shape)


def _first_tile(tile: int, axis: int, array: Array) -> Array:
    return array.take(np.arange(array.shape[axis]) % tile, axis)


def _setting(name: str, value: Any, choices: Sequence[Any]) -> Iterator[Suspect]:
    suspect, use = partial(_suspect, name), f"Use {name} as it is given."
    others: list[Any] = [None]
    if isinstance(value, bool | str):
        others = [not value] if isinstance(value, bool) else [choice for choice in choices if choice != value]
    elif isinstance(value, float):
        usual = [value / 2, value * 2] if abs(value) > 1e-2 else [1e-12, 1e-8, 1e-6, 1e-4, 1e-2]
        yield _fitted(name, "ignored", "is {value}, whatever is given", Constant(value, usual), lambda _, fixed: fixed)
        yield _fitted(name, "scaled", "is scaled by {value}", FACTOR, lambda own, factor: own * factor)
        yield suspect("squared", "is squared", use, lambda own: own * own)
    elif isinstance(value, int):
        others += [0, 1]
        for shift in (1, -1):
            summary = f"is read as 1 {'more' if shift > 0 else 'less'}"
            yield suspect("off by one", summary, use, partial(lambda shift, own: own + shift, shift))
    elif isinstance(value, list) and all(isinstance(item, int) for item in value):
        others = [[0] * len(value), [1] * len(value)]
        yield suspect("reversed", "is read in the reverse order", use, lambda own: own[::-1])
        yield suspect("broadcast", "is read as its first number throughout", use, lambda own: own[:1] * len(own))
    for other in others:
        yield suspect("ignored", f"is ignored, as if it were {other!r}", use, partial(lambda other, _: other, other))


def _named_arrays(argument: str, arrays: Mapping[str, Array]) -> Iterator[Suspect]:
    """The weights of a model. A change applies to the same weight of every layer."""
    groups = defaultdict(list)
    for name in arrays:
        groups[re.sub(r"\d+", "N", name)].append(name)

    def edit(pattern: str, change: Change, _: Any, given: Arguments) -> Arguments:
        names = [name for name in given[argument] if re.sub(r"\d+", "N", name) == pattern]
        return {argument: ChainMap({name: change(given[argument][name]) for name in names}, given[argument])}

    for pattern, names in groups.items():
        for what, (summary, change) in _float_changes(arrays[names[0]].ndim).items():
            name = plain(f"{' '.join(pattern.split('.')[-2:])} {what}".lower())
            changed = Edit(arguments=partial(edit, pattern, change))
            yield Suspect(name, f"{pattern} {summary}.", f"Use {pattern} as it is given.", changed, topic=pattern)


def _blocks(axes: Mapping[str, Sequence[str]]) -> Iterator[Suspect]:
    """An axis such as 3H holds three blocks, which a port may take in any order: in all arrays, or in one."""
    stacked: dict[int, dict[str, int]] = defaultdict(dict)
    for name, own in axes.items():
        for number, axis in enumerate(own):
            if axis[:1].isdigit() and axis[1:].isalpha():
                stacked[int(axis[0])][name] = number - len(own)

    def edit(places: Mapping[str, int], order: Sequence[int], _: Any, given: Arguments) -> Arguments:
        parts = {name: np.split(given[name], len(order), axis) for name, axis in places.items()}
        return {name: np.concatenate([parts[name][n] for n in order], places[name]) for name in places}

    for blocks, places in stacked.items():
        for chosen in (places, *({name: axis} for name, axis in places.items() if len(places) > 1)):
            for order in list(itertools.permutations(range(blocks)))[1:]:
                names, text = ", ".join(chosen), ", ".join(str(n + 1) for n in order)
                summary = f"The {blocks} blocks of {names} are read in the order {text}."
                reorder = Edit(arguments=partial(edit, chosen, order))
                yield Suspect("gate-order", summary, "Read the blocks in the order that the spec defines.", reorder)
