"""Holds a target's dequantised weight against the source's. The source may take over the rounding, and nothing else."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from typing import Any, Callable, NamedTuple

import numpy as np

from . import fingerprints
from .deferred import held
from .track import rms

_SAMPLED = 512
_CHANNELS, _FEWEST = 32, 8  # that are sampled, and the elements without which one is like any other
_RELATED = 0.5  # a correlation
_LIKELIEST = 4  # weights that are compared whole; the biases of a model are often much alike
_ONE_STEP = 1.01
_NEGLIGIBLE = 1e-5  # of the largest value, which is all that a dead channel holds
_MOSTLY = 0.9  # of the elements; folding or merging an adapter into a weight changes more than the rest
_FINE = 0.02  # a step that is a smaller share of the values shows a gain to one more digit
_FINEST = 0.002  # likewise, for the steps of float16
_KNOWN, _SURE = 3e-6, 3.0  # the share to which a measured gain is known, and the standard errors that are no chance
_FOLDED_OTHERWISE = 0.01  # gains that are further off may be made up for, and the steps show whether they are
_EXACT = 2.0**-22  # of a value; a step that is finer is lost in float32

Folded = Callable[[], Mapping[str, Any]]  # gives by weight the gains of its channels, where the source shows those


class Taken(NamedTuple):
    """What the source makes of one of the target's weights."""

    state: str  # "rounded", "rescaled" (in each channel), "drifted" (likewise, wrongly), "near", "wrong" or "unknown"
    partner: str = ""
    steps: float = 0.0  # the largest difference, in the format's step
    gain: float = 1.0
    is_mostly_right: bool = False
    doubt: float = 0.0  # the share by which the gains of its channels may have been misjudged
    is_matrix: bool = False
    order: tuple[int, ...] = ()  # of the target's axes in the source's layout, if that is all that differs
    values: Any = None  # for the source, in its layout

    def for_the_target(self, own: Any, shape: tuple[int, ...]) -> Any:
        """The source's values of the partner, in the target's layout and with its gain."""
        return own.squeeze().transpose(np.argsort(self.order)).reshape(shape) * np.float32(self.gain)


def take(values: Any, step: Any, weights: dict[str, Any], folded: Folded, taken: Container[str] = ()) -> Taken:
    """Of two weights with the same values, it prefers one that is not `taken`."""
    weights = dict(sorted(weights.items(), key=lambda item: item[0] in taken))
    step = np.maximum(step, _EXACT * np.abs(values) + 1e-30)
    found = _take(values, step, weights, folded)
    alike = {name: own for name, own in weights.items() if own.size == values.size}
    for theirs, steps, views in _other_layouts(values, step, alike) if found.values is None and alike else ():
        if (other := _take(theirs, steps, views, folded)).values is not None:
            return other._replace(order=(), values=other.values.reshape(weights[other.partner].shape))
    return found


def _other_layouts(values: Any, step: Any, weights: dict[str, Any]) -> Iterator[tuple[Any, Any, dict[str, Any]]]:
    """Either side may have two axes where the other has one, as for the heads of a projection."""
    for axis in range(3):
        yield (
            values,
            step,
            {name: _merged(own, axis) for name, own in held(weights).items() if own.squeeze().ndim > axis + 1},
        )
        if values.squeeze().ndim > axis + 1:
            yield _merged(values, axis), _merged(step, axis), weights
    for axis, order in _flattenings(values.shape) if values.ndim == 2 else ():
        yield values.take(order, axis), step.take(order, axis), weights


def _merged(array: Any, axis: int) -> Any:
    shape = array.squeeze().shape
    return array.reshape(*shape[:axis], -1, *shape[axis + 2 :])


