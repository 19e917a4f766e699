"""Recognises computing in a lower precision, whose output nobody can predict.

The error's size proves nothing, as any small bug is within some dtype's noise. But rounding is erratic: after a tiny
change to the inputs the error is a different one, whereas a wrong formula's stays the same.
"""

from dataclasses import replace

import numpy as np

from tensorparity._causes.specs.causes import MATCH, AnsweredCall
from tensorparity._judge.comparison import conclusive, distance
from tensorparity._subjects.process.answer import Subject
from tensorparity_core.array_files import Array, dumps
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.expected import Expectation, widen
from tensorparity_specs import Draw
from tensorparity_specs.internal import generator
from tensorparity_specs.internal.evaluation import map_floats

_FAINTEST = 0.02  # of the narrower dtype's noise: about what rounding one operation of many to it leaves
_FEWEST = 8  # elements that must carry the error, for a correlation to mean anything


def residual(dtype: str, answered: AnsweredCall) -> Array | None:
    """The signed errors in a narrower dtype's noise, if they are about that size."""
    gain = unit_roundoff(dtype) / unit_roundoff(answered.dtype)  # noise is linear in the roundoff
    outputs = answered.expectation.outputs.items()
    coarse = Expectation({name: replace(e, noise=e.noise * gain) for name, e in outputs if e.noise is not None})
    if not (_FAINTEST <= distance(coarse, answered.outputs) <= MATCH and conclusive(coarse, answered.outputs)):
        return None
    errors = [
        np.copysign(expected.deviation(answered.outputs[name]), widen(answered.outputs[name]) - expected.value).ravel()
        for name, expected in coarse.outputs.items()
        if name in answered.outputs
    ]
    return np.concatenate(errors)


def erratic(dtype: str, answered: AnsweredCall, subject: Subject) -> bool:
    first = residual(dtype, answered)
    if first is None or np.sum(first**2) ** 2 < _FEWEST * np.sum(first**4):
        return False
    spec, cotangents, draw = answered.spec, answered.expectation.cotangents, Draw(generator("nudge"), answered.dtype)
    step = 4 * unit_roundoff(dtype)
    nudged = map_floats(
        lambda a: draw.cast(widen(a) * (1 + draw.rng.uniform(-step, step, a.shape))), answered.arguments
    )
    answer, again = (subject.call(spec, nudged, cotangents).outputs for _ in range(2))
    if answer.keys() != answered.outputs.keys() or dumps(answer) != dumps(again):
        return False  # an answer that changes by itself is erratic for another reason
    values = answered.oracle.values(nudged, cotangents)
    moved = Expectation({name: replace(e, value=values[name]) for name, e in answered.expectation.outputs.items()})
    second = residual(dtype, replace(answered, expectation=moved, outputs=answer))
    return second is not None and bool(abs(first @ second) < 0.5 * np.linalg.norm(first) * np.linalg.norm(second))
