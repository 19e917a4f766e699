"""Searches for the cause of a spec's new failure, and else gathers clues."""

from dataclasses import replace

from tensorparity._causes.search import error_shape, naming
from tensorparity._causes.search.budget import Budget, Spent
from tensorparity._causes.specs import below_noise, common_ground
from tensorparity._causes.specs.asking import CaseAsker
from tensorparity._causes.specs.causes import AnsweredCall
from tensorparity._causes.specs.experiment import CaseExperiment
from tensorparity._causes.specs.hypotheses import SpecSearch
from tensorparity._judge.outcome import LOWER_PRECISION, Diagnosis, Outcome
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.suspects import Hypothesis
from tensorparity_specs.internal import suspects
from tensorparity_specs.internal.evaluation import SINGLE
from tensorparity_specs.internal.suite import Given, Instance

_CLEAREST = "float32"


def of_failure(
    instance: Instance, answered: AnsweredCall, failed: Outcome, asker: CaseAsker, budget: Budget
) -> Diagnosis:
    """Raises Died."""
    known = failed.diagnosis
    forward = asker.ask(answered.arguments) if answered.expectation.cotangents else answered
    generated = isinstance(instance, Given) or "generated" in instance.tags
    probe = CaseExperiment(forward, budget, None if generated else instance) if forward else None
    clues: list[str] = []
    try:
        with budget.spending(f"{answered.spec.name}, {answered.dtype}"):
            if probe and probe.wrong:
                search = _search(asker, budget)
                if known.suspects:
                    return _among_suspects(known, search, probe)
                if hypothesis := search.explain(probe, asker):
                    return _named(hypothesis, known)
                if search.clues is None:
                    search.clues = common_ground.describe(search.probes, asker)
                clues += search.clues if not generated or any(other.wrong for other in search.probes) else []
            elif probe:
                clues.append("The forward pass is right on these inputs, so the fault is in the backward pass.")
    except Spent:
        clues.append(budget.remark)
    if known.cause:
        return known
    for name in failed.verdict.failed_outputs[:1]:
        label = (
            f"The gradient of {name}" if answered.expectation.cotangents else "The result" if name == SINGLE else name
        )
        clues[:0] = error_shape.describe(label, answered.expectation.outputs[name], answered.outputs[name])
    return replace(known, clues=clues)


def _search(asker: CaseAsker, budget: Budget) -> SpecSearch:
    searches, key = asker.records.searches, (asker.spec.name, asker.dtype)
    if key not in searches:
        widely = asker.dtype != _CLEAREST and asker.dtype in FLOATS
        earlier = _search(replace(asker, dtype=_CLEAREST), budget) if widely else None
        search = SpecSearch(asker, budget)
        search.begin(asker, earlier)
        searches[key] = search
    found: SpecSearch = searches[key]
    return found


def _named(hypothesis: Hypothesis, known: Diagnosis) -> Diagnosis:
    """Where a lower precision has been recognised already, the experiment adds in which step."""
    if known.cause == LOWER_PRECISION:
        return replace(known, clues=[naming.explanation(hypothesis).summary])
    return naming.named(hypothesis, known)


def _among_suspects(known: Diagnosis, search: SpecSearch, probe: CaseExperiment) -> Diagnosis:
    names = tuple(known.suspects)
    rivals = [suspects.known(mistake) for mistake in probe.answered.spec.mistakes if mistake.name in names]
    if names not in search.likeliest:
        search.likeliest[names] = below_noise.likeliest(rivals, search.probes)
    left = search.likeliest[names]
    if len({rival.name for rival in left}) == 1 and len(rivals) >= len(names):
        return naming.named((left[0],), known)
    return known
