"""Pairs a target's outputs with the source's: by name, and else by order and shape. It lists what is left over."""

import re
from dataclasses import dataclass, field

import numpy as np

from tensorparity._oracles.models.noise import is_whole
from tensorparity._subjects.models.known_names import are_distinct
from tensorparity._subjects.process.model import Arrays
from tensorparity_core.array_files import Array
from tensorparity_core.text import listed
from tensorparity_reports.results.coverage import Gap

_MADE_UP = re.compile(r"(output|out|arr|identity)?[_.]?[\d.]*", re.IGNORECASE)
_FINAL = re.compile(r"(final|model)?[_./]?(out(put)?|logit|pred(iction)?|result|final|y)s?", re.IGNORECASE)
_RELATED = 0.9  # the cosine from which two outputs are the same thing, right or wrong
_NEARER = 0.3  # a cosine that is so much larger shows that an output is another one, and no wrong one


@dataclass
class Pairing:
    names: dict[str, str] = field(default_factory=dict)  # the target's, by the source's
    channels: tuple[int, int] | None = None  # how its inputs were moved
    loose: bool = False  # a side was recorded by another program, which may have lost the shapes
    gaps: list[Gap] = field(default_factory=list)

    def apply(self, outputs: Arrays, source: Arrays) -> Arrays:
        """The target's outputs under the source's names, and in its layout where that is another."""
        present = {name: own for name, own in self.names.items() if own in outputs and name in source}
        return {name: self.laid_out(outputs[own], source[name]) for name, own in present.items()}

    def laid_out(self, array: Array, like: Array) -> Array:
        if self.channels and array.ndim > 2 and (back := np.moveaxis(array, *self.channels[::-1])).shape == like.shape:
            return back
        unshaped = 1 in (array.ndim, like.ndim) or array.squeeze().shape == like.squeeze().shape
        return array.reshape(like.shape) if self.loose and unshaped and array.size == like.size else array

    def fits(self, array: Array, like: Array) -> bool:
        """A dump may hold labels as floats."""
        alike = (array.dtype.kind == "f") == (like.dtype.kind == "f") or (
            self.loose and is_whole(array) and is_whole(like)
        )
        return self.laid_out(array, like).shape == like.shape and alike


def pair(source: Arrays, target: Arrays, channels: tuple[int, int] | None, recorded: tuple[bool, bool]) -> Pairing:
    """`recorded` says of each side whether it is a dump, whose tensors may be inner ones."""
    pairing = Pairing(channels=channels, loose=any(recorded))
    for name in source.keys() & target.keys():
        if not _MADE_UP.fullmatch(name) or pairing.fits(target[name], source[name]):
            pairing.names[name] = name
    ours, theirs = ({n: a for n, a in side.items() if n not in pairing.names} for side in (source, target))
    if recorded[0]:
        pairing.names |= {name: own for own, name in _in_dump(theirs, ours, pairing, swapped=True).items()}
    elif recorded[1]:
        pairing.names |= _in_dump(ours, theirs, pairing, swapped=False)
    else:
        pairing.names |= _by_order(ours, theirs, pairing)
    pairing.names = {name: pairing.names[name] for name in source if name in pairing.names}

    lacking = [] if recorded[0] else [name for name in source if name not in pairing.names]
    spare = [own for own in target if own not in pairing.names.values()]

    def may_be(own: str, name: str) -> bool:
        """A dump's floats are mostly inner tensors, so they count only by their names."""
        if recorded[1]:
            return _within(name, own) or (source[name].dtype.kind != "f" and is_whole(target[own]))
        return not are_distinct(name, own)

    for name in lacking:
        renamed = [f"{own} {list(target[own].shape)}" for own in spare if may_be(own, name)]
        why = (
            f"{name} has no partner, and the target also returns {listed(renamed)}. If that is the same output, "
            f"give it that name and the shape {list(source[name].shape)}. Otherwise leave one of them out"
        )
        pairing.gaps.append(Gap("output", name, why if renamed else "the target leaves it out", bool(renamed)))
    pairing.gaps += [Gap("output", own, "only the target returns it", False) for own in spare if not recorded[1]]
    return pairing


