"""Pairs a target's outputs with the source's: by name, and else by order and shape."""

import re
from dataclasses import dataclass, field

import numpy as np

from tensorparity._backends.process.model import Arrays
from tensorparity_core.array_files import Array
from tensorparity_core.text import listed

_MADE_UP = re.compile(r"(output|out|arr|identity)?[_.]?[\d.]*", re.IGNORECASE)
_FINAL = re.compile(r"out|logit|pred|result|final|^y$", re.IGNORECASE)


@dataclass
class Pairing:
    names: dict[str, str] = field(default_factory=dict)  # the target's, by the source's
    channels: tuple[int, int] | None = None  # how its inputs were moved
    loose: bool = False  # a side was recorded by another program, which may have lost the shapes
    notes: list[str] = field(default_factory=list)

    def apply(self, outputs: Arrays, source: Arrays) -> Arrays:
        """The target's outputs under the source's names, and in its layout where that is another."""
        present = {name: own for name, own in self.names.items() if own in outputs and name in source}
        return {name: self._laid_out(outputs[own], source[name]) for name, own in present.items()}

    def _laid_out(self, array: Array, like: Array) -> Array:
        if self.channels and array.ndim > 2 and (back := np.moveaxis(array, *self.channels[::-1])).shape == like.shape:
            return back
        unshaped = 1 in (array.ndim, like.ndim) or array.squeeze().shape == like.squeeze().shape
        return array.reshape(like.shape) if self.loose and unshaped and array.size == like.size else array

    def fits(self, array: Array, like: Array) -> bool:
        return self._laid_out(array, like).shape == like.shape and (array.dtype.kind == "f") == (like.dtype.kind == "f")


def pair(source: Arrays, target: Arrays, channels: tuple[int, int] | None, recorded: tuple[bool, bool]) -> Pairing:
    """`recorded` says of each side whether it is a dump, whose tensors may be inner ones."""
    pairing = Pairing(channels=channels, loose=any(recorded))
    names = pairing.names
    for name in source.keys() & target.keys():
        if not _MADE_UP.fullmatch(name) or pairing.fits(target[name], source[name]):
            names[name] = name

    def left(outputs: Arrays) -> list[str]:
        return [name for name in outputs if name not in (names if outputs is source else names.values())]

    if recorded[0]:
        for own in left(target):
            if fitting := [name for name in left(source) if pairing.fits(target[own], source[name])]:
                names[_final(fitting, source, target[own], pairing)] = own
    for name in left(source) if not recorded[0] else ():
        if fitting := [own for own in left(target) if pairing.fits(target[own], source[name])]:
            names[name] = _final(fitting, target, source[name], pairing) if recorded[1] else fitting[0]
    if not any(recorded) and len(left(source)) == len(left(target)):  # then one of another shape is a wrong one
        for name, own in zip(left(source), left(target), strict=True):
            unnamed = _MADE_UP.fullmatch(name) or _MADE_UP.fullmatch(own)
            if unnamed and (source[name].ndim == target[own].ndim or source[name].size == target[own].size):
                names[name] = own
    if not any(recorded) and left(source) and left(target):
        spare = listed(f"{own} {list(target[own].shape)}" for own in left(target))
        pairing.notes.append(f"The target also returns {spare}, which fits none of the source's outputs.")
    pairing.names = {name: names[name] for name in source if name in names}
    return pairing


def _final(names: list[str], dump: Arrays, output: Array, pairing: Pairing) -> str:
    """Which of a dump's tensors of the right shape is the output: one that is named so, or else the nearest."""

    def distance(name: str) -> float:
        return float(np.nan_to_num(np.abs(dump[name].ravel() - output.astype(np.float64).ravel())).sum())

    named = [name for name in names if _FINAL.search(name) and not re.search(r"\d", name)] or names
    nearest = min(reversed(named), key=distance)
    if len(named) > 1:
        pairing.notes.append(
            f"Of the dumped tensors in that shape, {nearest} is the nearest and was taken as the output."
        )
    return nearest
