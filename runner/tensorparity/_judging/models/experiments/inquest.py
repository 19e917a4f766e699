"""A closer look at one result: why a new failure fails, or whether a half-precision pass hides a mistake."""

from typing import Any

from tensorparity._backends.process.model import Failed
from tensorparity._judging.causes import LOWER_PRECISION
from tensorparity._judging.models.diagnosis import Tracing
from tensorparity._judging.models.experiments import below_noise, changes
from tensorparity._judging.models.experiments.hunt import Hunt, Progress
from tensorparity._judging.models.experiments.whole import Whole
from tensorparity._judging.models.inquiry import History, Lead
from tensorparity._judging.models.trial import Trial
from tensorparity._judging.search import error_shape, naming
from tensorparity._judging.search.budget import Budget, Spent
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis, Suspect
from tensorparity_reports.results import failure_size
from tensorparity_reports.results.compared import Culprit

_SUSPICIOUS = THRESHOLD / 4  # correct half-precision ports stay well below it


def of_failure(lead: Lead, history: History, budget: Budget) -> dict[str, Any]:
    """The fields that say why it failed, or else what is known. Raises Died."""
    whole = Whole(lead.trial, lead.judgement, lead.dtype, budget)
    hunt, clues = Hunt(whole, lead.dtype, lead.judgement.ratio, budget), []
    try:
        with budget.spending(lead.trial.target.side.name):
            found = _as_before(whole, history.hypothesis)
            if not found and (lead.is_new or history.hypothesis):
                scene = lead.tracing.scene(lead.judgement.failed) if lead.tracing else None
                if scene is None and history.hypothesis and lead.trial.source.trace and lead.trial.target.trace:
                    scene = _tracing(lead).scene(lead.judgement.failed)
                found = hunt.run(scene, history.hypothesis)
            if found:
                history.hypothesis = found
                return _named((*found, *_narrow(lead)), [whole.remark] if whole.remark else [])
    except Spent:
        clues.append(budget.remark)
    except Failed as failure:
        clues.append(f"The search for a cause was cut short: {failure}.")
    history.clues = _so_far(hunt.progress) if lead.is_new else history.clues
    trial, name = lead.trial, lead.judgement.failed[0]
    if name in trial.outputs:
        clues[:0] = error_shape.describe(name, lead.judgement.expectation.outputs[name], trial.outputs[name])
    return {"clues": [*history.clues, *clues]}


def of_pass(lead: Lead, budget: Budget) -> dict[str, Any]:
    """The fields that make it a mismatch, or else what could not be ruled out. Raises Died."""
    trial, judgement, found = lead.trial, lead.judgement, Hypothesis()
    clues = []
    try:
        with budget.spending(f"{trial.target.side.name}, below the noise"):
            if judgement.ratio > _SUSPICIOUS:
                clues.append("Correct ports are seldom this far off. Compare it in float32 too, if it can run so.")
                traced = trial.source.trace and trial.target.trace
                scene = _tracing(lead).scene(list(trial.outputs)) if traced else None
                found = (
                    Hunt(Whole(trial, judgement, lead.dtype, budget), lead.dtype, THRESHOLD + 1, budget).run(scene)
                    if scene
                    else ()
                )
            found = found or below_noise.hidden_in(trial, judgement.expectation, lead.dtype, budget)
    except Spent:
        clues.append(budget.remark)
    except Failed:  # on inputs that we made up
        pass
    if not found:
        return {"clues": clues} if clues else {}
    names, spot = list(trial.outputs), found[0].edit.spots[0]
    return {
        **_named(found, []),
        "symptom": "values",
        "message": f"the error is within {lead.dtype}'s limit, but experiments show a mistake in it",
        "culprit": Culprit(layer=spot.layer, op=spot.site.split("|")[1], target=None) if spot.site else None,
        "failed_outputs": names,
        "size": failure_size.of_mismatch(judgement.expectation.outputs, trial.outputs, names, ()),
    }


def can_experiment(trial: Trial) -> bool:
    return not (trial.noise_from_target or trial.source.side.description.recorded)


def _tracing(lead: Lead) -> Tracing:
    ratio = max(lead.judgement.ratio, THRESHOLD + 1)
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


def _named(hypothesis: Hypothesis, clues: list[str]) -> dict[str, Any]:
    return {**naming.fields(hypothesis), "clues": clues}


def _so_far(progress: Progress) -> list[str]:
    if not progress.hypothesis:
        return []
    summary = naming.fields(progress.hypothesis)["explanation"].summary
    rest = f"goes wrong next at {progress.next_wrong}" if progress.next_wrong else "still differs"
    return [f"This mends the first wrong op, perhaps by chance, but not the outputs: {summary} Then the target {rest}."]
