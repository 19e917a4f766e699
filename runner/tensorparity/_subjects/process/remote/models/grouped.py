"""Holds a weight that was quantised in small groups against the source's, whose rows may be in another order.

Such a format is coarse, so "within a step" would pass a whole fine-tuning. Each value must be the nearest level.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import fingerprints, weight_mistakes
from .dequantised import Taken

_HALF_A_STEP = 0.54  # the rest allows for the rounding of a scale, or for 8 bits on the way
_ON_THE_WAY = 2.0**-8  # of a value, which may have been in bfloat16
# A quantiser that weights the columns by their importance moves a few of the others further.
_STRAYS, _FURTHEST, _MUCH_CLIPPED = 0.03, 12.0, 0.005
_RELATED, _SURE = 0.5, 0.9  # correlations
_MOST_FUSED = 3
_SAMPLED, _COLUMNS = 256, 64
_AT_ONCE = 2**17  # values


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


def of_single_values(step: Any) -> dict[str, Any]:
    """The fields of Groups for a floating format, which clips nothing."""
    step = step.astype(np.float32).ravel()
    return Groups(step, np.full_like(step, -np.inf), np.full_like(step, np.inf), step, False)._asdict()


def take(values: Any, groups: Groups, weights: dict[str, Any], taken: Mapping[str, Any]) -> Taken:
    """`taken` holds the values that the source has for some weights already. Any other partner is preferred.

    The source takes a wrong weight too, so that the twin can show whether anything else is wrong.
    """
    values, wrong = values.squeeze(), []
    theirs = values.reshape(len(groups.step), -1)
    for name, order, rows in _partners(values, dict(sorted(weights.items(), key=lambda item: item[0] in taken))):
        weight = weights[name]
        is_as_laid = isinstance(rows, slice) and weight.shape == values.shape and list(order) == sorted(order)
        laid = partial(_laid, weight, order, rows, theirs.shape)
        # The table of a large vocabulary takes a gigabyte, so a weight that needs no other layout is never copied.
        has_whole_groups = is_as_laid and weight.ndim == 2 and not weight.shape[1] % theirs.shape[1]
        misfit = _misfit(weight if has_whole_groups else laid(), theirs, groups)
        gain = 1.0 if misfit.is_rounding(groups.weighted) else _gain(laid(), theirs, groups)
        given = values if gain in (1, None) else values / np.float32(gain)
        if not is_as_laid:
            given, part = np.array(taken[name]() if name in taken else weight, np.float32), given
            given.squeeze().transpose(order)[..., rows, :] = part
        found = Taken("wrong", name, misfit.steps, is_matrix=True, order=tuple(np.argsort(order)), values=given)
        if gain:
            return found._replace(state="rounded", gain=gain)
        wrong.append(found)
    return min(wrong, key=lambda own: own.steps, default=Taken("unknown", is_matrix=True))


def _laid(weight: Any, order: tuple[int, ...], rows: Any, shape: tuple[int, ...]) -> Any:
    return np.asarray(weight).squeeze().transpose(order)[..., rows, :].reshape(shape)


def _partners(values: Any, weights: dict[str, Any]) -> Iterator[tuple[str, tuple[int, ...], Any]]:
    """Each with the order of its axes, and then the rows, that give the target's layout."""
    places = np.unravel_index(np.random.default_rng(0).integers(values.size, size=_SAMPLED), values.shape)
    sample, sums, size = values[places], _column_sums(values), values.shape[-2]
    for name, order, start in _parts(weights, values.shape):
        own, rows = partial(_part, weights[name], order), slice(start, start + size)
        if _correlation(own(*places[:-2], start + places[-2], places[-1]), sample) > _SURE:
            yield name, order, rows
        elif _correlation(_column_sums(own(*[slice(None)] * len(order[2:]), rows, slice(_COLUMNS))), sums) > _RELATED:
            ways = [np.arange(size), *weight_mistakes.row_orders(size)]
            likeness = [_correlation(own(*places[:-2], start + way[places[-2]], places[-1]), sample) for way in ways]
            if max(likeness) > _RELATED:
                yield name, order, start + ways[int(np.argmax(likeness))]


def _part(weight: Any, order: tuple[int, ...], *index: Any) -> Any:
    """Of the weight with its axes in this order, and no more is read. The index holds all slices or all arrays."""
    part = weight.squeeze()[tuple(index[axis] for axis in np.argsort(order))]
    return part.transpose(order) if isinstance(index[0], slice) else part


def _parts(weights: dict[str, Any], shape: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...], int]]:
    """Those of this shape, each with its first row. The source may hold a few projections as one weight."""
    for parts in range(1, _MOST_FUSED + 1):
        whole = *shape[:-2], parts * shape[-2], shape[-1]
        for name in (name for name, own in weights.items() if own.size == math.prod(whole) and own.dtype.kind == "f"):
            for order in fingerprints.orders_that_give(weights[name].squeeze().shape, whole):
                yield from ((name, order, part * shape[-2]) for part in range(parts))


def _column_sums(array: Any) -> Any:
    """They are the same for any order of the rows."""
    return array[..., :_COLUMNS].sum(axis=tuple(range(array.ndim - 1)))


def _correlation(first: Any, second: Any) -> float:
    """Zeros are like zeros only."""
    sizes = float(np.linalg.norm(first) * np.linalg.norm(second))
    return float(first @ second) / sizes if sizes else float(not (first.any() or second.any()))


def _misfit(own: Any, theirs: Any, groups: Groups) -> _Misfit:
    """Each row of `theirs` is a group. One of `own` may hold several."""
    strays, furthest, much_clipped, steps = 0, 0.0, 0, 0.0
    at_once, per_row = max(_AT_ONCE // own.shape[1], 1), own.shape[1] // theirs.shape[1]
    for start in range(0, len(own), at_once):
        part = slice(start * per_row, (start + at_once) * per_row)
        ours, given = own[start : start + at_once].reshape(-1, theirs.shape[1]), theirs[part]
        step, low, high, clipped = (array[part].reshape(-1, 1) for array in groups[:4])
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


def _gain(own: Any, theirs: Any, groups: Groups) -> float | None:
    """The plainest factor after which the rest is rounding. Each value that is not clipped bounds it."""
    part = slice(None, None, own.size // _AT_ONCE + 1)
    ours, given, step, low, high = own[part], theirs[part], *(array[part, None] for array in groups[:3])
    if not (inner := (low < given) & (given < high) & (ours != 0)).any():
        return None
    ratios, doubts = given[inner] / ours[inner], np.broadcast_to(step / 2, ours.shape)[inner] / np.abs(ours[inner])
    middle = (np.quantile(ratios - doubts, 0.98) + np.quantile(ratios + doubts, 0.02)) / 2
    gains = (float(f"{middle:.{digits}g}") for digits in (3, 4) if middle > 0)
    return next((gain for gain in gains if _misfit(gain * own, theirs, groups).is_rounding(groups.weighted)), None)
