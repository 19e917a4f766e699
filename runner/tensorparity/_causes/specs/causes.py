"""Whether a known mistake reproduces an answer."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from tensorparity._judge.comparison import compare, conclusive, distance
from tensorparity._judge.outcome import LOWER_PRECISION, Outcome
from tensorparity._oracles import drawing
from tensorparity._oracles.spec import SpecOracle, identity
from tensorparity_core import array_files
from tensorparity_core.dtypes import narrower
from tensorparity_core.expected import THRESHOLD, Expectation, Expected, widen
from tensorparity_specs import Arithmetic, Mistake, Spec, known
from tensorparity_specs.internal import Arguments, Rounded
from tensorparity_specs.internal.evaluation import Outputs, resident
from tensorparity_specs.internal.suite import Instance

MATCH = THRESHOLD / 4  # an answer must be this close to a variant, well inside what makes it a mismatch
CUT_TO_LONGEST = "cut-to-longest-sequence"


@dataclass(frozen=True)
class AnsweredCall:
    """A call, what it should have given, and what it gave."""

    spec: Spec
    oracle: SpecOracle
    dtype: str
    arguments: Arguments
    expectation: Expectation
    outputs: Outputs

    @classmethod
    def of(cls, found: Outcome, instance: Instance, oracle: SpecOracle) -> "AnsweredCall":
        assert found.arguments is not None
        assert found.expectation is not None
        return cls(instance.spec, oracle, instance.dtype, found.arguments, found.expectation, found.outputs)

    @cached_property
    def right(self) -> Outputs:
        """The expected values of the outputs that it gave."""
        return {name: expected.value for name, expected in self.expectation.outputs.items() if name in self.outputs}

    def under(self, mistake: Mistake) -> Expectation:
        return self.oracle.expect_mistake(mistake, self.arguments, self.dtype, self.expectation.cotangents)

    @cached_property
    def key(self) -> str | None:
        if resident(self.arguments):
            return None
        arrays = array_files.digest(array_files.dumps(self.outputs, [*self.expectation.cotangents]))
        return f"gaps {self.dtype} {drawing.digest(self.arguments)} {arrays}"

    @cached_property
    def gaps(self) -> dict[str, Sequence[float]]:
        """Those that `_gaps` has measured, by mistake."""
        return dict(json.loads((self.key and self.oracle.recall(self.key)) or "{}"))


@cache
def lower_precision(spec: Spec, dtype: str = "float16") -> Mistake:
    """The mistake that every spec with floats has: the reference, really rounded to a narrower dtype."""
    narrow = Rounded(dtype)

    def rounded(value: object) -> object:
        if isinstance(value, dict):
            return {name: rounded(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(rounded, value))
        return narrow(value) if getattr(value, "dtype", None) == np.float64 else value

    def reference(fp: Arithmetic, **arguments: object) -> object:
        return spec.reference(narrow, **{name: rounded(value) for name, value in arguments.items()})

    reference.__name__ = dtype
    return known(LOWER_PRECISION, reference)


def listed_mistakes(spec: Spec) -> list[Mistake]:
    """Several forms of one mistake share its name."""
    floating = any("float32" in case.dtypes for case in spec.cases)
    return [*spec.mistakes, *([lower_precision(spec)] if floating else [])]


def predictable(spec: Spec, dtype: str) -> list[Mistake]:
    """The mistakes whose outputs can be predicted. Rounding is one only where nothing is computed."""
    return [*spec.mistakes, *(lower_precision(spec, other) for other in narrower(dtype) if spec.exact)]


def shows(mistake: Mistake, answered: AnsweredCall) -> bool:
    """Whether the mistake would fail this call clearly, in the outputs that the backend returns."""
    return _gaps([mistake], answered)[0].from_right > 2 * THRESHOLD


def subtle(mistakes: Sequence[Mistake], answered: AnsweredCall, least: float) -> list[Mistake]:
    """Those that change the right answer by more than `least` times the noise, but too little to fail it clearly."""
    gaps = zip(mistakes, _gaps(mistakes, replace(answered, outputs=answered.right)), strict=True)
    return [mistake for mistake, gap in gaps if least < gap.from_right <= 2 * THRESHOLD]


def plausible(mistakes: Sequence[Mistake], answered: AnsweredCall) -> list[Mistake]:
    """Those that the answer does not rule out, be it right or wrong. Cheap, as no noise is measured."""
    limit = max(THRESHOLD, _gap(answered, answered.outputs, answered.right) / 2)
    gaps = zip(mistakes, _gaps(mistakes, answered), strict=True)
    return [mistake for mistake, gap in gaps if gap.from_answer <= limit and gap.from_answer < math.inf]


def reproducing(mistakes: Sequence[Mistake], answered: AnsweredCall) -> list[Mistake]:
    """Those that give this answer within their own noise, and do not give the right one."""

    def matches(mistake: Mistake) -> bool:
        variant = answered.under(mistake)
        values = {name: expected.value for name, expected in variant.outputs.items()}
        right, actual = (_defined(mistake, outputs, values) for outputs in (answered.right, answered.outputs))
        # A variant that is merely noisier than the reference would match any small error.
        return distance(variant, actual) <= MATCH < distance(variant, right) and conclusive(variant, actual)

    return [mistake for mistake in plausible(mistakes, answered) if matches(mistake)]


def fits(mistake: Mistake, answered: AnsweredCall) -> bool:
    """Whether the answer is the mistake's, within the reference's noise or else the mistake's own."""
    return _gaps([mistake], answered)[0].from_answer <= THRESHOLD or bool(reproducing([mistake], answered))


