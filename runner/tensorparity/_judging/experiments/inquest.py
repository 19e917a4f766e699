"""A closer look at one verdict of a spec: why a new failure fails, or whether a pass hides a known mistake."""

from dataclasses import replace
from typing import Any

from tensorparity._judging import causes
from tensorparity._judging.causes import Trial
from tensorparity._judging.experiments import below_noise, common_ground
from tensorparity._judging.experiments.probe import Probe
from tensorparity._judging.experiments.study import Study
from tensorparity._judging.probing import Prober
from tensorparity._judging.search import error_shape, naming
from tensorparity._judging.search.budget import Budget, Spent
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.suspects import Hypothesis
from tensorparity_reports.results import failure_size
from tensorparity_specs.internal import suspects
from tensorparity_specs.internal.evaluation import SINGLE
from tensorparity_specs.internal.suite import Given, Instance

_CLEAREST = "float32"


def of_pass(trial: Trial, prober: Prober) -> dict[str, Any]:
    """The fields that make it a mismatch, or none. Raises Died."""
    found = below_noise.hidden_in(trial, prober)
    if not found:
        return {}
    names = [name for name in trial.expectation.outputs if name in trial.outputs]
    return {
        **naming.fields(found),
        "symptom": "values",
        "message": f"the error is within {trial.dtype}'s noise, but on every input it has a known mistake's direction",
        "failed_outputs": names,
        "size": failure_size.of_mismatch(trial.expectation.outputs, trial.outputs, names, ()),
    }


def of_failure(
    instance: Instance, trial: Trial, details: dict[str, Any], prober: Prober, budget: Budget
) -> dict[str, Any]:
    """The fields that say why it failed, or else what is known. Raises Died."""
    forward = prober.ask(trial.arguments) if trial.expectation.cotangents else trial
    generated = isinstance(instance, Given) or "generated" in instance.tags
    probe = Probe(forward, budget, None if generated else instance) if forward else None
    clues: list[str] = []
    try:
        with budget.spending(f"{trial.spec.name}, {trial.dtype}"):
            if probe and probe.wrong:
                study = _study(prober, budget)
                if details.get("suspects"):
                    return _among_suspects(details["suspects"], study, probe)
                if hypothesis := study.explain(probe, prober):
                    return _named(hypothesis, details)
                if study.clues is None:
                    study.clues = common_ground.describe(study.probes, prober)
                clues += study.clues if not generated or any(other.wrong for other in study.probes) else []
            elif probe:
                clues.append("The forward pass is right on these inputs, so the fault is in the backward pass.")
    except Spent:
        clues.append(budget.remark)
    if details.get("cause"):
        return {}
    for name in details.get("failed_outputs", ())[:1]:
        label = f"The gradient of {name}" if trial.expectation.cotangents else "The result" if name == SINGLE else name
        clues[:0] = error_shape.describe(label, trial.expectation.outputs[name], trial.outputs[name])
    return {"clues": clues}


def _study(prober: Prober, budget: Budget) -> Study:
    studies, key = prober.records.studies, (prober.spec.name, prober.dtype)
    if key not in studies:
        widely = prober.dtype != _CLEAREST and prober.dtype in FLOATS
        earlier = _study(replace(prober, dtype=_CLEAREST), budget) if widely else None
        study = Study(prober, budget)
        study.search(prober, earlier)
        studies[key] = study
    found: Study = studies[key]
    return found


def _named(hypothesis: Hypothesis, details: dict[str, Any]) -> dict[str, Any]:
    """A lower precision has been recognised already, and the experiment adds in which step."""
    fields = naming.fields(hypothesis)
    return {"clues": [fields["explanation"].summary]} if details.get("cause") == causes.LOWER_PRECISION else fields


def _among_suspects(names: list[str], study: Study, probe: Probe) -> dict[str, Any]:
    rivals = [suspects.known(mistake) for mistake in probe.trial.spec.mistakes if mistake.name in names]
    key = tuple(names)
    if key not in study.likeliest:
        study.likeliest[key] = below_noise.likeliest(rivals, study.probes)
    left = study.likeliest[key]
    if len({rival.name for rival in left}) == 1 and len(rivals) >= len(names):
        return naming.fields((left[0],))
    return {}
