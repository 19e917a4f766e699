"""One target against the source on one set of inputs: the verdict on their outputs."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tensorparity._backends.process.model import Arrays
from tensorparity._judging.comparison import conclusive
from tensorparity._judging.models import excuses, noise
from tensorparity._judging.models.outputs import Pairing
from tensorparity._judging.models.reference import Reference
from tensorparity._judging.models.side import Jitter
from tensorparity_core.dtypes import WIDE
from tensorparity_core.expected import THRESHOLD, Expectation, Expected
from tensorparity_core.text import count, ratio_text, value_text
from tensorparity_reports.results import failure_size
from tensorparity_reports.results.model import Location, Status

_BOUNDLESS = 1e300
_WORTH_A_CLOSER_LOOK = 4096  # times the noise: an angle of that many radians loses as much to rounding


@dataclass
class Judgement:
    status: Status
    expectation: Expectation
    ratios: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # fields of the Result
    notes: list[str] = field(default_factory=list)

    @property
    def measured(self) -> bool:
        """Whether the expectation holds a real noise."""
        return any(
            e.noise is not None and e.noise.max(initial=0) < _BOUNDLESS for e in self.expectation.outputs.values()
        )

    @property
    def ratio(self) -> float:
        return max(self.ratios.values(), default=0.0)

    @property
    def failed(self) -> list[str]:
        return [name for name, ratio in self.ratios.items() if ratio > THRESHOLD]


class Trial:
    def __init__(self, source: Reference, target: Reference, pairing: Pairing) -> None:
        self.source, self.target, self.pairing = source, target, pairing
        self.outputs = self.renamed(target.answer.outputs)
        self.values = {name: value for name, value in source.answer.outputs.items() if name in pairing.names}
        self.noise_from_target = False

    def renamed(self, outputs: Arrays) -> Arrays:
        return self.pairing.apply(outputs, self.source.answer.outputs)

    @cached_property
    def identical(self) -> bool:
        pairs = [(value, self.outputs.get(name)) for name, value in self.values.items()]
        return all(b is not None and np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs)

    def unjudged(self, status: Status, message: str) -> Judgement:
        exact = Expectation({name: noise.expected(value, None) for name, value in self.values.items()})
        return Judgement(status, exact, details={"message": message} if message else {})

    def judge(self, dtype: str) -> Judgement:
        """By the noise of this dtype."""
        if not any((np.isfinite(value) & (value != 0)).any() for value in self.values.values()) and self.identical:
            return self.unjudged("inconclusive", "the source gives only zeros or NaN, so agreeing shows nothing")
        if self.identical:
            judgement = self.unjudged("pass", "")
            judgement.ratios = dict.fromkeys(self.values, 0.0)
            return judgement
        expectation = self._expectation(dtype)
        if expectation is None:
            return self._without_noise()
        judgement = self._against(expectation)
        if judgement.failed:
            judgement = self._excused(judgement, dtype)
        if judgement.failed:
            return self._mismatch(judgement)
        if not conclusive(judgement.expectation, self.outputs):
            judgement.status = "inconclusive"
            judgement.details["message"] = f"zeros would pass too: rounding in {dtype} drowns the source's outputs"
        return judgement

    def _expectation(self, dtype: str) -> Expectation | None:
        found = self.source.expectation(dtype)
        if found is None and not self.target.side.description.recorded:
            found = noise.measure(self._jittered_target, self.outputs, self.values, dtype)
            self.noise_from_target = found is not None
        return found and self._of_paired(found)

    def _of_paired(self, expectation: Expectation) -> Expectation:
        return Expectation({name: expectation.outputs[name] for name in self.values})

    def _jittered_target(self, jitter: Jitter) -> Arrays:
        return self.renamed(self.target.jittered(jitter))

    def _against(self, expectation: Expectation) -> Judgement:
        ratios = {name: ratio(expected, self.outputs.get(name)) for name, expected in expectation.outputs.items()}
        return Judgement("pass", expectation, ratios)

    def _without_noise(self) -> Judgement:
        """Only a wrong shape, a NaN or a wrong integer can be told then."""
        boundless = {n: np.full(v.shape, _BOUNDLESS) if v.dtype.kind == "f" else None for n, v in self.values.items()}
        judgement = self._against(Expectation({n: noise.expected(v, boundless[n]) for n, v in self.values.items()}))
        if judgement.failed:
            return self._mismatch(judgement)
        return self.unjudged(
            "inconclusive",
            "neither model has weights or floating inputs that can be moved, so the rounding noise is unknown. "
            "Give one of them as a framework's own model, or set a floor with --min-snr DB",
        )

    def _excused(self, judgement: Judgement, dtype: str) -> Judgement:
        source, notes = self.source, []
        expectation = judgement.expectation
        if any(name not in self.outputs or self.outputs[name].shape != v.shape for name, v in self.values.items()):
            return judgement
        if not source.side.description.recorded:
            expectation = excuses.without_padding(
                expectation, self.outputs, source.inputs, lambda inputs: source.side.call(inputs).outputs
            )
        for name, expected in expectation.outputs.items():
            if expected.padding is not None:
                gap = np.abs(self.outputs[name].astype(np.float64) - expected.value)[expected.padding].max()
                notes.append(f"{name} differs by up to {gap:.3g} at positions that the mask hides. They do not count.")
        judgement = self._against(expectation)
        close = THRESHOLD < judgement.ratio < _WORTH_A_CLOSER_LOOK and dtype in WIDE and not notes
        if close and (closer := source.expectation(dtype, closely=True)):
            again = self._against(self._of_paired(closer))
            judgement = again if again.ratio <= THRESHOLD / 2 else judgement  # since that noise is up to twice as large
        if judgement.failed and not self.noise_from_target:
            expectation, ties = excuses.without_ties(expectation, self.outputs, source.jittered, dtype)
            judgement = self._against(expectation)
            if ties:
                notes.append(f"{count(ties, 'difference')} came from near ties, which the source's own rounding flips.")
        judgement.notes = notes
        return judgement

    def _mismatch(self, judgement: Judgement) -> Judgement:
        expected, failed = judgement.expectation.outputs, judgement.failed
        name = max(failed, key=judgement.ratios.__getitem__)
        judgement.status = "mismatch"
        judgement.details |= _described(name, expected[name], self.outputs.get(name), judgement.ratios[name])
        judgement.details["failed_outputs"] = failed
        judgement.details["size"] = failure_size.of_mismatch(expected, self.outputs, failed, ())
        return judgement


def ratio(expected: Expected, actual: Any) -> float:
    return math.inf if actual is None or actual.shape != expected.value.shape else expected.error_ratio(actual)


def _described(name: str, expected: Expected, actual: Any, ratio: float) -> dict[str, Any]:
    if actual is None:
        return {"symptom": "structure", "message": f"{name} is missing"}
    if actual.shape != expected.value.shape:
        shapes = f"{list(actual.shape)}, and the source's has {list(expected.value.shape)}"
        return {"symptom": "shape", "message": f"{name} has the shape {shapes}"}
    deviation = expected.deviation(actual)
    index = tuple(map(int, np.unravel_index(deviation.argmax(), deviation.shape)))
    got, right = (value_text(array[index].item(), "float32") for array in (actual, expected.value))
    place = dict(zip(expected.axes, index, strict=True))
    location = Location(output=name, index=place, padding=False, actual=got, expected=right)
    element = f"{name}{list(index) if index else ''} is {got}, and the source's is {right}"
    if math.isfinite(ratio):
        message = f"{name} is off by {ratio_text(ratio)} times the rounding noise (the limit is {THRESHOLD:g})"
        return {"symptom": "values", "message": message, "location": location}
    return {"symptom": "values" if expected.noise is None else "non-finite", "message": element, "location": location}
