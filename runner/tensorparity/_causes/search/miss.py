"""How far an experiment's result is from the answer that is to be explained."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tensorparity_core.array_files import Array
from tensorparity_core.expected import THRESHOLD, Expected, summarised, widen
from tensorparity_core.suspects import Hypothesis

NEAR = THRESHOLD / 2  # a hypothesis reproduces an answer within this much noise
_BOUNDLESS = 1e15


@dataclass(frozen=True)
class Miss:
    ratio: float  # as an error ratio
    score: float  # for ranking: it falls as more elements come nearer, however far the worst one stays
    errors: Array | None = None  # signed and in noise, for fitting a constant


HOPELESS = Miss(math.inf, math.inf)
Measure = Callable[[Hypothesis], Miss]


def between(outputs: Iterable[tuple[Expected, Array | None, Array]]) -> Miss:
    """For each output: its noise, what the experiment gave, and the answer."""
    ratio, parts = 0.0, []
    for expected, values, answer in outputs:
        if values is None or values.shape != answer.shape:
            return HOPELESS
        if answer.shape != expected.value.shape:  # the mistake changes the shape, so there is no noise by element
            usual = None if expected.noise is None else np.full(answer.shape, np.median(expected.noise))
            expected = Expected(value=values, dtype=expected.dtype, axes=[], noise=usual)
        deviation = expected.deviation(answer, values)
        ratio = max(ratio, summarised(deviation))
        parts.append((np.minimum(deviation, _BOUNDLESS) * np.where(widen(values) < widen(answer), -1, 1)).ravel())
    errors = np.concatenate([np.zeros(0), *parts])
    return Miss(ratio, float(np.log1p(np.abs(errors)).sum() / max(errors.size, 1)), errors)
