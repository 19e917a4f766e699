"""Judges a batch as any case is judged, but diagnoses on one row, and keeps little of it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from tensorparity._causes.specs import causes, precision
from tensorparity._causes.specs.causes import AnsweredCall
from tensorparity._causes.specs.known_mistakes import KnownMistakes
from tensorparity._execution.spec_case_run import SpecCaseRun
from tensorparity._judge.comparison import Comparison, compare
from tensorparity._judge.outcome import LOWER_PRECISION, Diagnosis, Outcome
from tensorparity._judge.verdict import unsupported
from tensorparity._subjects.process.answer import Died
from tensorparity._workloads.checkpoint.batch import Batch, cut, logits_of
from tensorparity._workloads.checkpoint.tally import Note
from tensorparity_core.dtypes import narrower
from tensorparity_core.expected import THRESHOLD, Expectation
from tensorparity_reports.results.coverage import Gap
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs, named
from tensorparity_specs.internal.noise import SAMPLES
from tensorparity_specs.internal.suite import Given

_LAST = ("sequence", "pooled", "logits")
_MOST_SEARCHES = 2  # for a cause, on one backend in one dtype: each tries every known mistake on the whole model


def _surely_passing(samples: int) -> float:
    """The error ratio, in the noise of the first samples, up to which an answer would pass in the noise of them all.

    Further samples only add squares, so they cannot shrink the noise by more than the root of their share.
    """
    return THRESHOLD * math.sqrt(samples / SAMPLES)


@dataclass
class Searches:
    """What one backend's earlier batches have shown, by dtype."""

    found: dict[str, list[Diagnosis]] = field(default_factory=dict)  # what each search for a cause found
    illustrated: set[str] = field(default_factory=set)  # a failing tensor has been stored
    asked_again: set[str] = field(default_factory=set)  # an unexplained answer has been asked for twice
    latest: AnsweredCall | None = None  # the worst row of the latest batch, or its first


