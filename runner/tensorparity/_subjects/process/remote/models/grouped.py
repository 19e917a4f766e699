"""Holds a weight that was quantised in small groups against the source's, whose rows may be in another order.

Such a format is coarse, so "within a step" would pass a whole fine-tuning. Each value must be the nearest level.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import fingerprints, weight_mistakes
from .dequantised import Taken

_HALF_A_STEP = 0.54  # the rest allows for the rounding of a scale, or for 8 bits on the way
_ON_THE_WAY = 2.0**-8  # of a value, which may have been in bfloat16
# A quantiser that weights the columns by their importance moves a few of the others further.
_STRAYS, _FURTHEST, _MUCH_CLIPPED = 0.03, 12.0, 0.005
_RELATED = 0.5  # a correlation
_SAMPLED, _COLUMNS = 256, 64
_AT_ONCE = 2**12  # groups


class Groups(NamedTuple):
    """Neighbours along the last axis share their levels. Each array has an entry for each group."""

    step: Any
    low: Any  # of its values
    high: Any
    clipped: Any  # how far beyond those the source's may lie
    weighted: bool


class _Misfit(NamedTuple):
    strays: float  # the share of the values that are not the nearest level
    furthest: float  # of those, in half steps
    much_clipped: float  # a share
    steps: float  # the largest difference

    def is_rounding(self, weighted: bool) -> bool:
        if weighted:
            return self.strays <= _STRAYS and self.furthest <= _FURTHEST and self.much_clipped <= _MUCH_CLIPPED
        return self.strays == self.much_clipped == 0


def take(values: Any, groups: Groups, weights: dict[str, Any], taken: Container[str]) -> Taken:
    """Of two weights with the same values, it prefers one that is not `taken`.

    The source takes a wrong weight too, so that the twin can show whether anything else is wrong.
    """
    values, wrong = values.squeeze(), []
    theirs = values.reshape(len(groups.step), -1)
    for name, order, rows in _partners(values, dict(sorted(weights.items(), key=lambda item: item[0] in taken))):
        own = weights[name].squeeze().transpose(order)[rows].reshape(theirs.shape)
        misfit = _misfit(own, theirs, groups)
        gains = (
            gain
            for gain in _gains(own, theirs, groups)
            if _misfit(gain * own, theirs, groups).is_rounding(groups.weighted)
        )
        gain = 1.0 if misfit.is_rounding(groups.weighted) else next(gains, None)
        given = np.empty(weights[name].shape, np.float32)
        given.squeeze().transpose(order)[rows] = values if gain in (1, None) else values / np.float32(gain)
        found = Taken(
            "wrong", name, misfit.steps, is_matrix=True, order=tuple(np.argsort(order).tolist()), values=given
        )
        if gain:
            return found._replace(state="rounded", gain=gain)
        wrong.append(found)
    return min(wrong, key=lambda own: own.steps, default=Taken("unknown", is_matrix=True))


def _partners(values: Any, weights: dict[str, Any]) -> Iterator[tuple[str, tuple[int, ...], Any]]:
    """Each with the orders of its axes and then of its rows that give the target's layout."""
    places = np.unravel_index(np.random.default_rng(0).integers(values.size, size=_SAMPLED), values.shape)
    sample, sums = values[places], _column_sums(values)
    for name, weight in weights.items():
        for order in fingerprints.axis_orders(values.ndim) if weight.squeeze().ndim == values.ndim else ():
            own = weight.squeeze().transpose(order)
            if own.shape != values.shape or own.dtype.kind != "f":
                continue
            if _correlation(own[places], sample) > 1 - _RELATED / 5:
                yield name, order, slice(None)
            elif _correlation(_column_sums(own), sums) > _RELATED:
                ways = [np.arange(len(own)), *weight_mistakes.row_orders(len(own))]
                likeness = [_correlation(own[(rows[places[0]], *places[1:])], sample) for rows in ways]
                if max(likeness) > _RELATED:
                    yield name, order, ways[int(np.argmax(likeness))]


def _column_sums(array: Any) -> Any:
    """They are the same for any order of the rows."""
    return array[..., :_COLUMNS].sum(axis=tuple(range(array.ndim - 1)))


def _correlation(first: Any, second: Any) -> float:
    """Zeros are like zeros only."""
    sizes = float(np.linalg.norm(first) * np.linalg.norm(second))
    return float(first @ second) / sizes if sizes else float(not (first.any() or second.any()))


def _misfit(own: Any, theirs: Any, groups: Groups) -> _Misfit:
    strays, furthest, much_clipped, steps = 0, 0.0, 0, 0.0
    for start in range(0, len(own), _AT_ONCE):
        ours, given, step, low, high, clipped = (
            array[start : start + _AT_ONCE].reshape(min(_AT_ONCE, len(own) - start), -1)
            for array in (own, theirs, *groups[:4])
        )
        apart = np.abs(ours - given)
        at = np.nonzero(~(apart <= _HALF_A_STEP * step))  # most values are settled by this alone
        if not at[0].size:
            continue
        ours, given, apart, step, low, high, clipped = (
            *(array[at] for array in (ours, given, apart)),
            *(array[at[0], 0] for array in (step, low, high, clipped)),
        )
        inside, slack = ours.clip(low, high), _ON_THE_WAY * np.abs(given)
        off = np.nan_to_num(np.abs(inside - given) / (_HALF_A_STEP * step + slack), nan=np.inf)
        strays, furthest = strays + int((off > 1).sum()), max(furthest, float(off.max()))
        much_clipped += int((np.abs(ours - inside) > clipped + slack).sum())
        steps = max(steps, float(np.nan_to_num(apart / np.maximum(step, clipped / 1.5), nan=np.inf).max()))
    return _Misfit(strays / own.size, furthest, much_clipped / own.size, steps)


def _gains(own: Any, theirs: Any, groups: Groups) -> Iterator[float]:
    """The factors that may lie between them, the plainest first. Each value that is not clipped bounds those."""
    part = slice(None, None, len(own) // _AT_ONCE + 1)
    own, theirs, step, low, high = own[part], theirs[part], *(array[part, None] for array in groups[:3])
    inner = (low < theirs) & (theirs < high) & (own != 0)
    if inner.any():
        ratios, doubts = theirs[inner] / own[inner], np.broadcast_to(step / 2, own.shape)[inner] / np.abs(own[inner])
        gain = (np.quantile(ratios - doubts, 0.98) + np.quantile(ratios + doubts, 0.02)) / 2
        yield from dict.fromkeys(float(f"{gain:.{digits}g}") for digits in (3, 4) if gain > 0)
