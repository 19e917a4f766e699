"""The experiments on wrong gradients. A mistake stands if it gives those of the target, on other inputs too."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tensorparity._causes.find_cause import Experiments
from tensorparity._causes.models.at_outputs import fresh
from tensorparity._causes.search import error_shape
from tensorparity._causes.search.budget import Budget
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._judge.outcome import Diagnosis
from tensorparity._locate.backward_pass import Reversal
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity._subjects.process.remote.models.backward import UPSTREAM
from tensorparity_core import catalogue
from tensorparity_core.array_files import Array
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis, Suspect, number_text
from tensorparity_core.text import listed
from tensorparity_reports.results.compared import Culprit

Prediction = Callable[[ModelCall], Arrays]  # the gradients that a mistake gives, from the source's call

_TILES = [2**power for power in range(1, 11)]
_MOST_TAPS = 60
_CLEARER = 4


class GradientExperiments(Experiments):
    """Only the wrong gradients are judged, since a kernel computes each in its own way."""

    def __init__(self, lead: Lead, state: TargetState, budget: Budget) -> None:
        self.subject = lead.both.target.side.name
        self._lead, self._state, self._budget = lead, state, budget
        self._source, self._failed = lead.both.source, lead.measured.failed
        self._words = {"gradients": listed((f"the {name}" for name in self._failed), 3)}
        self._places: dict[Suspect, Culprit] = {}

    def candidates(self) -> Iterator[Hypothesis]:
        both, reversal = self._lead.both, self._lead.reversal
        if any(name in both.outputs and both.outputs[name].shape != both.values[name].shape for name in self._failed):
            return
        earlier = self._state.gradient_cause
        general = itertools.chain(self._of_upstream(), self._of_factors(), self._of_tails())
        yield from ((suspect,) for suspect in itertools.chain(earlier, self._missing(), general))
        yield from ((suspect,) for suspect in self._of_taps(reversal)) if reversal else ()

    def stands(self, hypothesis: Hypothesis) -> bool:
        if not hypothesis or not self._gives(hypothesis[0].edit, self._lead.both, self._lead.measured):
            return False
        return hypothesis == self._state.gradient_cause or self._gives(hypothesis[0].edit, *self._second)

    def amended(self, known: Diagnosis, found: Hypothesis) -> Diagnosis:
        if (place := self._places.get(found[0])) is None:
            return replace(known, clues=[])
        better = Culprit(layer=place.layer, op=place.op, target=known.culprit.target if known.culprit else None)
        return replace(known, clues=[], culprit=self._state.corrected(known.culprit, better))

    def conclude(self, found: Hypothesis) -> list[str]:
        self._state.gradient_cause = found or self._state.gradient_cause
        both, name = self._lead.both, self._failed[0]
        if found or name not in both.outputs:
            return []
        return list(error_shape.describe(name, self._lead.measured.expectation.outputs[name], both.outputs[name]))

    def _missing(self) -> Iterator[Suspect]:
        yield self._suspect("gradient-missing", lambda source: {n: 0 * a for n, a in source.exact.items()})

    def _of_upstream(self) -> Iterator[Suspect]:
        parts = {"its first value": ..., "the first value of each row": (-1,), "its first row": "rows"}
        for part, axes in parts.items():
            yield self._suspect("upstream-first-only", _with_upstream(partial(_firsts, axes)), part=part)
        yield self._suspect("upstream-ignored", _with_upstream(np.ones_like))

    def _of_factors(self) -> Iterator[Suspect]:
        factor = self._fit(None, self._source.exact)
        shapes = [array.shape for array in self._source.inputs.values()]
        spans = [(shape, a, b) for shape in shapes for a, b in itertools.combinations(range(len(shape) + 1), 2)]
        for size in sorted({math.prod(shape[a:b]) for shape, a, b in spans} - {0, 1}):
            for name, value in (("mean-for-sum", 1 / size), ("sum-for-mean", size)):
                if math.isclose(factor, value, rel_tol=0.02):
                    yield self._suspect(name, partial(_times, value), size=f"{size:,}")
        for value in _plain(factor):
            yield self._suspect("gradient-factor", partial(_times, value), factor=number_text(value))

    def _of_tails(self) -> Iterator[Suspect]:
        upstream = [array for name, array in self._source.inputs.items() if name.startswith(UPSTREAM)]
        for axis, tile in itertools.product((None, *range(max(array.ndim for array in upstream))), _TILES):
            change = partial(_without_tail, axis, tile)
            if any(not np.array_equal(change(array), array) and change(array).any() for array in upstream):
                rows = "rows" if axis is None else f"entries of axis {axis}"
                yield self._suspect("tail-left-out", _with_upstream(change), rows=rows, tile=str(tile))

    def _of_taps(self, reversal: Reversal) -> Iterator[Suspect]:
        """A gradient is linear in the factor at one tap, so one run without that tap's gradient shows any factor."""
        taps, whole = reversal.taps, self._source.exact
        nearest = sorted(range(len(taps)), key=lambda n: (n < reversal.start, abs(n - reversal.start)))
        for number in [n for n in nearest if taps[n].gradient is not None][:_MOST_TAPS]:
            self._budget.check()
            kind = [n for n, tap in enumerate(taps) if _kind(tap.where) == _kind(taps[number].where)]
            without = _scaled([number], 0.0, self._source)
            factors = _plain(self._fit(without, {name: whole[name] - without[name] for name in whole}))
            everywhere = [0.0, *_plain(reversal.factor or 1.0)] if kind[1:] and number - reversal.start < 8 else []
            tried = [*(([number], factor) for factor in (0.0, *factors)), *((kind, factor) for factor in everywhere)]
            for numbers, factor in tried:
                where = taps[number].where + (f" and {len(numbers) - 1} more like it" if numbers[1:] else "")
                name, words = "gradient-factor-at-op" if factor else "gradient-path-lost", {"op": where}
                suspect = self._suspect(name, partial(_scaled, numbers, factor), factor=number_text(factor), **words)
                self._places[suspect] = Culprit(layer=taps[number].layer, op=taps[number].op, target=None)
                yield suspect
            yield self._suspect("gradient-bypass-lost", partial(_only_through, number), op=taps[number].where)

    def _fit(self, base: Arrays | None, step: Arrays) -> float:
        """The multiple of the step that takes the base nearest to the target's gradients."""
        along = length = 0.0
        for name in (name for name in self._failed if name in self._lead.both.outputs):
            noise = np.asarray(self._lead.measured.expectation.outputs[name].noise, np.float64)
            off, own = self._lead.both.outputs[name] - (base[name] if base else 0), step[name] / noise
            along, length = along + np.nansum(off / noise * own), length + np.nansum(own * own)
        return float(along / length) if length else 1.0

    def _gives(self, predict: Prediction, both: ModelPair, measured: Measurement) -> bool:
        self._budget.check()
        try:
            predicted = predict(both.source)
        except Failed:
            return False
        limit = min(THRESHOLD, self._lead.measured.ratio / _CLEARER)
        for name in self._failed:
            expected = measured.expectation.outputs[name]
            if name not in predicted or expected.noise is None:
                return False
            growth = np.linalg.norm(predicted[name]) / (np.linalg.norm(expected.value) + 1e-300)
            answer = both.outputs.get(name, np.zeros_like(expected.value))
            if not expected.error_ratio(answer, predicted[name]) <= limit * (
                max(growth, 1.0) if growth > 0.1 else growth
            ):
                return False
        return True

    @cached_property
    def _second(self) -> tuple[ModelPair, Measurement]:
        both = self._lead.both
        inputs = fresh(self._source.inputs, 0)
        again = both.between(ModelCall(both.source.side, inputs), ModelCall(both.target.side, inputs))
        return again, again.measure(self._lead.dtype, differs=True)

    def _suspect(self, name: str, predict: Prediction, **words: str) -> Suspect:
        entry = catalogue.entry(name, **self._words, **words)
        return Suspect(entry.name, entry.summary, entry.fix, predict)