def pair_sequences(source: Arrays, target: Arrays) -> Pairing:
    """The source's go by position. If none has a partner, the first is held against the target's first."""
    return Pairing(pair(source, target, None, (False, False)).names or {next(iter(source)): next(iter(target), "")})


def _by_order(source: Arrays, target: Arrays, pairing: Pairing) -> dict[str, str]:
    """Two real names that differ may be two things, so they pair only if something else says that they are one."""
    only = len(source) == len(target) == 1 and not pairing.names

    def same_thing(name: str, own: str) -> bool:
        if are_distinct(name, own):
            return False
        if only or _names_allow(name, own):
            return True
        return likeness(name, own) >= _RELATED

    def likeness(name: str, own: str) -> float:
        ours, theirs = (_finite(array) for array in (source[name], pairing.laid_out(target[own], source[name])))
        sizes = np.linalg.norm(ours) * np.linalg.norm(theirs)
        return float(ours @ theirs / sizes) if sizes else 1.0

    def is_anothers(name: str, own: str, fitting: list[str]) -> bool:
        """Where the target leaves some outputs of a shape out, order cannot say which."""
        rivals = [other for other in source if other not in names and pairing.fits(target[own], source[other])]
        is_open = len(rivals) > len(fitting) and (bool(_MADE_UP.fullmatch(own)) or not _within(name, own))
        return is_open and any(likeness(other, own) > likeness(name, own) + _NEARER for other in rivals)

    names: dict[str, str] = {}
    for name in sorted(source, key=lambda name: not any(_within(name, own) for own in target)):
        fitting = [own for own in target if own not in names.values() and pairing.fits(target[own], source[name])]
        chosen = min(fitting, key=lambda own: not _within(name, own), default=None)
        if chosen is not None and same_thing(name, chosen) and not is_anothers(name, chosen, fitting):
            names[name] = chosen
    ours, theirs = [name for name in source if name not in names], [own for own in target if own not in names.values()]
    for name, own in zip(ours, theirs, strict=False) if len(ours) == len(theirs) else ():
        if _names_allow(name, own) and (source[name].ndim == target[own].ndim or source[name].size == target[own].size):
            names[name] = own  # it has the wrong shape
    return names


def _names_allow(name: str, other: str) -> bool:
    """Whether nothing in two names says that they are different things."""
    return bool(_MADE_UP.fullmatch(name) or _MADE_UP.fullmatch(other)) or _within(name, other)


def _within(name: str, other: str) -> bool:
    """Whether one name has all the words of the other, as pred_boxes has those of boxes."""
    first, second = (set(re.findall(r"[a-z]+|\d+", word.lower())) for word in (name, other))
    return first <= second or second <= first


def _in_dump(outputs: Arrays, dump: Arrays, pairing: Pairing, swapped: bool) -> dict[str, str]:
    """Each output's partner among a dump's tensors of its shape: one that is named as an output, or else the nearest.

    An inner tensor may be right where the output is not, so the nearest counts only if it is among the last.
    """

    def fits(own: str, name: str) -> bool:
        return pairing.fits(outputs[name], dump[own]) if swapped else pairing.fits(dump[own], outputs[name])

    names: dict[str, str] = {}
    for name, output in outputs.items():
        fitting = [own for own in dump if fits(own, name)]
        free = [own for own in fitting if own not in names.values()]
        named = [own for own in free if _FINAL.fullmatch(own) or (_within(name, own) and not _MADE_UP.fullmatch(name))]
        if not free:
            continue
        names[name] = min(reversed(named or free), key=lambda own: np.abs(_finite(dump[own]) - _finite(output)).sum())
        rivals = named if named else fitting
        if names[name] not in rivals[-sum(other.size == output.size for other in outputs.values()) :]:
            why = f"{listed(rivals)} in the dump could each be {name}, and {names[name]} is only the nearest"
            pairing.gaps.append(Gap("check", f"the partner of {name}", f"{why}. Save the output as {name}", True))
    return names


def _finite(array: Array) -> Array:
    return np.nan_to_num(array.astype(np.float64).ravel(), posinf=0.0, neginf=0.0)
