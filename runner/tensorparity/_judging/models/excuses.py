"""Differences that are no failure: at positions that a mask hides, and where a near tie has flipped."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tensorparity._backends.process.model import Arrays, Failed
from tensorparity._judging.models.noise import Jittered
from tensorparity._judging.models.side import Jitter
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import WIDE
from tensorparity_core.expected import PEAK, THRESHOLD, Expectation, Expected

_DOUBLINGS = 3  # a port's rounding moves the deciding values by up to a few times the noise
_FEWEST_RUNS, _MOST_RUNS = 8, 32


def masks(inputs: Arrays) -> list[str]:
    """The inputs that may say which positions of each row are padding."""
    named = [name for name in inputs if "mask" in name.lower() or "padding" in name.lower()]
    return [name for name in named if inputs[name].ndim == 2 and np.isin(inputs[name], (0, 1)).all()]


def without_padding(
    expectation: Expectation, outputs: Arrays, inputs: Arrays, call: Callable[[Arrays], Arrays]
) -> Expectation:
    """Leaves out the positions that the source shows to be padding: what is put there reaches no other position."""
    judged = dict(expectation.outputs)
    for mask in masks(inputs):
        for hidden in (inputs[mask] == 0, inputs[mask] != 0) if 0 < inputs[mask].mean() < 1 else ():
            names = [name for name in outputs if _only_within(judged[name], outputs[name], hidden)]
            try:
                changed = call(_disturbed(inputs, hidden)) if names else {}
            except Failed:
                continue
            for name in names:
                blank = not judged[name].value[hidden].any()  # a source that skips padding leaves zeros there
                if name in changed and _only_within(judged[name], changed[name], hidden, or_nowhere=blank):
                    padding = _spread_over(hidden, judged[name].value)
                    judged[name] = replace(judged[name], padding=padding, judged=~padding)
    return Expectation(judged)


def _only_within(expected: Expected, actual: Array, hidden: Array, or_nowhere: bool = False) -> bool:
    """Whether it differs at the hidden positions, and nowhere else."""
    if actual.shape != expected.value.shape or actual.shape[:2] != hidden.shape:
        return False
    visible = replace(expected, judged=~_spread_over(hidden, actual))
    return visible.error_ratio(actual) <= THRESHOLD and (or_nowhere or expected.error_ratio(actual) > THRESHOLD)


def _spread_over(hidden: Array, like: Array) -> Array:
    return np.broadcast_to(hidden.reshape(hidden.shape + (1,) * (like.ndim - 2)), like.shape).copy()


def _disturbed(inputs: Arrays, hidden: Array) -> Arrays:
    """The hidden positions hold values from visible ones."""
    disturbed = dict(inputs)
    for name, array in inputs.items():
        if array.shape[:2] == hidden.shape and name not in masks(inputs):
            disturbed[name] = array.copy()
            disturbed[name][hidden] = np.resize(array[~hidden][::-1], array[hidden].shape)
    return disturbed


def without_ties(expectation: Expectation, outputs: Arrays, run: Jittered, dtype: str) -> tuple[Expectation, int]:
    """Leaves out each row in which a slightly jittered source jumps to the target's answer. Also counts them."""
    doublings = _DOUBLINGS if dtype in WIDE else 0
    judged = dict(expectation.outputs)
    shaped = [name for name in outputs if outputs[name].shape == judged[name].value.shape]
    waiting = {name: _far(judged[name], outputs[name], judged[name].value, 1) for name in shaped}
    excused = {name: np.zeros_like(rows) for name, rows in waiting.items()}
    jumps = False
    for seed in range(_MOST_RUNS):
        if not any(rows.any() for rows in waiting.values()) or (seed >= _FEWEST_RUNS and not jumps):
            break
        sample = run(Jitter(100 + seed, dtype, doublings))
        for name in (name for name in shaped if name in sample and sample[name].shape == outputs[name].shape):
            jumped = waiting[name] & _far(judged[name], sample[name], judged[name].value, 2**doublings)
            jumps |= bool(jumped.any())
            excused[name] |= jumped & _lands_on(judged[name], sample[name], outputs[name], 2**doublings)
            waiting[name] &= ~excused[name]
    if any(rows.any() for rows in waiting.values()):
        return expectation, 0
    for name, rows in excused.items():
        before = judged[name].judged
        kept = ~np.broadcast_to(rows, outputs[name].shape)
        judged[name] = replace(judged[name], judged=kept if before is None else kept & before)
    return Expectation(judged), sum(int(rows.sum()) for rows in excused.values())


def _distances(expected: Expected, first: Array, second: Array) -> Array:
    """By row, or by element where the values are exact."""
    deviation = expected.deviation(first, second)
    if expected.noise is None or not deviation.ndim:
        return deviation
    rms = np.sqrt(np.square(deviation).mean(axis=-1, keepdims=True))
    return np.asarray(np.maximum(rms, deviation.max(axis=-1, keepdims=True, initial=0.0) / PEAK))


def _far(expected: Expected, first: Array, second: Array, gain: int) -> Array:
    return np.asarray(_distances(expected, first, second) > THRESHOLD * gain)


def _lands_on(expected: Expected, sample: Array, actual: Array, gain: int) -> Array:
    """It must come far nearer to the target than the source was, or mere scatter would do."""
    distance = _distances(expected, sample, actual)
    return np.asarray(
        (distance <= THRESHOLD * gain / 4) & (distance * 8 < _distances(expected, actual, expected.value))
    )