def reproduced_by(mistakes: Sequence[Mistake], answered: AnsweredCall) -> list[str]:
    """The names of those under which this wrong answer would pass. That alone makes none of them its cause."""
    key = answered.key and f"{answered.key} reproduced by {[identity(mistake, answered.spec) for mistake in mistakes]}"
    if stored := key and answered.oracle.recall(key):
        return list(json.loads(stored))
    names = {mistake.name for mistake in plausible(mistakes, answered) if _passes_under(mistake, answered)}
    if _is_cut_to_longest(answered):
        names.add(CUT_TO_LONGEST)
    found = sorted(names or set(_pairs_behind_nan(mistakes, answered)))
    if key:
        answered.oracle.remember(key, json.dumps(found).encode())
    return found


def _passes_under(mistake: Mistake, answered: AnsweredCall) -> bool:
    variant = answered.under(mistake)
    values = {name: expected.value for name, expected in variant.outputs.items()}
    actual = _defined(mistake, answered.outputs, values)
    return distance(variant, actual) <= THRESHOLD and conclusive(variant, actual)


def _pairs_behind_nan(mistakes: Sequence[Mistake], answered: AnsweredCall) -> Iterator[str]:
    """Two defects in one call, as "first + second": the answer is NaN where the first is, and else the second's."""
    if not mistakes or compare(answered.expectation, answered.outputs).symptom != "non-finite":
        return
    actual = {name: widen(answered.outputs[name]) for name in answered.right}
    answers = {mistake: _values_in_shape(mistake, answered) for mistake in answered.spec.mistakes}
    for first, spoiled in answers.items():
        nan = {name: np.isnan(values) for name, values in spoiled.items()}
        if not any(map(np.any, nan.values())) or not all(np.isnan(actual[name][nan[name]]).all() for name in nan):
            continue
        for second in filter(answers.get, mistakes):
            rest = {name: np.where(nan[name], answers[second][name], actual[name]) for name in actual}
            same_nan = _gap(answered, rest, answers[second]) < math.inf  # far cheaper than measuring its noise
            if same_nan and _passes_under(second, replace(answered, outputs=rest)):
                yield f"{first.name} + {second.name}"


def _values_in_shape(mistake: Mistake, answered: AnsweredCall) -> Outputs:
    """The mistake's values for the outputs that the backend returns, or none if any has another shape."""
    try:
        values = answered.oracle.values(answered.arguments, answered.expectation.cotangents, mistake)
    except (ValueError, IndexError):
        return {}
    right = answered.right
    in_shape = all(values[name].shape == right[name].shape for name in right)
    return {name: values[name] for name in right} if in_shape else {}


def _is_cut_to_longest(answered: AnsweredCall) -> bool:
    """Whether the answer is right, but for lacking the time steps that are padding in every sequence.

    No spec can hold this mistake for a gradient, because autograd gives each the shape of its argument.
    """
    cut = {name: _without_padded_steps(expected) for name, expected in answered.expectation.outputs.items()}
    return distance(Expectation(cut), answered.outputs) <= THRESHOLD


def _without_padded_steps(expected: Expected) -> Expected:
    if expected.padding is None or "time" not in expected.axes:
        return expected
    axis = expected.axes.index("time")
    steps = np.unique(np.nonzero(~expected.padding)[axis])
    parts = {part: getattr(expected, part) for part in ("value", "noise", "judged", "padding")}
    return replace(expected, **{part: array.take(steps, axis) for part, array in parts.items() if array is not None})


class _Gap(NamedTuple):
    """How far a mistake's values are from two others, in the reference's noise."""

    from_answer: float
    from_right: float


def _gaps(mistakes: Sequence[Mistake], answered: AnsweredCall) -> list[_Gap]:
    """Cached, as known defects give the same answers on every run, and this is most of what their diagnosis costs."""
    names = [identity(mistake, answered.spec) for mistake in mistakes]
    if missing := {name: mistake for name, mistake in zip(names, mistakes, strict=True) if name not in answered.gaps}:
        answered.gaps.update({name: _measure(mistake, answered) for name, mistake in missing.items()})
        if answered.key:
            answered.oracle.remember(answered.key, json.dumps(answered.gaps).encode())
    return [_Gap(*answered.gaps[name]) for name in names]


def _measure(mistake: Mistake, answered: AnsweredCall) -> _Gap:
    try:
        values = answered.oracle.values(answered.arguments, answered.expectation.cotangents, mistake)
    except (ValueError, IndexError):  # on these shapes, a backend with this mistake would have raised
        return _Gap(math.inf, 0.0)
    return _Gap(
        *(_gap(answered, _defined(mistake, outputs, values), values) for outputs in (answered.outputs, answered.right))
    )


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


def _gap(answered: AnsweredCall, outputs: Outputs, values: Outputs) -> float:
    """How far some outputs are from some values, in the reference's noise."""
    gaps = [0.0]
    for name, expected in answered.expectation.outputs.items():
        if (actual := outputs.get(name)) is None:
            continue
        if actual.shape != values[name].shape:
            return math.inf
        if actual.shape == expected.value.shape:
            gaps.append(expected.error_ratio(actual, values[name]))
    return max(gaps)
