"""Holds a target's dequantised weight against the source's. The source may take over the rounding, and nothing else."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import fingerprints
from .track import rms

_SAMPLED = 512
_RELATED = 0.5  # a correlation
_LIKELIEST = 4  # weights that are compared whole; the biases of a model are often much alike
_FINE = 0.02  # a step that is a smaller share of the values shows a gain to one more digit
_EXACT = 2.0**-22  # of a value; a step that is finer is lost in float32


class Taken(NamedTuple):
    """What the source makes of one of the target's weights."""

    state: str  # "rounded", "rescaled" (in each channel), "near", "wrong" or "unknown"
    partner: str = ""
    steps: float = 0.0  # the largest difference, in the format's step
    gain: float = 1.0
    within: float = 1.0  # the share of its elements that are within one step
    is_matrix: bool = False
    values: Any = None  # for the source, in its layout


def take(values: Any, step: Any, weights: dict[str, Any], taken: Container[str] = ()) -> Taken:
    """Of two weights with the same values, it prefers one that is not `taken`."""
    rivals, weights = [], dict(sorted(weights.items(), key=lambda item: item[0] in taken))
    for name, own, laid, steps in _partners(values, np.broadcast_to(step, values.shape), weights):
        rivals.append(_checked(name, own, laid, np.maximum(steps, _EXACT * np.abs(laid) + 1e-30)))
        if rivals[-1].values is not None:
            del rivals[:-1]
            break
    return (rivals[0] if rivals else Taken("unknown"))._replace(is_matrix=values.squeeze().ndim > 1)


def _partners(values: Any, step: Any, weights: dict[str, Any]) -> Iterator[tuple[str, Any, Any, Any]]:
    """The likeliest first, each with the target's values and steps in its layout."""
    values, step = values.squeeze(), step.squeeze()
    places, found = np.random.default_rng(0).integers(values.size, size=_SAMPLED), []
    for name, own in weights.items():
        for order in fingerprints.axis_orders(values.ndim) if own.size == values.size and own.dtype.kind == "f" else ():
            if (turned := values.transpose(order)).shape == own.squeeze().shape:
                found.append((_likeness(own.flat[places], turned.flat[places]), name, order))
    for likeness, name, order in sorted(found, key=lambda entry: -entry[0])[:_LIKELIEST]:
        if likeness > _RELATED:
            own = weights[name]
            yield name, own, values.transpose(order).reshape(own.shape), step.transpose(order).reshape(own.shape)


def _likeness(own: Any, theirs: Any) -> float:
    """Their correlation. A weight that holds one value throughout has none, and is like those that are near it."""
    if not (np.ptp(own) and np.ptp(theirs)):
        return float(np.allclose(own, theirs, rtol=0.1, atol=0.01))
    return float(np.corrcoef(own, theirs)[0, 1])


def _checked(name: str, own: Any, theirs: Any, step: Any) -> Taken:
    gain = _gain(own, theirs, step)
    off = (theirs - gain * own) / step
    if _is_rounding(off):
        return Taken("rounded", name, float(np.abs(off).max()), gain, values=theirs / np.float32(gain))
    for axis in {0, own.ndim - 1} if own.ndim > 1 else ():  # as when a normalisation was folded into it
        others = tuple(other for other in range(own.ndim) if other != axis)
        gains = (theirs * own).sum(others, keepdims=True) / np.maximum((own * own).sum(others, keepdims=True), 1e-30)
        if _is_rounding(left := (theirs - gains * own) / step):
            given = np.divide(theirs, gains, out=own.copy(), where=gains != 0)
            return Taken("rescaled", name, float(np.abs(left).max()), values=given)
    within = np.mean(np.abs(theirs - own) <= step)
    is_near = rms(off) < 1.5 and np.abs(off).max() < 8 and abs(off.mean()) < 0.5  # as after a search for the codes
    return Taken("near" if is_near else "wrong", name, float(np.abs(off).max()), gain, float(within))


def _gain(own: Any, theirs: Any, step: Any) -> float:
    """It is 1 unless rounding cannot explain it. Coarse rounding has its own gain, so the source is rounded too."""
    rounded = (np.rint(own / step) * step).ravel().astype(np.float64)
    if not rounded.any():
        return 1.0
    gain, coarseness = (
        float(theirs.ravel() @ rounded / (rounded @ rounded)),
        rms(step.astype(np.float64)) / rms(rounded),
    )
    if abs(gain - 1) <= coarseness * (0.05 + 3 / own.size**0.5) + 1e-5:
        return 1.0
    exact = theirs.ravel() @ own.ravel().astype(np.float64) / np.square(own, dtype=np.float64).sum()
    return float(f"{exact:.{4 if coarseness < _FINE else 3}g}") or 1.0


def _is_rounding(off: Any) -> bool:
    """`off` is in steps. A symmetric format clips one end of its range by a whole step, and none has a shift."""
    return bool(np.abs(off).max() <= 1.01 and abs(off.mean()) < 0.25 + 1.5 / off.size**0.5)
