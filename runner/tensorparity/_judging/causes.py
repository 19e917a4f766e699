"""Whether a known mistake reproduces an answer."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from tensorparity._judging.comparison import THRESHOLD, conclusive, distance
from tensorparity._judging.expectations import computation, expect_variant
from tensorparity_reports._expected import Expectation, widen
from tensorparity_specs import Arithmetic, Mistake, Spec
from tensorparity_specs._arithmetic import Rounded
from tensorparity_specs._dtypes import narrower
from tensorparity_specs._evaluation import Outputs
from tensorparity_specs._spec import Arguments

MATCH = THRESHOLD / 4  # an answer must be this close to a variant, well inside what makes it a mismatch
LOWER_PRECISION = "lower-precision"


@dataclass(frozen=True)
class Trial:
    """A call, what it should have given, and what it gave."""

    spec: Spec
    dtype: str
    arguments: Arguments
    expectation: Expectation
    outputs: Outputs


@cache
def lower_precision(spec: Spec, dtype: str = "float16") -> Mistake:
    """The mistake that every spec with floats has: the reference, really rounded to a narrower dtype."""
    narrow = Rounded(dtype)

    def rounded(value: object) -> object:
        if isinstance(value, dict):
            return {name: rounded(item) for name, item in value.items()}
        return narrow(value) if getattr(value, "dtype", None) == np.float64 else value

    return Mistake(
        LOWER_PRECISION,
        "Part of the computation runs in a lower precision than the case's dtype.",
        "Look for a cast, a default dtype, autocast or TF32 between the inputs and the result.",
        lambda fp, **arguments: spec.reference(narrow, **{name: rounded(value) for name, value in arguments.items()}),
    )


def catalogue(spec: Spec) -> list[Mistake]:
    floating = any("float32" in case.dtypes for case in spec.cases)
    return [*spec.mistakes, *([lower_precision(spec)] if floating else [])]


def predictable(spec: Spec, dtype: str) -> list[Mistake]:
    """The mistakes whose outputs can be predicted. Rounding is one only where nothing is computed."""
    return [*spec.mistakes, *(lower_precision(spec, other) for other in narrower(dtype) if spec.exact)]


def shows(mistake: Mistake, trial: Trial) -> bool:
    """Whether the mistake would fail this call clearly, in the outputs that the backend returns."""
    values = _values(mistake, trial)
    return values is not None and _gap(trial, _defined(mistake, _right(trial), values), values) > 2 * THRESHOLD


def plausible(mistakes: Iterable[Mistake], trial: Trial) -> list[Mistake]:
    """Those that the answer does not rule out, be it right or wrong. Cheap, as no noise is measured."""
    limit = max(THRESHOLD, _gap(trial, trial.outputs, _right(trial)) / 2)

    def near(mistake: Mistake) -> bool:
        if (values := _values(mistake, trial)) is None:
            return False
        gap = _gap(trial, _defined(mistake, trial.outputs, values), values)
        return gap <= limit and gap < math.inf

    return [mistake for mistake in mistakes if near(mistake)]


def reproducing(mistakes: Iterable[Mistake], trial: Trial) -> list[Mistake]:
    """Those that give this answer within their own noise, and do not give the right one."""

    def matches(mistake: Mistake) -> bool:
        cotangents, name = trial.expectation.cotangents, f"{mistake.name}: {mistake.summary}"
        variant = expect_variant(name, mistake.reference, trial.spec, trial.arguments, trial.dtype, cotangents)
        values = {name: expected.value for name, expected in variant.outputs.items()}
        right, actual = (_defined(mistake, outputs, values) for outputs in (_right(trial), trial.outputs))
        # A variant that is merely noisier than the reference would match any small error.
        return distance(variant, actual) <= MATCH < distance(variant, right) and conclusive(variant, actual)

    return [mistake for mistake in plausible(mistakes, trial) if matches(mistake)]


def fits(mistake: Mistake, trial: Trial) -> bool:
    """Whether the answer is the mistake's, within the reference's noise or else the mistake's own."""
    if (values := _values(mistake, trial)) is None:
        return False
    close = _gap(trial, _defined(mistake, trial.outputs, values), values) <= THRESHOLD
    return close or bool(reproducing([mistake], trial))


def _values(mistake: Mistake, trial: Trial) -> Outputs | None:
    try:
        return computation(mistake.reference, trial.spec, trial.arguments, trial.expectation.cotangents)(Arithmetic())
    except (ValueError, IndexError):  # on these shapes, a backend with this mistake would have raised
        return None


def _defined(mistake: Mistake, outputs: Outputs, values: Outputs) -> Outputs:
    """The outputs, agreeing with the mistake's values wherever those leave the answer open."""
    if not mistake.nan_is_open:
        return outputs
    return {
        name: np.where(np.isnan(values[name]), np.nan, widen(a))
        if name in values and a.shape == values[name].shape
        else a
        for name, a in outputs.items()
    }


def _right(trial: Trial) -> Outputs:
    return {name: expected.value for name, expected in trial.expectation.outputs.items() if name in trial.outputs}


def _gap(trial: Trial, outputs: Outputs, values: Outputs) -> float:
    """How far some outputs are from some values, in the reference's noise."""
    gaps = [0.0]
    for name, expected in trial.expectation.outputs.items():
        if (actual := outputs.get(name)) is None:
            continue
        if actual.shape != values[name].shape:
            return math.inf
        if actual.shape == expected.value.shape:
            gaps.append(expected.error_ratio(actual, values[name]))
    return max(gaps)
