"""A closer look at one result: why a new failure fails, or whether a half-precision pass hides a mistake."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tensorparity._causes.models import below_noise, changes
from tensorparity._causes.models.at_culprit import CauseSearch, Progress
from tensorparity._causes.models.at_outputs import OutputExperiments
from tensorparity._causes.search import error_shape, naming
from tensorparity._causes.search.budget import Budget, Spent
from tensorparity._judge.outcome import LOWER_PRECISION, Diagnosis
from tensorparity._judge.verdict import Fault
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._locate.tracing import Tracing
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Failed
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


def of_failure(lead: Lead, known: Diagnosis, state: TargetState, budget: Budget) -> Diagnosis:
    """Raises Died."""
    whole = OutputExperiments(lead.both, lead.measured, lead.dtype, budget)
    search, clues = CauseSearch(whole, lead.dtype, lead.measured.ratio, budget), []
    try:
        with budget.spending(lead.both.target.side.name):
            found = _as_before(whole, state.hypothesis)
            if not found and (lead.is_new or state.hypothesis):
                scene = lead.tracing.scene(lead.measured.failed) if lead.tracing else None
                if scene is None and state.hypothesis and lead.both.source.trace and lead.both.target.trace:
                    scene = _tracing(lead).scene(lead.measured.failed)
                found = search.run(scene, state.hypothesis)
            if found:
                state.hypothesis = found
                return naming.named((*found, *_narrow(lead)), replace(known, clues=list(filter(None, [whole.remark]))))
    except Spent:
        clues.append(budget.remark)
    except Failed as failure:
        clues.append(f"The search for a cause was cut short: {failure}.")
    state.clues = _so_far(search.progress) if lead.is_new else state.clues
    both, name = lead.both, lead.measured.failed[0]
    if name in both.outputs:
        clues[:0] = error_shape.describe(name, lead.measured.expectation.outputs[name], both.outputs[name])
    return replace(known, clues=[*state.clues, *clues])


def below_the_noise(lead: Lead, announce: Callable[[str], None]) -> Hidden:
    """Seeks a mistake in a half-precision answer that is within the limit. It decides a status, so it has no clock."""
    both, measured, found = lead.both, lead.measured, Hypothesis()
    if not both.source_can_move:
        return Hidden(gaps=[Gap("check", _CHECK, "no mistake can be made in the source", False)])
    searching, projecting = Budget(announce=announce, experiments=_MOST_EXPERIMENTS), Budget(announce=announce)
    what, gaps, clues = f"{both.target.side.name}, below the noise", [], []
    try:
        if measured.ratio > _SUSPICIOUS:
            clues.append(_SELDOM)
            traced = both.source.trace and both.target.trace
            if scene := _tracing(lead).scene(list(both.outputs)) if traced else None:
                try:
                    with searching.spending(what):
                        whole = OutputExperiments(both, measured, lead.dtype, searching)
                        found = CauseSearch(whole, lead.dtype, THRESHOLD + 1, searching).run(scene)
                except Spent:
                    why = f"{_MOST_EXPERIMENTS:,} experiments did not settle whether its error is a mistake. {_SELDOM}"
                    gaps.append(Gap("check", _CHECK, why.rstrip("."), True))
        with projecting.spending(what):
            found = found or below_noise.hidden_in(both, measured.expectation, lead.dtype, projecting)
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


def _tracing(lead: Lead) -> Tracing:
    ratio = max(lead.measured.ratio, THRESHOLD + 1)
    return Tracing(lead.both.source, lead.both.target, lead.dtype, ratio, swapped=False)


def _as_before(whole: OutputExperiments, hypothesis: Hypothesis) -> Hypothesis:
    """What has stood its tests on other inputs needs only to pass here."""
    if hypothesis and whole.passes(hypothesis, whole.both.target, THRESHOLD):
        return hypothesis
    # On larger inputs a loop runs an op more often.
    wider = tuple(changes.in_every_turn(suspect, whole.both.source.offers) for suspect in hypothesis)
    differs = changes.identity(wider) != changes.identity(hypothesis)
    return wider if differs and whole.passes(wider, whole.both.target, THRESHOLD) else ()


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
