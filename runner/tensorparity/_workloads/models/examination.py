"""One case on one target: calls both models, and turns what the judge finds into a verdict with its note."""

import math
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from tensorparity._backends.process.answer import Died
from tensorparity._backends.process.backend import BackendProcess
from tensorparity._backends.process.model import Failed
from tensorparity._judging.models import inquiry
from tensorparity._judging.models.experiments import inquest
from tensorparity._judging.models.inquiry import Finding, History, Inquiry, Terms
from tensorparity._judging.models.reference import Reference
from tensorparity._judging.models.trial import Trial
from tensorparity._judging.search.budget import Budget
from tensorparity._judging.verdict import Verdict
from tensorparity._workloads.models import variations
from tensorparity._workloads.models.candidate import Candidate
from tensorparity._workloads.models.cases import ModelCase
from tensorparity._workloads.models.source import Source
from tensorparity_core import array_files
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.dtypes import WIDE, unit_roundoff
from tensorparity_core.text import one_line
from tensorparity_reports.results import failure_size
from tensorparity_reports.results.compared import Culprit, ModelOutcome

_MOST_STORED = 2**18  # elements of a case's outputs that the run folder keeps
_ONLY_AT_OTHER_SIZES = "It is right at the first inputs' sizes. Check whether a tracer wrote those into the graph."


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What all examinations of a run share."""

    source: Source
    first: str  # the name of the first inputs
    min_snr: float | None
    own_target: bool
    store: ArrayStore
    announce: Any


class ModelExamination:
    def __init__(
        self, case: ModelCase, process: BackendProcess, device: str, candidate: Candidate, setting: Setting
    ) -> None:
        self._case, self._process, self._device = case, process, device
        self._candidate, self._setting, self._source = candidate, setting, setting.source
        self._series = device, case.dtype, case.mode
        candidate.process = process

    def verdict(self, diagnose: bool = True) -> Verdict:
        """Raises Died when the case kills the target."""
        self._candidate.lead = None if diagnose else self._candidate.lead
        if reason := self._refusal():
            return Verdict("unsupported", {"message": reason})
        case, source = self._case, self._source
        try:
            if source.death:
                raise source.death
            reference = source.reference(case.inputs, case.values)
        except Died as death:
            return self._source_died(death)
        except Failed as failure:
            return Verdict("not_run", {"message": f"the source raises {failure}", "log": failure.log})
        if source.unsteady:
            return self._source_unsteady(source.unsteady)
        try:
            return self._judged(reference, self._target(), diagnose)
        except Failed as failure:
            return self._raised(failure)
        except Died as death:
            if self._process.alive and not isinstance(self._early, Died):
                return self._source_died(death)
            if not case.derived:
                self._candidate.broken.add(self._series)
            raise

    def closer(self, verdict: Verdict, budget: Budget) -> Verdict:
        """Seeks the cause of a new failure by experiment, and a known mistake below the noise of a pass."""
        lead, self._candidate.lead = self._candidate.lead, None
        if lead is None or not inquest.can_experiment(lead.trial):
            return verdict
        if verdict.status == "pass":
            found = {} if lead.judgement.failed else inquest.of_pass(lead, budget)
        else:
            history = self._candidate.histories[self._series]
            found = inquest.of_failure(lead, history, budget)
            if history.passed_first and self._case.inputs in variations.RESIZED:
                found["clues"] = [_ONLY_AT_OTHER_SIZES, *found["clues"]]
        status = "mismatch" if "cause" in found else verdict.status
        return replace(verdict, status=status, details=verdict.details | found)

    @property
    def _early(self) -> Any:
        return self._candidate.early.get((self._device, self._case.id))

    def _refusal(self) -> str | None:
        case, candidate = self._case, self._candidate
        if not candidate.is_for(case):
            return f"it computes in {candidate.dtype}"
        if case.derived and self._series in candidate.broken:
            return "it gave no answer to the first inputs"
        if self._setting.own_target and case.dtype != self._source.dtype and not candidate.loaded.side.can("convert"):
            return f"this kind of model cannot be converted to {case.dtype}; export it so, and name that as a target"
        return None if case.inputs == self._setting.first else candidate.refusal(case.inputs, case.values)

    def _target(self) -> Reference:
        early = self._early
        if isinstance(early, Died):  # waiting for it again would show nothing new
            raise early
        self._candidate.early.pop((self._device, self._case.id), None)
        self._process.calls += 1
        return Reference(
            replace(self._candidate.side(self._case), process=self._candidate.running), self._case.values, early
        )

    def _source_died(self, death: Died) -> Verdict:
        message = f"the source {self._source.loaded.word} failed, not the target: {death}"
        return Verdict(death.status, {"message": message, "log": death.log}, self._case.values)

    def _source_unsteady(self, where: Culprit | bool) -> Verdict:
        message = inquiry.unsteady_message(f"the source {self._source.loaded.word}", where)
        culprit = msgspec.structs.replace(where, target=None) if isinstance(where, Culprit) else None
        details: dict[str, Any] = {"varies": True, "culprit": culprit}
        if self._setting.own_target:
            details |= {"symptom": "unrepeatable", "cause": inquiry.unsteady_cause(culprit)}
            return Verdict("mismatch", {**details, "message": message})
        return Verdict("inconclusive", {**details, "message": f"{message}, so it is no reference"})

    def _raised(self, failure: Failed) -> Verdict:
        """On inputs that we made up, raising is a failure only for a model which declares that it takes them."""
        shapes = [parameter.shape for parameter in self._candidate.description.inputs]
        if failure.unsupported or (self._case.derived and not any(shapes)):
            return Verdict("unsupported", {"message": one_line(str(failure), 200)})
        if not self._case.derived:
            self._candidate.broken.add(self._series)
        details = {"message": str(failure), "log": failure.log, "size": failure_size.of_exception(str(failure))}
        return Verdict("error", details, self._case.values)

    def _judged(self, reference: Reference, target: Reference, diagnose: bool) -> Verdict:
        case, source = self._case, self._source
        recorded = reference.side.description.recorded
        pairing = self._candidate.pairing(reference.answer.outputs, target.answer.outputs, case.values, recorded)
        if not pairing.names:
            return Verdict("unsupported", {"message": "it has no output in common with the source"})
        history = self._candidate.histories[self._series] if diagnose else History(seen=True)
        terms = Terms(
            dtype=max(case.dtype, source.dtype, "float32", key=unit_roundoff),
            device=self._device,
            min_snr=self._setting.min_snr,
            own_target=self._setting.own_target,
            plot_passes=not history.seen and (case.dtype not in WIDE or source.is_small()),
            namer=source.names,
            announce=lambda what: self._setting.announce(f"{self._candidate.loaded.name}: {what}"),
        )
        trial = Trial(reference, target, pairing)
        found = Inquiry(trial, history, terms).conduct(diagnose)
        judgement = found.judgement
        if judgement.status == "pass" and case.inputs == self._setting.first:
            history.passed_first = True
        self._candidate.lead = found.lead if diagnose else self._candidate.lead
        stored = sum(math.prod(value.shape) for value in trial.values.values()) <= _MOST_STORED
        expectation = judgement.expectation if stored and judgement.measured else None
        return Verdict(
            judgement.status, judgement.details, case.values, expectation, trial.outputs, found.evidence,
            msgspec.json.encode(self._outcome(trial, found)),
        )  # fmt: skip

    def _outcome(self, trial: Trial, found: Finding) -> ModelOutcome:
        recorded = trial.source.side.description.recorded
        notes = [*trial.pairing.notes, *found.judgement.notes]
        if trial.noise_from_target:
            notes.append("The noise was measured on the target, since nothing in the source can be moved.")
        unrelated = all((figures.cosine or 0.0) < 0.99 for figures in found.outcome["outputs"])
        if (recorded or self._candidate.description.recorded) and unrelated and not found.outcome.get("steps", [])[1:]:
            notes.append("Nothing in the dump agrees. Check that it was made from the inputs.npz of this run.")
        return ModelOutcome(
            backend=self._candidate.loaded.name,
            device=self._device,
            case=self._case.id,
            unchecked=[] if recorded else [name for name in trial.source.answer.outputs if name not in trial.values],
            notes=notes,
            arrays=self._setting.store.put(array_files.dumps(found.arrays)) if found.arrays else None,
            **found.outcome,
        )
