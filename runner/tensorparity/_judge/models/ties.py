"""Differences that come from ties: a choice between nearly equal values, and equal scores in another order."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tensorparity._oracles.models.noise import Jittered, is_whole
from tensorparity._subjects.models.side import Jitter
from tensorparity._subjects.process.model import Arrays
from tensorparity_core import blocks
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import WIDE
from tensorparity_core.expected import PEAK, THRESHOLD, Expectation, Expected

_DOUBLINGS = 3  # a port's rounding moves the deciding values by up to a few times the noise
_FEWEST_RUNS, _MOST_RUNS = 9, 36
MOST_COLUMNS = 8  # of a table of detections, one of which may be the score
_LONGEST_RUN = 1000  # of equal scores, whose entries are each held against all others
_RANKING = re.compile(r"score|dist|prob|conf|sim", re.IGNORECASE)
# In which the scores could have come, so that being sorted is no accident. A single axis may be the batch's.
_FEWEST_ORDERS = {True: 100, False: 10_000}
_GLANCE = 16  # elements of each row, which mostly show that it is in no order
_EQUAL = 4  # times the noise


def cap(dtype: str) -> float:
    """The share of an output that ties may excuse. In half precision, values that are 1% apart already tie."""
    return 0.5 if dtype in WIDE else 0.25


def flipped(expectation: Expectation, outputs: Arrays, runs: tuple[Jittered, Jittered], dtype: str) -> Arrays:
    """By output, the elements in which a slightly jittered source jumps as the target does.

    Rounded outputs are excused in whole rows. Nothing is excused unless all differences are. Of the two ways to run
    the source, the second moves each op's result too. It is used for exact outputs, since rounded scores may tie.
    """
    judged, wide = expectation.outputs, dtype in WIDE
    waiting = {name: _distances(e, outputs[name], e.value) > THRESHOLD for name, e in judged.items()}
    excused = {name: np.zeros_like(rows) for name, rows in waiting.items()}
    jumps = False
    for seed in range(_MOST_RUNS):
        left = [name for name, rows in waiting.items() if rows.any()]
        if not left or (seed >= _FEWEST_RUNS * (1 if wide else 3) and not jumps):
            break
        exact = [name for name in left if judged[name].noise is None]
        throughout = bool(exact) and seed % 3 == 2
        doublings = _DOUBLINGS if wide else seed // 3 % 3
        sample = runs[throughout](Jitter(100 + seed, dtype, doublings))
        for name in exact if throughout else left:
            if name in sample and sample[name].shape == outputs[name].shape:
                jumped, alike = _jumps(judged[name], sample[name], outputs[name], 2**doublings, wide)
                jumps |= bool((waiting[name] & jumped).any())
                excused[name] |= waiting[name] & jumped & alike
                waiting[name] &= ~excused[name]
    if any(rows.any() for rows in waiting.values()):
        return {}
    return {name: np.broadcast_to(rows, outputs[name].shape) for name, rows in excused.items() if rows.any()}


def _jumps(expected: Expected, sample: Array, actual: Array, gain: int, wide: bool) -> tuple[Array, Array]:
    """Where a sample has jumped, and where it has done so as the target did.

    It must come far nearer to the target than the source was. In half precision a row depends on too many ties for
    one sample to flip just the target's, so there it need only jump about as far.
    """
    jump, off = (_distances(expected, array, expected.value) for array in (sample, actual))
    if not wide and expected.noise is not None:
        return jump > THRESHOLD * max(gain / 4, 0.5), np.isfinite(off) & (off < 3 * jump)
    left = _distances(expected, sample, actual)
    return jump > THRESHOLD * gain, (left <= THRESHOLD * gain / 4) & (left * 8 < off)


def _distances(expected: Expected, first: Array, second: Array) -> Array:
    """By row, or by element where the values are exact."""
    if expected.noise is None or not first.ndim:
        return expected.deviation(first, second)
    squares, worst = np.zeros((2, *first.shape[:-1], 1))
    for block in blocks.of(first.shape):
        deviation, rows = expected.at(block).deviation(first[block], second[block]), block[: first.ndim - 1]
        squares[rows] += np.square(deviation).sum(axis=-1, keepdims=True)
        worst[rows] = np.maximum(worst[rows], deviation.max(axis=-1, keepdims=True, initial=0.0))
    return np.asarray(np.maximum(np.sqrt(squares / max(first.shape[-1], 1)), worst / PEAK))


def reordered(expectation: Expectation, outputs: Arrays) -> Iterator[tuple[Arrays, Arrays]]:
    """For each output that holds sorted scores: the target's outputs with equal scores in the source's order.

    An entry moves in all outputs together. With them come, by output, the entries that have no partner because the
    list ends among equal scores, so that each side may have kept other ones.
    """
    rounded = [(name, e.value, e.noise) for name, e in expectation.outputs.items() if e.noise is not None]
    for key, value, noise in rounded:
        for at in sorted_scores(value):
            if (np.abs(outputs[key][at] - value[at]) <= THRESHOLD * PEAK * noise[at]).all():
                is_ranking = _RANKING.search(key) or (np.diff(value[at]) <= 0).all()  # and no running sum
                arranged, cut_off = _by_scores(expectation, outputs, value[at], noise[at])
                yield arranged, cut_off if is_ranking else {}


def _by_scores(expectation: Expectation, outputs: Arrays, scores: Array, noise: Array) -> tuple[Arrays, Arrays]:
    members = {name: e for name, e in expectation.outputs.items() if e.value.shape[: scores.ndim] == scores.shape}
    arranged = {name: outputs[name].copy() for name in members}
    cut_off, alone = np.zeros(scores.shape, bool), np.zeros(scores.shape[:-1], bool)
    for row in np.ndindex(scores.shape[:-1]):
        apart = np.abs(np.diff(scores[row])) > _EQUAL * noise[row][1:]
        *runs, last = np.split(np.arange(scores.shape[-1]), np.flatnonzero(apart) + 1)
        for run in (run for run in (*runs, last) if len(run) <= _LONGEST_RUN and (len(run) > 1 or run is last)):
            partners = _partners(members, outputs, row, run)
            for name in members:
                arranged[name][row][run] = outputs[name][row][np.where(partners < 0, run, partners)]
            is_filler = len(run) > 1 and all(
                (e.value[row][run] == e.value[row][run[0]]).all() for e in members.values()
            )
            cut_off[row][run] = (partners < 0) & (run is last and not is_filler)
        alone[row] = len(last) == 1 and cut_off[row].any()
    # The last entry may tie with one that is not in the list. Where that seems so in most rows, it is a bug.
    cut_off &= ~(alone[..., None] & (alone.sum() > max(alone.size / 2, 1)))
    return outputs | arranged, {name: _each_element(cut_off, arranged[name]) for name in members}


def sorted_scores(array: Array) -> Iterator[tuple[Any, ...]]:
    """The index of each part that is in order along its last axis: the whole array, or a column of a table."""
    columns = range(array.shape[-1]) if array.ndim > 1 and array.shape[-1] <= MOST_COLUMNS else ()
    for index in [(...,), *((..., column) for column in columns)] if array.ndim else ():
        if _is_in_order(array[index][..., :_GLANCE]) and _is_in_order(array[index]) and not is_whole(array[index]):
            with np.errstate(invalid="ignore"):
                steps = np.diff(array[index])
            orders = sum(math.lgamma(number + 2) for number in np.count_nonzero(steps, axis=-1, keepdims=True).flat)
            yield from [index] if orders >= math.log(_FEWEST_ORDERS[steps.ndim > 1]) else ()


def _is_in_order(array: Array) -> bool:
    with np.errstate(invalid="ignore"):
        steps = np.diff(array)
    return bool((steps <= 0).all() or (steps >= 0).all())


def _partners(members: dict[str, Expected], outputs: Arrays, row: tuple[int, ...], run: Array) -> Array:
    """For each of the source's entries in a run of equal scores, the target's that agrees with it, or -1."""
    apart = np.zeros((len(run), len(run)))
    for name, expected in members.items():
        noise = None if expected.noise is None else expected.noise[row][run][:, None]
        each = replace(expected, value=expected.value[row][run][:, None], noise=noise, judged=None)
        deviation = each.deviation(outputs[name][row][run][None]).reshape(*apart.shape, -1)
        apart = np.maximum(apart, deviation.max(axis=-1, initial=0.0))
    # An entry that jumped when the noise was measured agrees with many, so those with few choose first.
    partners = np.full(len(run), -1)
    for number in np.argsort((apart <= THRESHOLD).sum(axis=1), kind="stable"):
        if apart[number].min() <= THRESHOLD:
            chosen = number if apart[number, number] == apart[number].min() else apart[number].argmin()
            partners[number], apart[:, chosen] = run[chosen], np.inf
    return partners


def _each_element(entries: Array, like: Array) -> Array:
    return np.broadcast_to(entries.reshape(entries.shape + (1,) * (like.ndim - entries.ndim)), like.shape)
