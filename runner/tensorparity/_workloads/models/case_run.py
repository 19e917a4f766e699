"""One case on one target: calls both models, and turns what the judge finds into a verdict with its note."""

import math
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from tensorparity._causes.find_cause import Experiments
from tensorparity._causes.models import in_memory, overflow
from tensorparity._causes.models.at_step import StepExperiments
from tensorparity._causes.models.failure import ModelExperiments, NearMissExperiments
from tensorparity._causes.models.in_gradients import GradientExperiments
from tensorparity._causes.models.in_pieces import PieceExperiments
from tensorparity._causes.models.keeping import KeepingExperiments
from tensorparity._causes.search import naming
from tensorparity._causes.search.budget import Budget
from tensorparity._execution.workload import Announce
from tensorparity._judge import verdict
from tensorparity._judge.comparison import Comparison
from tensorparity._judge.models import precision
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._judge.outcome import Diagnosis, Outcome
from tensorparity._judge.verdict import Fault, Verdict, judge
from tensorparity._locate import backward_pass, first_piece, locating
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._locate.tracing import Located
from tensorparity._locate.wrong_step import Followed
from tensorparity._oracles.models import padding
from tensorparity._oracles.models.call import ModelCall
from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.models.binding import describe
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Failed
from tensorparity._subjects.process.remote.models.backward import UPSTREAM
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._workloads.models import checks, gradients, kernels, masking, sequences, shrinking, variations
from tensorparity._workloads.models.candidate import Candidate
from tensorparity._workloads.models.cases import FIRST, ModelCase
from tensorparity._workloads.models.tokens import Tokenised
from tensorparity._workloads.models.vocabulary import TokenTexts
from tensorparity_core import array_files
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.dtypes import WIDE, unit_roundoff
from tensorparity_core.text import one_line
from tensorparity_reports.results import failure_size
from tensorparity_reports.results.compared import Culprit, ModelOutcome
from tensorparity_reports.results.coverage import Coverage, Gap

_MOST_STORED = 2**18  # elements of a case's outputs that the run folder keeps
_ONLY_AT_OTHER_SIZES = "It is right at the first inputs' sizes. Look for a size or a row stride that suits only those."
_TRACED = "A tracer may have written a size into its graph."
_SKIP = "If the target is not made for such inputs, pass skip=[{name!r}]."
_NOT_SKIPPED = "The source takes {shapes}. " + _SKIP
_UNDECLARED = "It raises on {shapes}, which the source takes. If that is meant, declare its shapes with INPUT_SHAPES."


@dataclass(frozen=True, kw_only=True)
class RunSetting:
    """What all cases of a run share."""

    source: ModelOracle
    untried: dict[str, list[Gap]]  # by dtype, the variations that no target gets
    min_snr: float | None
    own_target: bool
    drawn: bool  # the user gave no inputs
    store: ArrayStore
    announce: Announce
    is_kernel: bool  # the caller gave tensors of their own
    trace: bool  # every target's first inputs are traced, whatever that costs
    vocabulary: TokenTexts
    tokenised: Tokenised | None = None  # by the source


