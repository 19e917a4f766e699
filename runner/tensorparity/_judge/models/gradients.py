"""Pairs a target's gradients with the source's. A weight's is laid out as the weight's own values show."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tensorparity._judge.models.outputs import Pairing
from tensorparity._subjects.process.model import Arrays
from tensorparity._subjects.process.remote.models.backward import OF_INPUT, OF_WEIGHT
from tensorparity._subjects.process.remote.models.fingerprints import axis_orders
from tensorparity_core.array_files import Array
from tensorparity_reports.results.coverage import Gap

_MOST_FUSED = 4
_ROUNDED = 2.0**-8  # a target may hold its weights in bfloat16
_SAMPLED = 64

Index = tuple[slice, ...]


class Piece(NamedTuple):
    """A part of one of the target's weights that is a part of one of the source's. One of the parts is the whole."""

    name: str  # the target's
    theirs: Index
    shape: tuple[int, ...]  # in which that part's axes are reordered
    order: tuple[int, ...]
    own: Index

    def laid_out(self, array: Array, like: Array) -> Array:
        return array[self.theirs].reshape(self.shape).transpose(self.order).reshape(like[self.own].shape)


@dataclass
class GradientPairing(Pairing):
    pieces: dict[str, list[Piece]] = field(default_factory=dict)  # by the name of the source's gradient

    def apply(self, outputs: Arrays, source: Arrays) -> Arrays:
        """A gradient that is missing counts as zeros only where the source's is all zeros."""
        found = {}
        for name in (name for name in self.names if name in source):
            pieces, like = self.pieces.get(name, ()), source[name]
            if pieces and all(OF_WEIGHT + piece.name in outputs for piece in pieces):
                found[name] = np.empty(like.shape, outputs[OF_WEIGHT + pieces[0].name].dtype)
                for piece in pieces:
                    found[name][piece.own] = piece.laid_out(outputs[OF_WEIGHT + piece.name], like)
            elif not pieces and self.names[name] in outputs:
                found[name] = self.laid_out(outputs[self.names[name]], like)
            elif not like.any():
                found[name] = np.zeros_like(like)
        return found


def pair(
    gradients: tuple[Arrays, Arrays],
    weights: tuple[Arrays, Arrays],
    inputs: Mapping[str, str],
    channels: tuple[int, int] | None,
) -> GradientPairing:
    """Each pair is the source's and the target's. `inputs` holds the target's name for each of the source's."""
    (right, answer), (ours, theirs) = gradients, weights
    own_inputs = [name.removeprefix(OF_INPUT) for name in right if not name.startswith(OF_WEIGHT)]
    pairing = GradientPairing({OF_INPUT + name: OF_INPUT + inputs.get(name, "") for name in own_inputs}, channels)
    taken: set[str] = set()
    for name in (name for name in ours if OF_WEIGHT + name in right):
        if pieces := _pieces(name, ours[name], theirs, right[OF_WEIGHT + name], answer, taken):
            pairing.pieces[OF_WEIGHT + name], pairing.names[OF_WEIGHT + name] = pieces, OF_WEIGHT + pieces[0].name
    paired = {OF_WEIGHT + piece.name for pieces in pairing.pieces.values() for piece in pieces}
    spare = [name for name in answer if name.startswith(OF_WEIGHT) and name not in paired]
    for name in (name for name in right if name not in pairing.names):
        if spare:
            why = f"no weight of the target has the values of {name.removeprefix(OF_WEIGHT)}"
            pairing.gaps.append(Gap("output", name, why, True))
        else:
            pairing.names[name] = ""  # the target trains no such weight
    pairing.names = {name: pairing.names[name] for name in right if name in pairing.names}
    return pairing


def _pieces(name: str, own: Array, theirs: Arrays, right: Array, answer: Arrays, taken: set[str]) -> list[Piece]:
    """Weights that are all ones or all zeros look alike. Then a namesake counts, or else the nearest gradient."""

    def rank(piece: Piece) -> tuple[bool, bool, float]:
        gradient = answer.get(OF_WEIGHT + piece.name)
        apart = np.inf if gradient is None else np.abs(piece.laid_out(gradient, own) - right[piece.own]).sum()
        is_namesake = piece.name == name and piece.order == tuple(sorted(piece.order))
        return repr(piece[:2]) in taken, not is_namesake, float(np.nan_to_num(apart, nan=np.inf))

    for parts in _splits(own.shape):
        found: list[Piece] = []
        for part in parts:
            if not (alike := [piece for item in theirs.items() for piece in _alike(own, part, *item)]):
                break
            found.append(min(alike, key=rank))
            taken.add(repr(found[-1][:2]))
        else:
            return found
        taken.difference_update(repr(piece[:2]) for piece in found)
    return []


def _splits(shape: tuple[int, ...]) -> Iterator[list[Index]]:
    """The whole, and then a few equal parts along the first or the last axis."""
    yield [(Ellipsis,)]  # type: ignore[list-item]
    for parts, axis in itertools.product(range(2, _MOST_FUSED + 1), {0, len(shape) - 1} if shape else ()):
        if shape[axis] % parts == 0:
            size = shape[axis] // parts
            yield [(*[slice(None)] * axis, slice(number * size, (number + 1) * size)) for number in range(parts)]


def _alike(own: Array, part: Index, name: str, other: Array) -> Iterator[Piece]:
    values = own[part]
    if other.dtype.kind != "f" or not values.size or other.size not in range(values.size, 5 * values.size, values.size):
        return
    for theirs in (index for parts in _splits(other.shape) for index in parts if other[index].size == values.size):
        for shape in dict.fromkeys([other[theirs].shape, values.shape[::-1]]):
            for order in axis_orders(len(shape)):
                turned = other[theirs].reshape(shape).transpose(order)
                if _same(turned.flat[:_SAMPLED], values.flat[:_SAMPLED]) and _same(turned.ravel(), values.ravel()):
                    yield Piece(name, theirs, shape, order, part)


def _same(first: Array, second: Array) -> bool:
    return bool((np.abs(first - second) <= _ROUNDED * np.abs(second) + 1e-7).all())
