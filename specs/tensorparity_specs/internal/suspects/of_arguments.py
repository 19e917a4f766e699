"""Families of mistakes in how a port reads its arguments: any one ignored, turned, reordered, swapped or rounded."""

import itertools
import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tensorparity_core import catalogue
from tensorparity_core.dtypes import FLOATS, Array, narrower, round_to
from tensorparity_core.suspects import Constant, Suspect
from tensorparity_specs._domain import axis_names
from tensorparity_specs._spec import Arguments, Spec
from tensorparity_specs.internal.suspects.edits import Edit, catalogued
from tensorparity_specs.internal.suspects.of_steps import FACTOR, LIMIT, SMALL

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
            yield catalogued("{first}-and-{second}-swapped", edit, first=a, second=b)


def _suspect(argument: str, name: str, change: Change, **words: Any) -> Suspect:
    edit = Edit(arguments=partial(_changed, argument, lambda own, _: change(own)), resizes=True)
    return catalogued(name, edit, argument, argument=argument, **words)


def _fitted(argument: str, name: str, constant: Constant, change: Callable[[Any, float], Any], **words: Any) -> Suspect:
    edit = Edit(arguments=partial(_changed, argument, change))
    return catalogued(name, edit, argument, constant, argument=argument, **words)


def _changed(argument: str, change: Callable[[Any, Any], Any], value: Any, given: Arguments) -> Arguments:
    return {} if given[argument] is None else {argument: change(given[argument], value)}


def _array(name: str, array: Array, axes: Sequence[str], dtype: str) -> Iterator[Suspect]:
    suspect = partial(_suspect, name)
    yield suspect("{argument}-ignored", lambda _: None, instead="not given")
    if array.dtype.name in FLOATS:
        for mistake, change, words in _float_changes(array.ndim):
            yield suspect(mistake, change, **words)
        for other in narrower(dtype):
            yield suspect("{argument}-in-{dtype}", partial(round_to, other), dtype=other, wide=dtype)
        yield _fitted(name, "{argument}-scaled", FACTOR, lambda array, factor: array * factor)
        yield _fitted(name, "{argument}-clipped", LIMIT, lambda x, most: np.clip(x, -most, most))
    elif array.dtype.kind == "b":
        yield suspect("{argument}-inverted", np.logical_not)
        yield suspect("{argument}-transposed", _transposed)
    else:
        yield suspect("{argument}-ignored", np.zeros_like, instead=0)
        yield from _off_by_one(name)
        yield suspect("{argument}-maximum-for-all", lambda a: np.full_like(a, a.max()))
    for axis in range(-array.ndim, 0):
        label = f"its axis {axes[axis]}" if len(axes) >= -axis and axes[axis] else f"its axis {axis}"
        yield suspect("{argument}-reversed", partial(np.flip, axis=axis), axis=label)
        yield suspect("{argument}-broadcast", partial(_broadcast, axis), axis=label)
        for tile in (tile for tile in TILES if tile < array.shape[axis]):
            yield suspect("{argument}-tile-of-{tile}-repeated", partial(_first_tile, tile, axis), tile=tile, axis=label)
        for shift in (1, -1) if array.dtype.name not in FLOATS else ():
            yield suspect("{argument}-shifted", partial(np.roll, shift=shift, axis=axis), by=shift, axis=label)


def _off_by_one(name: str) -> Iterator[Suspect]:
    yield _suspect(name, "{argument}-off-by-one", lambda own: own + 1, way="more")
    yield _suspect(name, "{argument}-off-by-one", lambda own: own - 1, way="less")


def _float_changes(axes: int) -> Iterator[tuple[str, Change, dict[str, Any]]]:
    """Each mistake's id, change and words."""
    yield "{argument}-ignored", np.zeros_like, {"instead": 0}
    yield "{argument}-ignored", np.ones_like, {"instead": 1}
    yield "{argument}-negated", np.negative, {}
    yield "{argument}-doubled", lambda array: 2 * array, {}
    if axes == 1:
        yield "{argument}-plus-one", lambda array: array + 1, {}
    else:
        yield "{argument}-transposed", _transposed, {}
        yield "{argument}-reshaped", lambda a: a.reshape(a.mT.shape).mT, {}


def _transposed(array: Array) -> Array:
    return array.mT if array.shape == array.mT.shape else array


def _broadcast(axis: int, array: Array) -> Array:
    return np.broadcast_to(array.take([0], axis), array.shape)


def _first_tile(tile: int, axis: int, array: Array) -> Array:
    return array.take(np.arange(array.shape[axis]) % tile, axis)


def _setting(name: str, value: Any, choices: Sequence[Any]) -> Iterator[Suspect]:
    suspect = partial(_suspect, name)
    others: list[Any] = [None]
    if isinstance(value, bool | str):
        others = [not value] if isinstance(value, bool) else [choice for choice in choices if choice != value]
    elif isinstance(value, float):
        constant = Constant(value, (value / 2, value * 2) if abs(value) > 1e-2 else SMALL)
        yield _fitted(name, "{argument}-ignored", constant, lambda _, fixed: fixed, instead="{value}")
        yield _fitted(name, "{argument}-scaled", FACTOR, lambda own, factor: own * factor)
        yield suspect("{argument}-squared", lambda own: own * own)
    elif isinstance(value, int):
        others += [0, 1]
        yield from _off_by_one(name)
    elif isinstance(value, list) and all(isinstance(item, int) for item in value):
        others = [[0] * len(value), [1] * len(value)]
        yield suspect("{argument}-reversed", lambda own: own[::-1])
        yield suspect("{argument}-broadcast", lambda own: own[:1] * len(own))
    for other in others:
        yield suspect("{argument}-ignored", partial(lambda other, _: other, other), instead=repr(other))


def _named_arrays(argument: str, arrays: Mapping[str, Array]) -> Iterator[Suspect]:
    """The weights of a model. A change applies to the same weight of every layer."""
    groups = defaultdict(list)
    for name in arrays:
        groups[re.sub(r"\d+", "N", name)].append(name)

    def edit(pattern: str, change: Change, _: Any, given: Arguments) -> Arguments:
        names = [name for name in given[argument] if re.sub(r"\d+", "N", name) == pattern]
        return {argument: ChainMap({name: change(given[argument][name]) for name in names}, given[argument])}

    for pattern, names in groups.items():
        short = " ".join(pattern.split(".")[-2:]).lower()
        for mistake, change, words in _float_changes(arrays[names[0]].ndim):
            changed = Edit(arguments=partial(edit, pattern, change))
            suspect = catalogued(mistake, changed, pattern, argument=pattern, **words)
            yield replace(suspect, name=catalogue.entry(mistake, argument=short, **words).name)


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
                gates, text = f"{blocks} blocks of {', '.join(chosen)}", ", ".join(str(n + 1) for n in order)
                reorder = Edit(arguments=partial(edit, chosen, order))
                yield catalogued(
                    "gate-order", reorder, gates=gates, order=text, right="in the order that the spec defines"
                )