class ModelCaseRun:
    def __init__(
        self, case: ModelCase, process: RunningSubject, device: str, candidate: Candidate, setting: RunSetting
    ) -> None:
        self._case, self._process, self._device = case, process, device
        self._candidate, self._setting, self._source = candidate, setting, setting.source
        self._state = candidate.states[device, case.dtype, case.mode]
        candidate.process = process

    def refusal(self) -> Verdict | None:
        reason = self._why_not()
        return verdict.unsupported(reason) if reason else None

    def outcome(self, diagnose: bool = True) -> Outcome:
        """Raises Died when the case kills the target."""
        outcome = self._outcome(diagnose)
        if outcome.status != "pass":
            self._state.failed.add(self._case.inputs)
        return outcome

    def _outcome(self, diagnose: bool) -> Outcome:
        self._candidate.lead = None if diagnose else self._candidate.lead
        case, source = self._case, self._source
        try:
            if source.death:
                raise source.death
            reference = source.reference(
                case.values, case.feeding, case.backward, kernels.edits(case.variation, source.loaded.side)
            )
        except Died as death:
            return self._source_died(death)
        except Failed as failure:
            return Outcome(verdict.not_run(f"the source raises {failure}", failure.log))
        if source.unsteady:
            return self._source_unsteady(source.unsteady)
        try:
            return self._judged(reference, self._target(), diagnose)
        except Failed as failure:
            if failure.unsupported and (plainer := sequences.without_later_chunks(case)):
                self._case = plainer
                return self.outcome(diagnose)
            return self._raised(failure)
        except Died as death:
            if self._process.alive and not isinstance(self._early, Died):
                return self._source_died(death)
            if not case.derived:
                self._state.broken = True
            raise

    def experiments(self, failed: Outcome, budget: Budget) -> Experiments | None:
        followed, self._candidate.followed = self._candidate.followed, Followed()
        lead, self._candidate.lead = self._candidate.lead, None
        if lead and failed.diagnosis.cause in overflow.CAUSES:
            can_keep = lead.both.target.side.can("keeping") and not self._case.derived
            return KeepingExperiments(lead.both, budget) if can_keep else None
        if lead is None or not lead.both.source_can_move:
            return None
        if lead.both.target.side.backward:
            return GradientExperiments(lead, self._state, budget)
        oracle = self._source.changed_to(lead.both.source.side)
        if followed.walker and followed.walk:
            at_outputs = NearMissExperiments(oracle, lead, self._state, budget)
            return StepExperiments(followed.walker, followed.walk, at_outputs, self._state, budget)
        return (PieceExperiments if lead.is_in_pieces else ModelExperiments)(oracle, lead, self._state, budget)

    @property
    def _early(self) -> Any:
        return self._candidate.early.get((self._device, self._case.id))

    def _why_not(self) -> str | None:
        case, candidate = self._case, self._candidate
        if not candidate.is_for(case):
            return f"it computes in {candidate.dtype}"
        if case.derived and self._state.broken:
            return "it gave no answer to the first inputs"
        if self._setting.own_target and case.dtype != self._source.dtype and not candidate.loaded.side.can("convert"):
            return f"this kind of model cannot be converted to {case.dtype}; export it so, and name that as a target"
        if case.variation in variations.OUT_OF_RANGE and self._state.narrow:
            return "it computes in fewer bits than it declares, so its range is unknown"
        if case.inputs == FIRST:
            return None
        if case.after in self._state.failed:
            return "its outputs do not pass on those inputs"
        if case.feeding and not candidate.loaded.side.can(sequences.ABILITY):
            return f"it has no cache that can be driven, and no {sequences.ABILITY}"
        return candidate.refusal(case.values, case.variation) or self._dropped_setting()

    def _dropped_setting(self) -> str | None:
        """A target that does not take a setting has declared it fixed."""
        if self._case.variation != variations.OTHER_SETTINGS:
            return None
        first, given = self._source.first_inputs, self._case.values
        dropped = self._candidate.loaded.side.binding(given).dropped
        return next((f"it takes no {name}" for name in dropped if given[name] is not first[name]), None)

    def _target(self) -> ModelCall:
        early = self._early
        if isinstance(early, Died):  # waiting for it again would show nothing new
            raise early
        self._candidate.early.pop((self._device, self._case.id), None)
        self._process.calls += 1
        return ModelCall(
            replace(self._candidate.side(self._case), process=self._candidate.running), self._case.values, early
        )

    def _source_died(self, death: Died) -> Outcome:
        message = f"the source {self._source.loaded.word} failed, not the target: {death}"
        return Outcome(verdict.died(death, message), self._case.values)

    def _source_unsteady(self, where: Culprit | bool) -> Outcome:
        message = checks.unsteady_message(f"the source {self._source.loaded.word}", where)
        culprit = msgspec.structs.replace(where, target=None) if isinstance(where, Culprit) else None
        faults = [Fault("unrepeatable", message)] if self._setting.own_target else []
        hole = Gap("check", "values", f"{message}, so it is no reference", True)
        found = replace(judge(Comparison(math.inf), Coverage([], 0, [hole]), faults), varies=True)
        return Outcome(found, diagnosis=Diagnosis(_why_unsteady(culprit) if faults else None, culprit=culprit))

    def _raised(self, failure: Failed) -> Outcome:
        """A target that took the first inputs must take all others that fit what it declares."""
        case = self._case
        if not case.derived:
            self._state.broken = True
        if failure.unsupported and (case.feeding or not case.derived):
            return Outcome(verdict.unsupported(one_line(str(failure), 200)))
        resized = case.inputs in variations.RESIZED
        clues = [_UNDECLARED.format(shapes=describe(case.values)), *self._tracer()] if resized else []
        if self._setting.is_kernel and case.variation != FIRST:
            clues = [_NOT_SKIPPED.format(shapes=describe(case.values), name=case.variation)]
        return Outcome(verdict.raised(str(failure), failure.log), case.values, diagnosis=Diagnosis(clues=clues))

    def _judged(self, reference: ModelCall, target: ModelCall, diagnose: bool) -> Outcome:
        case, source, candidate = self._case, self._source, self._candidate
        recorded = reference.side.description.recorded
        if case.backward:
            pairing = candidate.gradient_pairing(reference, target)
        else:
            pairing = candidate.pairing(reference.answer.outputs, target.answer.outputs, case.values, recorded)
        withheld = reference.side.description.withheld
        pairing.gaps = [_withheld(gap, withheld[gap.name]) if gap.name in withheld else gap for gap in pairing.gaps]
        if self._setting.is_kernel and not case.backward:  # a kernel's caller needs all of its results
            pairing.gaps = [_as_hole(gap) if gap.name in reference.answer.outputs else gap for gap in pairing.gaps]
        if case.backward and not pairing.names:  # each of the source's gradients is a hole
            return Outcome(judge(Comparison(math.inf), Coverage([], 0, pairing.gaps)))
        if not pairing.names:
            return Outcome(verdict.unsupported("it has no output in common with the source"))
        state = self._state if diagnose else replace(self._state, seen=case.inputs != FIRST)
        terms = checks.Terms(
            dtype=max(case.dtype, source.dtype, "float32", key=unit_roundoff),
            device=self._device,
            min_snr=self._setting.min_snr,
            own_target=self._setting.own_target,
            derived=case.derived and case.inputs != FIRST + gradients.SUFFIX,
            drawn=self._setting.drawn,
            oracle=source,
            announce=lambda what: self._setting.announce(f"{candidate.loaded.name}: {what}"),
        )
        hidden = padding.hidden(case.values) if case.variation in masking.UNUSUAL else None
        enlarged = case.variation in (variations.LARGER_VALUES, variations.FAR_NEGATIVE)
        silenced = case.variation == variations.SMALLER_VALUES
        both = ModelPair(reference, target, pairing, hidden, enlarged, silenced)
        both = both.paired_anew() if case.feeding else both
        checked = checks.check(both, state, terms)
        passed, measured = checked.verdict.status == "pass", checked.measured
        if passed and not (checked.verdict.coverage and checked.verdict.coverage.outputs):
            return Outcome(verdict.unsupported(measured.coverage.gaps[-1].reason))
        if case.inputs == FIRST:
            state.passed_first = passed
            if checked.narrowing or (passed and checked.verdict.message) or (state.unrounded and both.has_codes):
                self._state.narrow = True

        is_kernels_fault = diagnose and self._setting.is_kernel and checked.verdict.status == "mismatch"
        shown = in_memory.cause(both, measured) if is_kernels_fault and measured.failed else None
        found = self._located(both, checked, state) if diagnose and not shown else Located()
        if is_kernels_fault:
            found.notes += self._on_shapes(checked.followed.lead or Lead(both, measured, measured.dtype))
        if found is not (steps := checked.followed.located) and diagnose:
            found.notes += steps.notes
            found.details |= steps.details
        if diagnose and not found.details.keys() & {"steps", "untraced"}:
            found.details |= self._only_traced(both, measured)
        stored = measured.has_noise and variations.elements(both.values) <= _MOST_STORED
        return Outcome(
            verdict=self._in_full(both, checked, found),
            arguments=case.values,
            expectation=measured.expectation if stored else None,
            outputs=measured.outputs,
            evidence=checked.evidence,
            diagnosis=naming.of_entry(shown) if shown else self._diagnosis(checked, found),
            snr_db=checked.snr,
            note=msgspec.json.encode(self._figures(both, checked, found)),
        )

    def _on_shapes(self, lead: Lead) -> list[str]:
        """Notes for a kernel's first failure. Raises Died."""
        if self._state.is_shrunk or not lead.measured.failed:
            return []
        self._state.is_shrunk = True
        skip = [_SKIP.format(name=self._case.variation)] if self._case.inputs.startswith(kernels.SIZE) else []
        return [shrinking.smallest_failure(lead.both, lead.dtype), *skip]

    def _located(self, both: ModelPair, checked: checks.Checked, state: TargetState) -> Located:
        """The first wrong op of a failure, or the error by depth of a first pass. It leaves a lead for the cause."""
        measured, narrowing, status = checked.measured, checked.narrowing, checked.verdict.status
        if self._case.feeding and state.passed_first and not state.narrow:  # then its cache is what has fewer bits
            narrowing = None
        lead, explained = Lead(both, measured, measured.dtype), bool(narrowing and narrowing.explains)
        self._candidate.followed = checked.followed
        if checked.followed.faults:
            half = narrowing.format if narrowing and narrowing.format != precision.INTEGERS else None
            self._candidate.lead = checked.followed.lead and replace(checked.followed.lead, narrowed=half)
            state.searched["values"] = math.inf, checked.followed.located.culprit
            return checked.followed.located
        if checked.hidden.diagnosis.cause in overflow.CAUSES:
            self._candidate.lead = lead
            return Located()
        try:
            if checked.unsteady:
                where = checked.unsteady
                return locating.of_unsteadiness(lead, where) if isinstance(where, Culprit) else Located()
            if measured.failed and narrowing and narrowing.format == precision.INTEGERS:  # no op is to blame
                return locating.traced(lead, rank=True, wrong=[]) if self._case.inputs == FIRST else Located()
            if measured.failed:
                if narrowing and not explained:
                    lead = Lead(both, both.measure(narrowing.format), narrowing.format, narrowed=narrowing.format)
                found = locating.of_mismatch(lead, state, rank=explained)
                self._candidate.lead = lead if status == "mismatch" and measured.has_noise and not explained else None
                return found
            is_half = measured.dtype not in WIDE
            cheap = is_half or (self._source.is_small and both.source.side.can("convert"))
            if self._case.inputs == FIRST and cheap and measured.has_noise:
                return locating.traced(lead, rank=is_half)
        except (Failed, Died) as error:  # in another call than the verdict's, which stands
            return Located(notes=[f"The search for the first wrong op was cut short: {error}."])
        return Located()

    def _only_traced(self, both: ModelPair, measured: Measurement) -> dict[str, Any]:
        """The layers' errors on the first inputs, where no failure has called for them."""
        setting, inputs = self._setting, self._case.inputs
        if inputs == FIRST and not (both.source.side.can("tracing") and both.target.side.can("tracing")):
            return {"untraced": "One of the two models is a black box, which its loader cannot trace."}
        is_cheap = self._source.is_small and not setting.is_kernel
        try:
            if inputs == FIRST + gradients.SUFFIX and (setting.trace or is_cheap) and not measured.failed:
                return backward_pass.traced(both, measured.dtype).details
            if inputs == FIRST and setting.trace:
                setting.announce(f"{self._candidate.loaded.name}: both models are traced")
                found = locating.traced(Lead(both, measured, measured.dtype), rank=bool(measured.failed), wrong=[])
                return {name: value for name, value in found.details.items() if name != "shares"}
        except (Failed, Died) as error:  # in another call than the verdict's, which stands
            return {"untraced": f"Tracing it was cut short: {error}."}
        return {}

    def _in_full(self, both: ModelPair, checked: checks.Checked, found: Located) -> Verdict:
        """The verdict with a mismatch's size, and with all that is known of it in its message."""
        own, measured, narrowing = checked.verdict, checked.measured, checked.narrowing
        own = own if measured.has_noise or both.identical else replace(own, error_ratio=None)
        if own.status != "mismatch":
            return own
        narrowing = None if checked.hidden.faults else narrowing
        worst = locating.worst_output(measured) if own.message == measured.comparison.message else ""
        remarks = [narrowing and narrowing.remark, found.remark, self._dropped_mask(), worst]
        changed = both.target.answer.changed if own.symptom == "changed-input" else ()
        size = failure_size.of_mismatch(measured.expectation.outputs, measured.outputs, own.failed_outputs, changed)
        message = "; ".join(filter(None, [own.message, *remarks]))
        return replace(own, message=message, size=size, varies=bool(checked.unsteady))

    def _tracer(self) -> list[str]:
        """Only a stored graph has been through one."""
        return [] if self._candidate.loaded.side.can("function") else [_TRACED]

    def _dropped_mask(self) -> str:
        if self._candidate.description.recorded or padding.hidden(self._case.values) is None:
            return ""
        dropped = [name for name in self._candidate.loaded.side.binding(self._case.values).dropped if "mask" in name]
        return f"it takes no {dropped[0]}, so it cannot tell padding from content" if dropped else ""

    def _figures(self, both: ModelPair, checked: checks.Checked, found: Located) -> ModelOutcome:
        recorded = both.source.side.description.recorded
        notes = [*checked.notes, *found.notes]
        vocabulary, is_greedy = self._setting.vocabulary, self._case.inputs == sequences.GREEDY
        notes += sequences.greedy_note(both, vocabulary.namer(both)) if is_greedy else []
        if both.noise_from_target:
            notes.append("The noise was measured on the target, since nothing in the source can be moved.")
        unrelated = all((figures.cosine or 0.0) < 0.99 for figures in checked.figures)
        if (recorded or self._candidate.description.recorded) and unrelated and not found.details.get("steps", [])[1:]:
            notes.append("Nothing in the dump agrees. Check that it was made from the inputs.npz of this run.")
        unpaired = [name for name in both.source.answer.outputs if name not in both.values]
        are_own = not self._setting.drawn and (is_greedy or not self._case.derived)
        narrow = checked.narrowing.format if checked.narrowing else ""
        if self._case.feeding and "positions" not in found.details:
            in_noise = checked.measured.has_noise and not narrow
            found.details["positions"] = first_piece.by_position(both, checked.measured, in_noise)
        return ModelOutcome(
            backend=self._candidate.loaded.name,
            device=self._device,
            case=self._case.id,
            inputs=describe({name: own for name, own in self._case.values.items() if not name.startswith(UPSTREAM)}),
            computes_in=narrow,
            is_the_source=self._setting.own_target,
            outputs=[vocabulary.with_texts(figures, both, are_own) for figures in checked.figures],
            unchecked=[] if recorded or self._case.feeding or self._case.backward else unpaired,
            notes=notes,
            arrays=self._setting.store.put(array_files.dumps(found.arrays)) if found.arrays else None,
            **found.details,
        )

    def _diagnosis(self, checked: checks.Checked, found: Located) -> Diagnosis:
        """What the checks and the traces have shown, before any search for a cause."""
        if checked.verdict.status != "mismatch" or checked.hidden.faults:
            return checked.hidden.diagnosis
        if checked.followed.diagnosis:
            return checked.followed.diagnosis
        is_searched = self._state.has_bug or self._candidate.lead or any(gap.hole for gap in checked.followed.gaps)
        cause = checked.narrowing.cause if checked.narrowing and not is_searched else None
        if isinstance(checked.unsteady, Culprit):
            cause = _why_unsteady(checked.unsteady)
        resized = self._state.passed_first and self._case.inputs in variations.RESIZED and not self._setting.own_target
        clues = [_ONLY_AT_OTHER_SIZES, *self._tracer()] if resized and not cause else []
        parts = self._state.narrow_parts.get(checked.narrowing.format) if cause and checked.narrowing else None
        return Diagnosis(cause, parts, clues=clues, culprit=found.culprit)


def _withheld(gap: Gap, reason: str) -> Gap:
    return Gap(gap.part, gap.name, f"the source gives no {gap.name} to check it against, because {reason}", True)


def _as_hole(gap: Gap) -> Gap:
    return gap if gap.hole else Gap(gap.part, gap.name, f"the target leaves out the source's output {gap.name}", True)


def _why_unsteady(where: Culprit | None) -> str | None:
    is_dropout = where and "drop" in f"{where.op} {where.layer.rpartition('.')[2]}".lower()
    return "training-mode" if is_dropout else None