def _plain(factor: float) -> list[float]:
    """It with ever more digits."""
    rounded = (float(f"{factor:.{digits}g}") for digits in range(1, 7))
    near = [own for own in rounded if abs(own - factor) <= 0.05 * min(abs(factor - 1), abs(factor))]
    return [own for own in dict.fromkeys(near) if own not in (0, 1)]


def _kind(where: str) -> str:
    return re.sub(r"\d+", "", where)


def _times(factor: float, source: ModelCall) -> Arrays:
    return {name: factor * array for name, array in source.exact.items()}


def _scaled(taps: list[int], factor: float, source: ModelCall) -> Arrays:
    assert source.side.backward
    backward = source.side.backward._replace(scaled=[(number, factor) for number in taps])
    return replace(source.side, backward=backward).call(source.inputs).outputs


def _only_through(tap: int, source: ModelCall) -> Arrays:
    return {name: source.exact[name] - array for name, array in _scaled([tap], 0.0, source).items()}


def _with_upstream(change: Callable[[Array], Array]) -> Prediction:
    def predict(source: ModelCall) -> Arrays:
        given = source.inputs.items()
        return source.outputs_for({name: change(a) if name.startswith(UPSTREAM) else a for name, a in given})

    return predict


def _firsts(axes: Any, upstream: Array) -> Array:
    every = range(upstream.ndim)
    chosen = every if axes is ... else every[:-1] if axes == "rows" else every[-1:]
    return np.array(np.broadcast_to(upstream[tuple(slice(1 if a in chosen else None) for a in every)], upstream.shape))


def _without_tail(axis: int | None, tile: int, upstream: Array) -> Array:
    """None stands for all axes but the last, taken as one."""
    if upstream.ndim <= (axis or 0):
        return upstream
    changed = upstream.copy()
    rows = changed.reshape(-1, upstream.shape[-1]) if axis is None else np.moveaxis(changed, axis, 0)
    rows[len(rows) // tile * tile :] = 0
    return changed
