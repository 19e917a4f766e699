"""Differences that come from ties: a choice between nearly equal values, and equal scores in another order."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorparity._backends.process.model import Arrays
from tensorparity._judging.models.noise import Jittered, is_whole
from tensorparity._judging.models.side import Jitter
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import WIDE
from tensorparity_core.expected import PEAK, THRESHOLD, Expectation, Expected

_DOUBLINGS = 3  # a port's rounding moves the deciding values by up to a few times the noise
_FEWEST_RUNS, _MOST_RUNS = 8, 32
_MOST_COLUMNS = 8  # of a table of detections, one of which may be the score
_EQUAL = 4  # times the noise


def cap(dtype: str) -> float:
    """The share of an output that ties may excuse. In half precision, values that are 1% apart already tie."""
    return 0.5 if dtype in WIDE else 0.25


def flipped(expectation: Expectation, outputs: Arrays, run: Jittered, dtype: str) -> Arrays:
    """By output, the elements in which a slightly jittered source jumps to the target's answer.

    Rounded outputs are excused in whole rows. Nothing is excused unless all differences are.
    """
    gain = 2**_DOUBLINGS if dtype in WIDE else 1
    judged = expectation.outputs
    waiting = {name: _far(judged[name], outputs[name], judged[name].value, 1) for name in judged}
    excused = {name: np.zeros_like(rows) for name, rows in waiting.items()}
    jumps = False
    for seed in range(_MOST_RUNS):
        if not any(rows.any() for rows in waiting.values()) or (seed >= _FEWEST_RUNS and not jumps):
            break
        sample = run(Jitter(100 + seed, dtype, _DOUBLINGS * (dtype in WIDE)))
        for name in (name for name in judged if name in sample and sample[name].shape == outputs[name].shape):
            jumped = waiting[name] & _far(judged[name], sample[name], judged[name].value, gain)
            jumps |= bool(jumped.any())
            excused[name] |= jumped & _lands_on(judged[name], sample[name], outputs[name], gain)
            waiting[name] &= ~excused[name]
    if any(rows.any() for rows in waiting.values()):
        return {}
    return {name: np.broadcast_to(rows, outputs[name].shape) for name, rows in excused.items() if rows.any()}


def _distances(expected: Expected, first: Array, second: Array) -> Array:
    """By row, or by element where the values are exact."""
    deviation = expected.deviation(first, second)
    if expected.noise is None or not deviation.ndim:
        return deviation
    rms = np.sqrt(np.square(deviation).sum(axis=-1, keepdims=True) / max(deviation.shape[-1], 1))
    return np.asarray(np.maximum(rms, deviation.max(axis=-1, keepdims=True, initial=0.0) / PEAK))


def _far(expected: Expected, first: Array, second: Array, gain: int) -> Array:
    return np.asarray(_distances(expected, first, second) > THRESHOLD * gain)


def _lands_on(expected: Expected, sample: Array, actual: Array, gain: int) -> Array:
    """It must come far nearer to the target than the source was, or mere scatter would do."""
    distance = _distances(expected, sample, actual)
    return np.asarray(
        (distance <= THRESHOLD * gain / 4) & (distance * 8 < _distances(expected, actual, expected.value))
    )


def reordered(expectation: Expectation, outputs: Arrays) -> Iterator[tuple[Arrays, Arrays]]:
    """For each output that holds sorted scores: the target's outputs with equal scores in the source's order.

    An entry moves in all outputs together. With them come, by output, the entries that have no partner because the
    list ends among equal scores, so that each side may have kept other ones.
    """
    for scores, noise in _sorted_scores(expectation):
        members = {n: e for n, e in expectation.outputs.items() if e.value.shape[: scores.ndim] == scores.shape}
        arranged = {name: outputs[name].copy() for name in members}
        cut_off = np.zeros(scores.shape, bool)
        for row in np.ndindex(scores.shape[:-1]):
            apart = np.abs(np.diff(scores[row])) > _EQUAL * noise[row][1:]
            for run in np.split(np.arange(scores.shape[-1]), np.flatnonzero(apart) + 1):
                partners = _partners(members, outputs, row, run) if len(run) > 1 else run
                for name in members:
                    arranged[name][row][run] = outputs[name][row][np.where(partners < 0, run, partners)]
                cut_off[row][run] = (partners < 0) & (run[-1] == scores.shape[-1] - 1)
        unpartnered = {name: _each_element(cut_off, arranged[name]) for name in members if cut_off.any()}
        yield outputs | arranged, unpartnered


def _sorted_scores(expectation: Expectation) -> Iterator[tuple[Array, Array]]:
    """The outputs, and the columns of tables, that are in order along their last axis. Each comes with its noise."""
    for expected in expectation.outputs.values():
        value, noise = expected.value, expected.noise
        if noise is None or not value.ndim:
            continue
        columns = range(value.shape[-1]) if value.ndim > 1 and value.shape[-1] <= _MOST_COLUMNS else ()
        for scores, own in [(value, noise), *((value[..., n], noise[..., n]) for n in columns)]:
            with np.errstate(invalid="ignore"):
                steps = np.diff(scores)
            if steps.any() and not is_whole(scores) and ((steps <= 0).all() or (steps >= 0).all()):
                yield scores, own


def _partners(members: dict[str, Expected], outputs: Arrays, row: tuple[int, ...], run: Array) -> Array:
    """For each of the source's entries in a run of equal scores, the target's that agrees with it, or -1."""
    partners, free = np.full(len(run), -1), np.ones(len(run), bool)
    for number, entry in enumerate(run):
        fitting = free.copy()
        for name, expected in members.items():
            noise = None if expected.noise is None else expected.noise[row][entry]
            one = replace(expected, value=expected.value[row][entry], noise=noise, judged=None)
            fitting &= one.deviation(outputs[name][row][run]).reshape(len(run), -1).max(axis=1, initial=0) <= THRESHOLD
        if fitting.any():
            chosen = number if fitting[number] else fitting.argmax()
            partners[number], free[chosen] = run[chosen], False
    return partners


def _each_element(entries: Array, like: Array) -> Array:
    return np.broadcast_to(entries.reshape(entries.shape + (1,) * (like.ndim - entries.ndim)), like.shape)
