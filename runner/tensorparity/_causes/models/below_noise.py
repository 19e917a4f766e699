"""Looks for a known mistake in a half-precision target that has passed."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from tensorparity._causes.below_noise import CHECK, Hidden, cut_short, shown
from tensorparity._causes.find_cause import search
from tensorparity._causes.models import borrowing, changes
from tensorparity._causes.models.at_outputs import fresh
from tensorparity._causes.models.failure import NearMissExperiments
from tensorparity._causes.search import projection
from tensorparity._causes.search.budget import Budget, Spent
from tensorparity._judge.models.measuring import ModelPair
from tensorparity._judge.outcome import Diagnosis
from tensorparity._locate import weights
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._oracles.models.padding import masks
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity_core.array_files import Array
from tensorparity_core.expected import THRESHOLD, Expectation, Expected
from tensorparity_core.suspects import Hypothesis, Suspect
from tensorparity_reports.results.compared import Culprit
from tensorparity_reports.results.coverage import Gap

_MOST_DRAWS = 16
_MOST_BORROWED = 8
_ROWS, _COLUMNS = 512, 1024  # of an output
_SUSPICIOUS = THRESHOLD / 4  # correct half-precision ports stay well below it
_SELDOM = "Correct ports are seldom this far off. Compare it in float32 too, if it can run so."
_MOST_EXPERIMENTS = 2000


def hidden_in(oracle: ModelOracle, lead: Lead, announce: Callable[[str], None]) -> Hidden:
    """It decides a status, so it has no clock."""
    if not lead.both.source_can_move:
        return Hidden(gaps=[Gap("check", CHECK, "no mistake can be made in the source", False)])
    searching, projecting = Budget(announce=announce, experiments=_MOST_EXPERIMENTS), Budget(announce=announce)
    what, found, gaps, clues = f"{lead.both.target.side.name}, below the noise", Hypothesis(), [], []
    try:
        if lead.measured.ratio > _SUSPICIOUS:
            clues.append(_SELDOM)
            try:
                with searching.spending(what):
                    found = search(NearMissExperiments(oracle, lead, TargetState(), searching))
            except Spent:
                why = f"{_MOST_EXPERIMENTS:,} experiments did not settle whether its error is a mistake. {_SELDOM}"
                gaps.append(Gap("check", CHECK, why.rstrip("."), True))
        with projecting.spending(what):
            found = found or _projected(oracle, lead, projecting)
    except Failed as failure:  # on values that we made up; a target gets such values as a case too
        gaps.append(Gap("check", CHECK, f"a model raised on other values: {failure}", False))
    except Died as death:
        gaps.append(cut_short(death))
    if not found:
        return Hidden(gaps=gaps, diagnosis=Diagnosis(clues=clues))
    spot = found[0].edit.spots[0]
    culprit = Culprit(layer=spot.layer, op=spot.site.split("|")[1], target=None) if spot.site else None
    return shown(found, f"the error is within {lead.dtype}'s limit, but experiments show a mistake in it", culprit)


def _projected(oracle: ModelOracle, lead: Lead, budget: Budget) -> Hypothesis:
    """The source's weights are rounded as the target's are, since that error is the same on every input."""
    both = lead.both
    suspects = list(_suspects(both, lead.dtype))
    inputs = both.source.inputs
    noise = {
        name: Expected(value=_part(e.value, inputs), dtype=e.dtype, axes=[], noise=_part(e.noise, inputs))
        for name, e in lead.measured.expectation.outputs.items()
        if e.noise is not None and e.value.size
    }
    draws = _draws(oracle.changed_to(replace(both.source.side, rounding=lead.dtype)), both, budget)
    return projection.present(suspects, Expectation(noise), draws, _MOST_DRAWS)


def _suspects(both: ModelPair, dtype: str) -> Iterator[Suspect]:
    source, target = both.source, both.target
    for offer in (offer for offer in source.offers if offer.subtle):
        suspect = changes.suspect(offer, offer.places)
        yield from [suspect] if offer.own is None else [suspect.at(v) for v in offer.usual if v != offer.own]
    paired = weights.pair(source.side.weights, target.side.weights, dtype)
    if source.trace and 0 < len(paired.unpaired) <= _MOST_BORROWED:
        for node in source.trace.nodes:
            yield from itertools.islice(borrowing.suspects(source.side, target.side, node, paired), 1)


def _draws(oracle: ModelOracle, both: ModelPair, budget: Budget) -> Iterator[projection.DrawnAnswer]:
    def parts(inputs: Arrays, outputs: Mapping[str, Array]) -> Arrays:
        budget.check()
        return {name: _part(array, inputs) for name, array in outputs.items() if array.size}

    for seed in itertools.count():
        inputs = fresh(both.source.inputs, seed)
        answer = both.renamed(both.target.outputs_for(inputs))
        yield projection.DrawnAnswer.of(oracle, inputs, answer, partial(parts, inputs))


def _part(array: Array, inputs: Arrays) -> Array:
    """Some rows that no mask hides, and some of their columns."""
    mask = next((name for name in masks(inputs) if inputs[name].shape == array.shape[:2] and array.ndim > 2), None)
    array = array if mask is None else array[inputs[mask] != ("padding" in mask)]
    rows = array.reshape(-1, array.shape[-1] if array.ndim else 1)
    return rows[:: len(rows) // _ROWS + 1, :: rows.shape[1] // _COLUMNS + 1]
