"""Looks for a known mistake in a half-precision target that has passed."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tensorparity._causes.models import borrowing, changes
from tensorparity._causes.models.at_outputs import fresh
from tensorparity._causes.search import projection
from tensorparity._causes.search.budget import Budget
from tensorparity._judge.models.measuring import ModelPair
from tensorparity._locate import weights
from tensorparity._oracles.models.call import ModelCall
from tensorparity._oracles.models.padding import masks
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity_core.array_files import Array
from tensorparity_core.expected import Expectation, Expected
from tensorparity_core.suspects import Hypothesis, Suspect

_MOST_DRAWS = 16
_MOST_BORROWED = 8
_ROWS, _COLUMNS = 512, 1024  # of an output


def hidden_in(both: ModelPair, expectation: Expectation, dtype: str, budget: Budget) -> Hypothesis:
    """Raises Spent, Failed and Died."""
    suspects = list(_suspects(both, dtype))
    inputs = both.source.inputs
    noise = {
        name: Expected(value=_part(e.value, inputs), dtype=e.dtype, axes=[], noise=_part(e.noise, inputs))
        for name, e in expectation.outputs.items()
        if e.noise is not None and e.value.size
    }
    return projection.present(suspects, Expectation(noise), _draws(both, dtype, budget), _MOST_DRAWS)


def _suspects(both: ModelPair, dtype: str) -> Iterator[Suspect]:
    source, target = both.source, both.target
    for offer in (offer for offer in source.offers if offer.subtle):
        suspect = changes.suspect(offer, offer.places)
        yield from [suspect] if offer.own is None else [suspect.at(v) for v in offer.usual if v != offer.own]
    paired = weights.pair(source.side.weights, target.side.weights, dtype)
    if source.trace and 0 < len(paired.unpaired) <= _MOST_BORROWED:
        for node in source.trace.nodes:
            yield from itertools.islice(borrowing.suspects(source.side, target.side, node, paired), 1)


def _draws(both: ModelPair, dtype: str, budget: Budget) -> Iterator[projection.DrawnAnswer]:
    """The source's weights are rounded as the target's are, since that error is the same on every input."""
    rounded = replace(both.source.side, rounded=dtype)

    def parts(outputs: Arrays, inputs: Arrays) -> Arrays:
        return {name: _part(array, inputs) for name, array in outputs.items() if array.size}

    def supposed(inputs: Arrays, suspect: Suspect) -> Arrays:
        budget.check()
        try:
            return parts(changes.supposing(rounded, (suspect,)).call(inputs).outputs, inputs)
        except Failed:
            return {}

    for seed in itertools.count():
        inputs = fresh(both.source.inputs, seed)
        answer = both.renamed(ModelCall(both.target.side, inputs).answer.outputs)
        yield projection.DrawnAnswer(
            parts(answer, inputs), parts(rounded.call(inputs).outputs, inputs), partial(supposed, inputs)
        )


def _part(array: Array, inputs: Arrays) -> Array:
    """Some rows that no mask hides, and some of their columns."""
    mask = next((name for name in masks(inputs) if inputs[name].shape == array.shape[:2] and array.ndim > 2), None)
    array = array if mask is None else array[inputs[mask] != ("padding" in mask)]
    rows = array.reshape(-1, array.shape[-1] if array.ndim else 1)
    return rows[:: len(rows) // _ROWS + 1, :: rows.shape[1] // _COLUMNS + 1]
