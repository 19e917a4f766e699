"""A closer look at one result: why a new failure fails, or whether a half-precision pass hides a mistake."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tensorparity._backends.process.answer import Died
from tensorparity._backends.process.model import Failed
from tensorparity._judging.causes import LOWER_PRECISION
from tensorparity._judging.models.diagnosis import Tracing
from tensorparity._judging.models.experiments import below_noise, changes
from tensorparity._judging.models.experiments.hunt import Hunt, Progress
from tensorparity._judging.models.experiments.whole import Whole
from tensorparity._judging.models.inquiry import History, Lead
from tensorparity._judging.models.trial import Trial
from tensorparity._judging.outcome import Diagnosis
from tensorparity._judging.search import error_shape, naming
from tensorparity._judging.search.budget import Budget, Spent
from tensorparity._judging.verdict import Fault
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis, Suspect
from tensorparity_reports.results.compared import Culprit
from tensorparity_reports.results.coverage import Gap

_SUSPICIOUS = THRESHOLD / 4  # correct half-precision ports stay well below it
_SELDOM = "Correct ports are seldom this far off. Compare it in float32 too, if it can run so."
_MOST_EXPERIMENTS = 2000
_CHECK = "below the noise"


@dataclass(frozen=True)
class Hidden:
    """What a look below the noise has found."""

    faults: list[Fault] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    diagnosis: Diagnosis = field(default_factory=Diagnosis)


def of_failure(lead: Lead, known: Diagnosis, history: History, budget: Budget) -> Diagnosis:
    """Raises Died."""
    whole = Whole(lead.trial, lead.measured, lead.dtype, budget)
    hunt, clues = Hunt(whole, lead.dtype, lead.measured.ratio, budget), []
    try:
        with budget.spending(lead.trial.target.side.name):
            found = _as_before(whole, history.hypothesis)
            if not found and (lead.is_new or history.hypothesis):
                scene = lead.tracing.scene(lead.measured.failed) if lead.tracing else None
                if scene is None and history.hypothesis and lead.trial.source.trace and lead.trial.target.trace:
                    scene = _tracing(lead).scene(lead.measured.failed)
                found = hunt.run(scene, history.hypothesis)
            if found:
                history.hypothesis = found
                return naming.named((*found, *_narrow(lead)), replace(known, clues=list(filter(None, [whole.remark]))))
    except Spent:
        clues.append(budget.remark)
    except Failed as failure:
        clues.append(f"The search for a cause was cut short: {failure}.")
    history.clues = _so_far(hunt.progress) if lead.is_new else history.clues
    trial, name = lead.trial, lead.measured.failed[0]
    if name in trial.outputs:
        clues[:0] = error_shape.describe(name, lead.measured.expectation.outputs[name], trial.outputs[name])
    return replace(known, clues=[*history.clues, *clues])


def below_the_noise(lead: Lead, announce: Callable[[str], None]) -> Hidden:
    """Seeks a mistake in a half-precision answer that is within the limit. It decides a status, so it has no clock."""
    trial, measured, found = lead.trial, lead.measured, Hypothesis()
    if not can_experiment(trial):
        return Hidden(gaps=[Gap("check", _CHECK, "no mistake can be made in the source", False)])
    hunting, projecting = Budget(announce=announce, experiments=_MOST_EXPERIMENTS), Budget(announce=announce)
    what, gaps, clues = f"{trial.target.side.name}, below the noise", [], []
    try:
        if measured.ratio > _SUSPICIOUS:
            clues.append(_SELDOM)
            traced = trial.source.trace and trial.target.trace
            if scene := _tracing(lead).scene(list(trial.outputs)) if traced else None:
                try:
                    with hunting.spending(what):
                        whole = Whole(trial, measured, lead.dtype, hunting)
                        found = Hunt(whole, lead.dtype, THRESHOLD + 1, hunting).run(scene)
                except Spent:
                    why = f"{_MOST_EXPERIMENTS:,} experiments did not settle whether its error is a mistake. {_SELDOM}"
                    gaps.append(Gap("check", _CHECK, why.rstrip("."), True))
        with projecting.spending(what):
            found = found or below_noise.hidden_in(trial, measured.expectation, lead.dtype, projecting)
    except Failed as failure:  # on values that we made up; a target gets such values as a case too
        gaps.append(Gap("check", _CHECK, f"a model raised on other values: {failure}", False))
    except Died as death:
        gaps.append(Gap("check", _CHECK, f"the search for a mistake below the noise was cut short: {death}", True))
    if not found:
        return Hidden(gaps=gaps, diagnosis=Diagnosis(clues=clues))
    spot = found[0].edit.spots[0]
    culprit = Culprit(layer=spot.layer, op=spot.site.split("|")[1], target=None) if spot.site else None
    fault = Fault("values", f"the error is within {lead.dtype}'s limit, but experiments show a mistake in it")
    return Hidden([fault], diagnosis=naming.named(found, Diagnosis(culprit=culprit)))


def can_experiment(trial: Trial) -> bool:
    return not (trial.noise_from_target or trial.source.side.description.recorded)


def _tracing(lead: Lead) -> Tracing:
    ratio = max(lead.measured.ratio, THRESHOLD + 1)
    return Tracing(lead.trial.source, lead.trial.target, lead.dtype, ratio, swapped=False)


def _as_before(whole: Whole, hypothesis: Hypothesis) -> Hypothesis:
    """What has stood its tests on other inputs needs only to pass here."""
    if hypothesis and whole.passes(hypothesis, whole.trial.target, THRESHOLD):
        return hypothesis
    # On larger inputs a loop runs an op more often.
    wider = tuple(changes.in_every_turn(suspect, whole.trial.source.offers) for suspect in hypothesis)
    differs = changes.identity(wider) != changes.identity(hypothesis)
    return wider if differs and whole.passes(wider, whole.trial.target, THRESHOLD) else ()


def _narrow(lead: Lead) -> Hypothesis:
    if not lead.narrowed:
        return ()
    return (Suspect(LOWER_PRECISION, f"It computes in {lead.dtype}.", f"Judge it with --dtype {lead.dtype}.", None),)


def _so_far(progress: Progress) -> list[str]:
    if not progress.hypothesis:
        return []
    summary = naming.explanation(progress.hypothesis).summary
    rest = f"goes wrong next at {progress.next_wrong}" if progress.next_wrong else "still differs"
    return [f"This mends the first wrong op, perhaps by chance, but not the outputs: {summary} Then the target {rest}."]
