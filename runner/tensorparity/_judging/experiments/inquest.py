"""Searches for the cause of a spec's new failure, and else gathers clues."""

from dataclasses import replace

from tensorparity._judging import causes
from tensorparity._judging.causes import Trial
from tensorparity._judging.experiments import below_noise, common_ground
from tensorparity._judging.experiments.probe import Probe
from tensorparity._judging.experiments.study import Study
from tensorparity._judging.outcome import Diagnosis, Outcome
from tensorparity._judging.probing import Prober
from tensorparity._judging.search import error_shape, naming
from tensorparity._judging.search.budget import Budget, Spent
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.suspects import Hypothesis
from tensorparity_specs.internal import suspects
from tensorparity_specs.internal.evaluation import SINGLE
from tensorparity_specs.internal.suite import Given, Instance

_CLEAREST = "float32"


def of_failure(instance: Instance, trial: Trial, failed: Outcome, prober: Prober, budget: Budget) -> Diagnosis:
    """Raises Died."""
    known = failed.diagnosis
    forward = prober.ask(trial.arguments) if trial.expectation.cotangents else trial
    generated = isinstance(instance, Given) or "generated" in instance.tags
    probe = Probe(forward, budget, None if generated else instance) if forward else None
    clues: list[str] = []
    try:
        with budget.spending(f"{trial.spec.name}, {trial.dtype}"):
            if probe and probe.wrong:
                study = _study(prober, budget)
                if known.suspects:
                    return _among_suspects(known, study, probe)
                if hypothesis := study.explain(probe, prober):
                    return _named(hypothesis, known)
                if study.clues is None:
                    study.clues = common_ground.describe(study.probes, prober)
                clues += study.clues if not generated or any(other.wrong for other in study.probes) else []
            elif probe:
                clues.append("The forward pass is right on these inputs, so the fault is in the backward pass.")
    except Spent:
        clues.append(budget.remark)
    if known.cause:
        return known
    for name in failed.verdict.failed_outputs[:1]:
        label = f"The gradient of {name}" if trial.expectation.cotangents else "The result" if name == SINGLE else name
        clues[:0] = error_shape.describe(label, trial.expectation.outputs[name], trial.outputs[name])
    return replace(known, clues=clues)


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


def _named(hypothesis: Hypothesis, known: Diagnosis) -> Diagnosis:
    """Where a lower precision has been recognised already, the experiment adds in which step."""
    if known.cause == causes.LOWER_PRECISION:
        return replace(known, clues=[naming.explanation(hypothesis).summary])
    return naming.named(hypothesis, known)


def _among_suspects(known: Diagnosis, study: Study, probe: Probe) -> Diagnosis:
    names = tuple(known.suspects)
    rivals = [suspects.known(mistake) for mistake in probe.trial.spec.mistakes if mistake.name in names]
    if names not in study.likeliest:
        study.likeliest[names] = below_noise.likeliest(rivals, study.probes)
    left = study.likeliest[names]
    if len({rival.name for rival in left}) == 1 and len(rivals) >= len(names):
        return naming.named((left[0],), known)
    return known
