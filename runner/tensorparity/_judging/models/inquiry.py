"""From a verdict on the outputs to a whole result: repeatability, lower precision, the culprit, and the figures."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from tensorparity._backends.process.answer import Answer, Died
from tensorparity._backends.process.model import Arrays, Failed
from tensorparity._judging.causes import LOWER_PRECISION
from tensorparity._judging.evidence import Evidence, weigh
from tensorparity._judging.models import figures, noise, precision
from tensorparity._judging.models.binding import first_row
from tensorparity._judging.models.diagnosis import Diagnosis, Tracing, place_of
from tensorparity._judging.models.reference import Reference
from tensorparity._judging.models.trial import Judgement, Trial, ratio
from tensorparity_core.dtypes import WIDE, narrower
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis
from tensorparity_reports.results.compared import Culprit, OutputFigures

_UNLIKE = 100  # a later failure that is so many times larger than all before it gets a search of its own
_WIDE_DB = 100.0  # no computation in half precision comes this near


@dataclass
class History:
    """What one target has shown on earlier inputs, in one dtype and mode."""

    seen: bool = False
    passed_first: bool = False
    unsteady: bool = False
    formats: set[str] | None = None  # the narrow ones that it computes in
    searched: dict[str, tuple[float, Culprit | None]] = field(default_factory=dict)  # by symptom, with its ratio
    hypothesis: Hypothesis = ()  # the cause of its failures so far
    clues: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Terms:
    dtype: str  # whose noise is allowed
    device: str
    min_snr: float | None
    own_target: bool  # the source is compared with itself
    plot_passes: bool  # tracing is cheap enough to do without a failure
    namer: figures.Namer
    announce: Callable[[str], None]


@dataclass
class Lead:
    """What the search for a cause starts from."""

    trial: Trial
    judgement: Judgement
    dtype: str
    narrowed: bool = False  # that dtype is narrower than the one that the target declares
    is_new: bool = False  # no earlier failure was like it
    tracing: Tracing | None = None


@dataclass
class Finding:
    judgement: Judgement
    evidence: Evidence = field(default_factory=Evidence)
    outcome: dict[str, Any] = field(default_factory=dict)  # fields of the ModelOutcome
    arrays: Arrays = field(default_factory=dict)
    lead: Lead | None = None


def unsteadiness(model: Reference, dtype: str) -> Culprit | bool:
    """Whether a second call gives another answer, and where that starts if it can be traced."""
    side = model.side
    if side.description.recorded or not noise.differ(model.answer.outputs, side.call(model.inputs).outputs, dtype):
        return False
    try:
        node = model.first_unsteady()
    except Failed:
        node = None
    return Culprit(layer=node.layer, op=node.op, target=place_of(node)) if node else True


def unsteady_message(who: str, where: Culprit | bool) -> str:
    place = f", starting at {where.text}" if isinstance(where, Culprit) else ""
    return f"{who} gives another answer on a second call{place}"


def unsteady_cause(where: Culprit | None) -> str | None:
    is_dropout = where and "drop" in f"{where.op} {where.layer.rpartition('.')[2]}".lower()
    return precision.TRAINING if is_dropout else None


class Inquiry:
    def __init__(self, trial: Trial, history: History, terms: Terms) -> None:
        self._trial, self._history, self._terms = trial, history, terms
        self._tracing: Tracing | None = None

    def conduct(self, diagnose: bool) -> Finding:
        trial, history, terms = self._trial, self._history, self._terms
        first, history.seen = not history.seen, True
        unsteady = unsteadiness(trial.target, terms.dtype) if first or history.unsteady else False
        history.unsteady = bool(unsteady)
        answer = Answer("returned", devices=[trial.target.answer.device] if trial.target.answer.device else [])
        found = Finding(trial.judge(terms.dtype), weigh(answer, terms.device, ()))
        judgement = found.judgement
        found.outcome["outputs"] = self._figures(judgement)
        floating = [figure for figure in found.outcome["outputs"] if trial.values[figure.name].dtype.kind == "f"]
        measured = [figure.snr_db for figure in floating or found.outcome["outputs"]]
        snr = None if None in measured else min(measured, default=None)
        judgement.details |= {"snr_db": snr, "culprit": None}
        if judgement.ratios and math.isfinite(judgement.ratio):
            judgement.details["error_ratio"] = judgement.ratio
        try:
            if unsteady:
                self._unsteady(found, unsteady)
            elif judgement.status == "mismatch" and diagnose:
                self._explain(found)
            elif judgement.status == "pass" and first and terms.plot_passes and not trial.identical:
                self._add(found, self._trace(terms.dtype, judgement, rank=terms.dtype not in WIDE))
        except (Failed, Died) as error:  # in another call than the verdict's, which stands
            judgement.notes.append(f"The search for the first wrong op was cut short: {error}.")
        if not unsteady:
            self._apply_floor(judgement, snr)
        if judgement.status == "pass":
            self._doubt(found, snr)
        if judgement.status == "pass" and first and terms.dtype not in WIDE and judgement.measured:
            found.lead = (
                None if terms.own_target or "cause" in judgement.details else Lead(trial, judgement, terms.dtype)
            )
        return found

    def _figures(self, judgement: Judgement) -> list[OutputFigures]:
        trial, found = self._trial, []
        for name, actual in trial.outputs.items():
            expected = judgement.expectation.outputs[name]
            measured = figures.measure(name, trial.pairing.names[name], expected, actual, self._terms.namer)
            found.append(replace(measured, error_ratio=figures.finite(judgement.ratios.get(name, math.inf))))
        return found

    def _unsteady(self, found: Finding, where: Culprit | bool) -> None:
        judgement, source = found.judgement, self._trial.source
        judgement.status = "mismatch"
        judgement.details |= {"symptom": "unrepeatable", "varies": True, "message": unsteady_message("it", where)}
        if not isinstance(where, Culprit):
            return
        judgement.details["culprit"] = where
        judgement.details["cause"] = unsteady_cause(where)
        if source.trace and all(node.layer != where.layer for node in source.trace.nodes) and judgement.failed:
            self._add(found, self._trace(self._terms.dtype, judgement, rank=False))  # for the source's name of it
            judgement.details["culprit"] = replace(judgement.details["culprit"] or where, target=where.target)

    def _explain(self, found: Finding) -> None:
        judgement, dtype = found.judgement, self._terms.dtype
        formats, searched = self._formats(), judgement
        half = next((name for name in narrower(dtype) if name in formats), None)
        if precision.INTEGERS in formats and judgement.details["symptom"] == "values":
            judgement.details["cause"] = precision.QUANTISED
        elif half:
            coarse = self._trial.judge(half)
            if coarse.status == "pass":
                judgement.details["cause"] = LOWER_PRECISION
                judgement.details["message"] += f"; it computes in {half}, and --dtype {half} judges it so"
            elif coarse.status == "mismatch":
                judgement.details["message"] += f"; it computes in {half}, but rounding to that does not explain it"
                searched, dtype = coarse, half

        lead = Lead(self._trial, searched, dtype, narrowed=dtype != self._terms.dtype)
        found.lead = None if "cause" in judgement.details or not searched.measured else lead
        symptom = judgement.details["symptom"]
        earlier, culprit = self._history.searched.get(symptom, (0.0, None))
        if earlier and not searched.ratio > _UNLIKE * earlier:
            judgement.details["culprit"] = culprit
            return
        self._history.searched[symptom] = searched.ratio, None
        self._add(found, self._trace(dtype, searched, rank="cause" in judgement.details))
        lead.is_new, lead.tracing = True, self._tracing
        if found.lead and self._tracing and not self._tracing.agreeing:
            self._on_one_row(found, lead)
        self._history.searched[symptom] = searched.ratio, judgement.details["culprit"]

    def _on_one_row(self, found: Finding, lead: Lead) -> None:
        """A port that loops over the batch has no tensor in common with the source, unless the batch is one row."""
        source, target, row = self._trial.source, self._trial.target, first_row(self._trial.source.inputs)
        if row is None or target.side.description.recorded:
            return
        try:
            trial = Trial(Reference(source.side, row), Reference(target.side, row), self._trial.pairing)
        except Failed:
            return
        judgement, inquiry = trial.judge(lead.dtype), Inquiry(trial, self._history, self._terms)
        if judgement.status != "mismatch":
            return
        diagnosis = inquiry._trace(lead.dtype, judgement, rank=False)
        if inquiry._tracing and inquiry._tracing.agreeing:
            found.judgement.notes = ["No inner tensor agreed on the whole batch, so its first row was traced."]
            self._add(found, diagnosis)
            found.lead = Lead(trial, judgement, lead.dtype, lead.narrowed, True, inquiry._tracing)

    def _formats(self) -> set[str]:
        if self._history.formats is None:
            self._terms.announce("its outputs differ, so both models are traced")
            source, target = (
                precision.signs(model.trace.nodes if model.trace else [], model.side.weights, outputs)
                for model, outputs in (
                    (self._trial.source, self._trial.values),
                    (self._trial.target, self._trial.outputs),
                )
            )
            self._history.formats = {name for name, _ in target - source}
        return self._history.formats

    def _trace(self, dtype: str, judgement: Judgement, rank: bool) -> Diagnosis:
        trial = self._trial
        source, target = trial.source, trial.target
        if not (source.trace and target.trace):
            untraced = target if source.trace else source
            return Diagnosis(notes=[f"The inside of {untraced.side.name} is unknown, as {untraced.why_no_trace}."])
        traced = trial.renamed(target.trace.outputs)
        expected = judgement.expectation.outputs
        if judgement.failed and all(ratio(expected[name], traced.get(name)) <= THRESHOLD for name in expected):
            judgement.details["message"] += "; run op by op it is right, so compiling or optimising it is to blame"
            return Diagnosis()
        swapped = trial.noise_from_target or source.side.description.recorded
        names = trial.pairing.names if swapped else {name: name for name in expected}
        guide, other = (target, source) if swapped else (source, target)
        if guide.side.description.recorded:
            return Diagnosis(notes=["Neither side can be run, so the noise of inner tensors is unknown."])
        tracing = Tracing(guide, other, dtype, judgement.ratio, swapped)
        self._tracing = None if swapped else tracing
        return tracing.diagnose(list(names.values()), [names[name] for name in judgement.failed], rank)

    def _add(self, found: Finding, diagnosis: Diagnosis) -> None:
        found.judgement.details["culprit"] = diagnosis.culprit
        found.judgement.notes += diagnosis.notes
        found.outcome |= diagnosis.details
        found.arrays = diagnosis.arrays

    def _apply_floor(self, judgement: Judgement, snr: float | None) -> None:
        """--min-snr decides only where noise cannot: it never excuses a model whose arithmetic is in view."""
        floor, target = self._terms.min_snr, self._trial.target.side
        unknown = judgement.status == "inconclusive" and not judgement.ratios
        wrong = judgement.details.get("symptom") == "values"
        if floor is None or snr is None or not (unknown or wrong):
            return
        if not (unknown or "cause" in judgement.details or target.description.recorded or not target.weights):
            judgement.notes.append("--min-snr does not apply, since nothing shows that it computes in fewer bits.")
        elif snr >= floor:
            judgement.status = "pass"
            kept = {name: judgement.details.get(name) for name in ("cause", "error_ratio", "snr_db")}
            judgement.details = {**kept, "message": f"its {snr:.1f} dB of signal to error meet --min-snr {floor:g}"}
        else:
            judgement.status = "mismatch"
            message = f"its {snr:.1f} dB of signal to error are below --min-snr {floor:g}"
            judgement.details |= {"symptom": "values", "message": message}

    def _doubt(self, found: Finding, snr: float | None) -> None:
        """A right answer is no pass for a device, a mode or a dtype that did not give it."""
        judgement, dtype = found.judgement, self._terms.dtype
        doubt = found.evidence.doubt or self._trial.target.answer.doubt
        floating = any(value.dtype.kind == "f" for value in self._trial.values.values())
        wide_source = self._trial.source.side.description.dtype in (None, *WIDE)
        if dtype not in WIDE and floating and wide_source and (snr or 0.0) > _WIDE_DB:
            if self._terms.own_target:
                doubt = f"its answer shows no rounding to {dtype}, so it did not compute in that"
            judgement.notes.append(f"It is far nearer than {dtype} allows, so it computes in a wider dtype.")
        if doubt:
            judgement.status, judgement.details["message"] = "inconclusive", doubt