def _flattenings(shape: tuple[int, ...]) -> Iterator[tuple[int, Any]]:
    """A layer after a picture whose channels are last has its inputs in another order. Each is an axis and one."""
    for axis, size in enumerate(shape):
        for channels in (number for number in range(2, size // 2 + 1) if size % number == 0):
            yield axis, np.arange(size).reshape(-1, channels).T.ravel()


def _take(values: Any, step: Any, weights: dict[str, Any], folded: Folded) -> Taken:
    rivals = []
    for name, order in _partners(values.squeeze(), weights):
        laid, steps = (array.squeeze().transpose(order).reshape(weights[name].shape) for array in (values, step))
        rivals.append(_checked(name, np.asarray(weights[name]), laid, steps, folded)._replace(order=order))
        if rivals[-1].values is not None:
            del rivals[:-1]
            break
    return (rivals[0] if rivals else Taken("unknown"))._replace(is_matrix=values.squeeze().ndim > 1)


def _partners(values: Any, weights: dict[str, Any]) -> list[tuple[str, tuple[int, ...]]]:
    """The likeliest first, each with the order of the target's axes that gives its layout."""
    places, found = np.random.default_rng(0).integers(values.size, size=_SAMPLED), []
    for name, own in weights.items():
        if own.size == values.size and own.dtype.kind == "f":
            for order in fingerprints.orders_that_give(values.shape, own.squeeze().shape):
                found.append((_likeness(own.squeeze(), values.transpose(order), places), name, order))
    found.sort(key=lambda entry: -entry[0])
    return [(name, order) for likeness, name, order in found[:_LIKELIEST] if likeness > _RELATED]


def _likeness(own: Any, theirs: Any, places: Any) -> float:
    """Their correlation, on the whole or within channels that each may have their own gain and sign.

    A weight that holds one value throughout has none, and is like those that are near it.
    """
    index = np.unravel_index(places, own.shape) if own.ndim else None
    sample, other = own[index], theirs[index]
    if not (np.ptp(sample) and np.ptp(other)):
        return float(np.allclose(sample, other, rtol=0.1, atol=0.01))
    found = [np.corrcoef(sample, other)[0, 1]]
    for axis in (0, -1) if own.ndim > 1 else ():
        a, b = (_some_channels(array, axis) for array in (own, theirs))
        along = np.abs((a * b).sum(axis=1)) / (np.linalg.norm(a, axis=1) + 1e-300)
        found += [along.sum() / (np.linalg.norm(b, axis=1).sum() + 1e-300)] if a.shape[1] >= _FEWEST else []
    return float(max(found))


def _some_channels(array: Any, axis: int) -> Any:
    """The centred starts of a few."""
    index = [slice(None)] * array.ndim
    index[axis], index[1 + axis] = slice(None, None, -(-array.shape[axis] // _CHANNELS)), slice(_CHANNELS)
    channels = np.moveaxis(array[tuple(index)], axis, 0)
    rows = channels.reshape(len(channels), -1).astype(np.float64)
    return rows - rows.mean(axis=1, keepdims=True)


def _checked(name: str, own: Any, theirs: Any, step: Any, folded: Folded) -> Taken:
    gain = _gain(own, theirs, step)
    off = (theirs - gain * own) / step
    if _is_rounding(off):
        return Taken("rounded", name, float(np.abs(off).max()), gain, values=theirs / np.float32(gain))
    is_right = np.abs(theirs - own) <= step
    is_mostly_right = is_right.mean() > _MOSTLY
    long_axes = [axis for axis, size in enumerate(own.shape) if size > 1]
    ends = {0, *long_axes[-1:]} if long_axes[1:] else {0, own.ndim - 1}
    for axis in sorted(ends) if own.ndim > 1 and (name in folded() or not is_mostly_right) else ():
        rows, others, steps = (np.moveaxis(a, axis, 0).reshape(own.shape[axis], -1) for a in (own, theirs, step))
        if found := _by_channel(rows, others, steps, folded().get(name)):
            given = np.moveaxis(found[0].reshape(np.moveaxis(own, axis, 0).shape), 0, axis)
            drift = _drift(rows, others, steps, folded().get(name))
            return Taken("drifted" if drift else "rescaled", name, gain=1 + drift, doubt=found[1], values=given)
    is_near = rms(off) < 1.5 and np.abs(off).max() < 8 and abs(off.mean()) < 0.5  # as after a search for the codes
    taken = Taken("near" if is_near else "wrong", name, float(np.abs(off).max()), gain, bool(is_mostly_right))
    return taken._replace(values=np.where(is_right, theirs, own)) if is_mostly_right and not is_near else taken


def _by_channel(own: Any, theirs: Any, step: Any, known: Any) -> tuple[Any, float] | None:
    """The source's values and the doubt, if each row has a gain, as when a normalisation was folded into the weight.

    A row gets the gain that the source is `known` to give it, if that fits. Or else its gain is fitted.
    """
    step = np.maximum(step, _NEGLIGIBLE * np.abs(theirs).max())
    squares = np.square(own, dtype=np.float64).sum(axis=1)
    gains = (theirs * own).sum(axis=1, dtype=np.float64) / np.maximum(squares, 1e-300)
    is_known = np.zeros(len(own), bool)
    if known is not None and known.size == len(own):
        is_known = (np.abs(theirs - known[:, None] * own) <= _ONE_STEP * step).all(axis=1)
        gains = np.where(is_known, known, gains)
    if not _is_rounding((theirs - gains[:, None] * own) / step):
        return None
    # A fitted gain errs by a step, and by a step in every element where only a few are not zero.
    sizes, errors = np.linalg.norm(theirs, axis=1), rms(step, axis=1) / 12**0.5
    errors *= np.where(rms(theirs, axis=1) < errors, own.shape[1] ** 0.5, 1)
    doubt = 0.0 if known is not None else float((errors / (sizes + 0.05 * sizes.mean())).max()) / 2
    return np.divide(theirs, gains[:, None], out=own.astype(np.float64), where=gains[:, None] != 0).astype("f4"), doubt


def _drift(own: Any, theirs: Any, step: Any, known: Any) -> float:
    """The share by which a row's gain is off the known one, where all are near but rounding cannot explain them.

    Another epsilon in a folded normalisation moves each value by less than a step, but all of a row the same way.
    """
    if known is None or known.size != len(own) or rms(step) > _FINEST * rms(theirs):
        return 0.0
    right = known[:, None] * own
    squares = np.maximum(np.square(right).sum(axis=1), 1e-300)
    shares = ((theirs - right) * right).sum(axis=1) / squares
    doubts = np.sqrt(np.square(right * step).sum(axis=1) / 12) / squares + _KNOWN
    is_drift = np.median(np.abs(shares) / doubts) > _SURE and np.quantile(np.abs(shares), 0.9) < _FOLDED_OTHERWISE
    return float(shares[np.argmax(np.abs(shares) / doubts)]) if is_drift else 0.0


def _gain(own: Any, theirs: Any, step: Any) -> float:
    """It is 1 unless rounding cannot explain it. Coarse rounding has its own gain, so the source is rounded too."""
    rounded = (np.rint(own / step) * step).ravel().astype(np.float64)
    if not rounded.any():
        return 1.0
    gain = float(theirs.ravel() @ rounded / (rounded @ rounded))
    coarseness = rms(step.astype(np.float64)) / rms(rounded)
    may_be_truncated = coarseness < _FINE and _is_rounding((theirs - own) / step)
    if may_be_truncated or abs(gain - 1) <= coarseness * (0.05 + 3 / own.size**0.5) + 1e-5:
        return 1.0
    exact = theirs.ravel() @ own.ravel().astype(np.float64) / np.square(own, dtype=np.float64).sum()
    return float(f"{exact:.{4 if coarseness < _FINE else 3}g}") or 1.0


def _is_rounding(off: Any) -> bool:
    """`off` is in steps. A symmetric format clips one end of its range by a whole step, and none has a shift."""
    return bool(np.abs(off).max() <= _ONE_STEP and abs(off.mean()) < 0.25 + 1.5 / off.size**0.5)