class BatchRun(SpecCaseRun):
    _instance: Batch
    _expectation: Expectation

    def __init__(self, *arguments: Any, searches: Searches) -> None:
        super().__init__(*arguments)
        self._searches = searches

    def outcome(self, arguments: Arguments | None = None, diagnose: bool = True) -> Outcome:
        batch = self._instance
        self._expectation = batch.expectation(self._device, batch.first_samples)
        answer = self._subject.call(batch.spec, batch.call)
        outputs = {name: array for name, array in answer.outputs.items() if name in self._expectation.outputs}
        needed = {"token": {"sequence"}, "none": {"sequence", "pooled"}}.get(batch.checkpoint.head)
        if answer.outcome == "returned" and needed and not needed & outputs.keys():
            return Outcome(unsupported("for a model without a sequence classifier, bert must return sequence"))
        comparison = self._compared(outputs) if outputs else None
        expected, answered = self._expectation.outputs, replace(answer, outputs=outputs or answer.outputs)
        found = self._judged(batch.values, self._expectation, answered, comparison)
        if not found.outputs:
            return found

        place = found.verdict.location
        row = place.index["batch"] if place else 0
        if diagnose:
            self._searches.latest = self._row_call(row, outputs)
        if place:
            if diagnose and found.verdict.symptom in ("values", "non-finite") and self._searches.latest:
                found = replace(found, diagnosis=self._why(self._searches.latest))
            index = {"row": batch.first_row + row, **{axis: n for axis, n in place.index.items() if axis != "batch"}}
            message = found.verdict.message.replace(f"batch {row}", f"row {index['row']}")
            location = msgspec.structs.replace(place, index=index)
            found = replace(found, verdict=replace(found.verdict, message=message, location=location))
            if diagnose and batch.dtype not in self._searches.asked_again:
                self._searches.asked_again.add(batch.dtype)
                found = self._asked_again(found, batch.call)
        fitting = {name: array for name, array in outputs.items() if array.shape == expected[name].value.shape}
        expectation, kept = self._kept(fitting, place.output if place else None)
        # Only their names go on, for the warning that they are not judged.
        kept |= dict.fromkeys(answer.outputs.keys() - named(batch.spec.outputs(**batch.call)).keys(), np.zeros(0))
        ratios = comparison.ratios if comparison else {}
        errors = {
            name: ratios[name] if name in ratios else expected[name].error_ratio(fitting[name])
            for name in expected
            if name in fitting
        }
        note = Note(errors, logits_of(fitting, batch.checkpoint, batch.dtype), batch.logits)
        found = replace(found, expectation=expectation, outputs=kept, note=note.dumps())
        return self._below_the_noise(found) if diagnose else found

    def _compared(self, outputs: Outputs) -> Comparison:
        """Turns to the noise of all samples, unless the answer is sure to pass."""
        batch, comparison = self._instance, compare(self._expectation, outputs)
        if batch.first_samples == SAMPLES or comparison.ratio <= _surely_passing(batch.first_samples):
            return comparison
        self._expectation = batch.expectation(self._device, SAMPLES)
        return compare(self._expectation, outputs)

    def _may_hide_a_mistake(self) -> bool:
        return self._instance.first_row == 0 and super()._may_hide_a_mistake()

    def _failing_call(self, found: Outcome) -> AnsweredCall | None:
        return self._searches.latest

    def _small_call(self, found: Outcome) -> AnsweredCall | None:
        return self._searches.latest

    def _row_call(self, row: int, outputs: Outputs) -> AnsweredCall | None:
        batch = self._instance
        if any(array.shape != self._expectation.outputs[name].value.shape for name, array in outputs.items()):
            return None
        arguments, part = batch.row(row), slice(row, row + 1)
        expectation = Expectation({name: cut(expected, part) for name, expected in self._expectation.outputs.items()})
        own = {name: array[part] for name, array in outputs.items()}
        return AnsweredCall(batch.spec, self._oracle, batch.dtype, arguments, expectation, own)

    def _drowned(self, expectation: Expectation, outputs: Outputs) -> list[Gap]:
        """Only the last outputs count. The embedding is above its noise in any dtype, even where the layers are not."""
        return super()._drowned(expectation, {name: outputs[name] for name in _LAST if name in outputs})

    def _why(self, answered: AnsweredCall) -> Diagnosis:
        batch = self._instance
        searches = self._searches.found.setdefault(batch.dtype, [])
        for found in searches:
            if (found.cause or found.suspects) and self._holds(found, answered):
                return found
        if len(searches) >= _MOST_SEARCHES:
            return Diagnosis()
        searches.append(Diagnosis())
        try:
            alone = Given(batch.spec, batch.case, batch.dtype, values=answered.arguments)
            searches[-1] = KnownMistakes(alone, self._asker).diagnose(answered)
        except Died:  # on other inputs than these, so the mismatch stands
            return Diagnosis()
        return searches[-1]

    def _holds(self, found: Diagnosis, answered: AnsweredCall) -> bool:
        """Whether what explained an earlier batch gives this row too."""
        if found.cause == LOWER_PRECISION:
            return any(precision.residual(dtype, answered) is not None for dtype in narrower(answered.dtype))
        names = found.suspects or [str(found.cause)]
        return all(causes.fits(mistake, answered) for mistake in answered.spec.mistakes if mistake.name in names)

    def _kept(self, outputs: Outputs, failed: str | None) -> tuple[Expectation, Outputs]:
        """For the run folder: the small outputs, by which backends are compared, and the first tensor to fail."""
        expected = self._expectation.outputs
        names = [name for name in expected if name in ("pooled", "logits")]
        if failed in outputs and self._instance.dtype not in self._searches.illustrated:
            self._searches.illustrated.add(self._instance.dtype)
            names.insert(0, str(failed))
        kept = {name: expected[name] for name in names}
        actual = {name: outputs[name] for name in names if name in outputs}
        if "pooled" not in expected:
            kept["sequence[:, :1]"] = cut(expected["sequence"], np.s_[:, :1])
            actual |= {"sequence[:, :1]": outputs["sequence"][:, :1]} if "sequence" in outputs else {}
        return Expectation(kept), actual
