"""Recognises computing in a lower precision, whose output nobody can predict.

The error's size proves nothing, as any small bug is within some dtype's noise. But rounding is erratic: after a tiny
change to the inputs the error is a different one, whereas a wrong formula's stays the same.
"""

from dataclasses import replace

import numpy as np

from tensorparity._backends.process.answer import Subject
from tensorparity._judging.causes import MATCH, Trial
from tensorparity._judging.comparison import conclusive, distance
from tensorparity_core.array_files import Array, dumps
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.expected import Expectation, widen
from tensorparity_specs import Draw
from tensorparity_specs.internal import generator
from tensorparity_specs.internal.evaluation import map_floats

_FAINTEST = 0.02  # of the narrower dtype's noise: about what rounding one operation of many to it leaves
_FEWEST = 8  # elements that must carry the error, for a correlation to mean anything


def residual(dtype: str, trial: Trial) -> Array | None:
    """The signed errors in a narrower dtype's noise, if they are about that size."""
    gain = unit_roundoff(dtype) / unit_roundoff(trial.dtype)  # noise is linear in the roundoff
    outputs = trial.expectation.outputs.items()
    coarse = Expectation({name: replace(e, noise=e.noise * gain) for name, e in outputs if e.noise is not None})
    if not (_FAINTEST <= distance(coarse, trial.outputs) <= MATCH and conclusive(coarse, trial.outputs)):
        return None
    errors = [
        np.copysign(expected.deviation(trial.outputs[name]), widen(trial.outputs[name]) - expected.value).ravel()
        for name, expected in coarse.outputs.items()
        if name in trial.outputs
    ]
    return np.concatenate(errors)


def erratic(dtype: str, trial: Trial, subject: Subject) -> bool:
    first = residual(dtype, trial)
    if first is None or np.sum(first**2) ** 2 < _FEWEST * np.sum(first**4):
        return False
    spec, cotangents, draw = trial.spec, trial.expectation.cotangents, Draw(generator("nudge"), trial.dtype)
    step = 4 * unit_roundoff(dtype)
    nudged = map_floats(lambda a: draw.cast(widen(a) * (1 + draw.rng.uniform(-step, step, a.shape))), trial.arguments)
    answer, again = (subject.call(spec, nudged, cotangents).outputs for _ in range(2))
    if answer.keys() != trial.outputs.keys() or dumps(answer) != dumps(again):
        return False  # an answer that changes by itself is erratic for another reason
    values = trial.oracle.values(nudged, cotangents)
    moved = Expectation({name: replace(e, value=values[name]) for name, e in trial.expectation.outputs.items()})
    second = residual(dtype, replace(trial, expectation=moved, outputs=answer))
    return second is not None and bool(abs(first @ second) < 0.5 * np.linalg.norm(first) * np.linalg.norm(second))
