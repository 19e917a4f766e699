"""Names the known mistake that reproduces a wrong answer. A wrong cause is worse than none."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tensorparity._judging.comparison import THRESHOLD, conclusive, distance
from tensorparity._judging.expectations import computation, expect_mistake, expect_of
from tensorparity._process.answer import Subject
from tensorparity_reports._arrays import Array, dumps
from tensorparity_reports._expected import Expectation, widen
from tensorparity_specs import Arithmetic, Draw, Mistake, Spec
from tensorparity_specs._arithmetic import Rounded
from tensorparity_specs._draw import generator
from tensorparity_specs._dtypes import FLOATS, unit_roundoff
from tensorparity_specs._evaluation import Outputs, map_floats
from tensorparity_specs._spec import Arguments

MATCH = THRESHOLD / 4  # an answer must be this close to a variant, well inside what makes it a mismatch
_FAINTEST = 0.02  # of a narrower dtype's noise: about what rounding one operation of many to it leaves
LOWER_PRECISION = "lower-precision"


@dataclass(frozen=True)
class Trial:
    """A call, what it should have given, and what it gave."""

    spec: Spec
    dtype: str
    arguments: Arguments
    expectation: Expectation
    outputs: Outputs


def lower_precision(spec: Spec, dtype: str = "float16") -> Mistake:
    """The mistake that every spec with floats has: the reference, really rounded to a narrower dtype."""

    def reference(fp: Arithmetic, **arguments: object) -> object:
        narrow = Rounded(dtype)
        return spec.reference(narrow, **{name: _each_float(narrow, value) for name, value in arguments.items()})

    return Mistake(
        LOWER_PRECISION,
        "Part of the computation runs in a lower precision than the case's dtype.",
        "Look for a cast, a default dtype, autocast or TF32 between the inputs and the result.",
        reference,
    )


def _each_float(fp: Arithmetic, value: object) -> object:
    if isinstance(value, dict):
        return {name: _each_float(fp, item) for name, item in value.items()}
    return fp(value) if getattr(value, "dtype", None) == np.float64 else value


def catalogue(spec: Spec) -> list[Mistake]:
    floating = any("float32" in case.dtypes for case in spec.cases)
    return [*spec.mistakes, *([lower_precision(spec)] if floating else [])]


def candidates(trial: Trial) -> list[Mistake]:
    """The mistakes whose outputs can be predicted. Rounding can be where nothing is computed."""
    narrowed = [lower_precision(trial.spec, dtype) for dtype in _narrower(trial.dtype)] if trial.spec.exact else []
    return [*trial.spec.mistakes, *narrowed]


def reproducing(mistakes: Iterable[Mistake], trial: Trial) -> list[Mistake]:
    return [mistake for mistake in mistakes if _reproduces(mistake, trial)]


def _reproduces(mistake: Mistake, trial: Trial) -> bool:
    spec, cotangents = trial.spec, trial.expectation.cotangents
    try:
        values = computation(mistake.reference, spec, trial.arguments, cotangents)(Arithmetic())
    except (ValueError, IndexError):  # on these shapes, a backend with this mistake would have raised
        return False
    # Measuring a variant's own noise is the expensive part, and most variants are nowhere near.
    right = {name: expected.value for name, expected in trial.expectation.outputs.items()}
    gap = _gap(trial, values)
    if gap == math.inf or gap > _gap(trial, right) / 2:
        return False
    variant = expect_mistake(mistake, spec, trial.arguments, trial.dtype, cotangents)
    right = {name: value for name, value in right.items() if name in trial.outputs}
    # A variant that is merely noisier than the reference would match any small error.
    return distance(variant, trial.outputs) <= MATCH < distance(variant, right) and conclusive(variant, trial.outputs)


def _gap(trial: Trial, values: Outputs) -> float:
    """How far the answer is from some values, in the reference's noise."""
    gaps = [0.0]
    for name, expected in trial.expectation.outputs.items():
        if (actual := trial.outputs.get(name)) is None:
            continue
        if actual.shape != values[name].shape:
            return math.inf
        if actual.shape == expected.value.shape:
            gaps.append(expected.error_ratio(actual, values[name]))
    return max(gaps)


def rounds_coarsely(trial: Trial, subject: Subject) -> str | None:
    """The narrower dtype whose rounding accounts for the error, if one does.

    Its size proves nothing, as any small bug is within some dtype's noise. But rounding is erratic: after a tiny
    change to the inputs the error is a different one, whereas a wrong formula's stays the same.
    """
    spec, cotangents = trial.spec, trial.expectation.cotangents
    for dtype in [] if spec.exact else _narrower(trial.dtype):
        first = _residual(expect_of(spec.reference, spec, trial.arguments, dtype, cotangents), trial.outputs)
        if first is None:
            continue
        nudged = map_floats(
            partial(_nudge, Draw(generator("nudge"), trial.dtype), unit_roundoff(dtype)), trial.arguments
        )
        answer, again = (subject.call(spec, nudged, cotangents).outputs for _ in range(2))
        if answer.keys() != trial.outputs.keys() or dumps(answer) != dumps(again):
            return None  # an answer that changes by itself is erratic for another reason
        second = _residual(expect_of(spec.reference, spec, nudged, dtype, cotangents), answer)
        if second is not None and abs(first @ second) < 0.5 * np.linalg.norm(first) * np.linalg.norm(second):
            return dtype
    return None


def sized_like(dtype: str, trial: Trial) -> bool:
    coarse = expect_of(trial.spec.reference, trial.spec, trial.arguments, dtype, trial.expectation.cotangents)
    return _FAINTEST <= distance(coarse, trial.outputs) <= MATCH


def _residual(coarse: Expectation, outputs: Outputs) -> Array | None:
    """The signed errors in a narrower dtype's noise, if they are about that size and spread over enough elements."""
    if not (_FAINTEST <= distance(coarse, outputs) <= MATCH and conclusive(coarse, outputs)):
        return None
    parts = [
        (np.sign(np.nan_to_num(widen(outputs[name]) - expected.value)) * expected.deviation(outputs[name])).ravel()
        for name, expected in coarse.outputs.items()
        if name in outputs
    ]
    errors: Array = np.concatenate(parts)
    effective_count = np.sum(errors**2) ** 2 / np.sum(errors**4)
    return errors if effective_count >= 8 else None


def _nudge(draw: Draw, roundoff: float, array: Array) -> Array:
    return draw.cast(widen(array) * (1 + 4 * roundoff * draw.rng.uniform(-1, 1, array.shape)))


def _narrower(dtype: str) -> Iterator[str]:
    return (other for other in FLOATS if dtype in FLOATS and unit_roundoff(other) > 100 * unit_roundoff(dtype))
