"""Experiments from the inputs to the outputs, and the tests that a cause must stand before it is named."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tensorparity._causes.models import changes
from tensorparity._causes.search import miss
from tensorparity._causes.search.budget import Budget
from tensorparity._causes.search.miss import HOPELESS, NEAR, Miss
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._judge.verdict import judge
from tensorparity._oracles.models.call import ModelCall
from tensorparity._oracles.models.padding import masks
from tensorparity._oracles.oracle import Oracle
from tensorparity._subjects.models.binding import is_structural
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity_core import blocks
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.expected import THRESHOLD, Expectation, Expected
from tensorparity_core.suspects import Hypothesis

TRIED_ONCE = "That was tried on one set of inputs only, since the target answers no other."
_SAMPLED = 4096  # elements of an output, and as many of its worst
_PROMISING = 300  # times nearer: a mistake can make a model noisier, so its own noise then decides
_FEWEST_IN_A_DUMP = 8  # values; a fitted constant could match fewer
_CLEARER = 4
_FAR_OFF = 25 * THRESHOLD


def fresh(inputs: Arrays, seed: int) -> Arrays:
    """Other values of the same kind and shape."""
    rng = np.random.default_rng(seed)

    def redrawn(array: Array) -> Array:
        mixed = rng.permuted(array, axis=-1) if array.ndim else array
        whole = array.dtype.kind != "f" or bool((array == np.rint(array)).all())
        return mixed if whole else np.asarray(mixed * rng.uniform(0.9, 1, array.shape), array.dtype)

    return {name: array if is_structural(name) else redrawn(array) for name, array in inputs.items()}


class OutputExperiments:
    def __init__(self, oracle: Oracle, both: ModelPair, measured: Measurement, dtype: str, budget: Budget) -> None:
        self.both, self._measured, self._dtype, self._budget = both, measured, dtype, budget
        self._oracle = oracle
        self._samples = {name: self._sample(name) for name in both.outputs if both.outputs[name].size}
        self._misses: dict[frozenset[object], Miss] = {}
        self._stands: dict[frozenset[object], bool] = {}
        self._start = self._between(self._ends[0])
        self._misses[frozenset()] = self._start

    @property
    def is_telling(self) -> bool:
        """Whether the outputs alone can tell mistakes apart. A few labels would fit many by chance."""
        answers = [answer for _, _, answer in self._samples.values() if answer.dtype.kind == "f"]
        distinct = sum(np.unique(answer[np.isfinite(answer)]).size for answer in answers)
        return distinct >= (1 if self._second else _FEWEST_IN_A_DUMP)

    @property
    def remark(self) -> str:
        is_tried = self._stands or self.both.target.side.description.recorded  # or else it stood on other inputs
        return TRIED_ONCE if is_tried and not self._second else ""

    def miss(self, hypothesis: Hypothesis) -> Miss:
        """From a sample of the outputs."""
        if (key := changes.identity(hypothesis)) not in self._misses:
            self._budget.check()
            found = self._between(self._supposed(hypothesis))
            start = min(self._start.ratio, 1 / unit_roundoff(self._dtype))
            self._misses[key] = replace(
                found, ratio=found.ratio * min(1.0, NEAR * _PROMISING / start if start else 1.0)
            )
        return self._misses[key]

    def stands(self, hypothesis: Hypothesis) -> bool:
        """Whether the target would pass against the source with these mistakes, on these inputs and on others."""
        # A twin runs on another runtime, whose own error in float32 can take most of the limit.
        near = THRESHOLD if self.both.target.side.unrounded is not None and self._measured.ratio > _FAR_OFF else NEAR
        if self.miss(hypothesis).ratio > min(near, self._start.ratio / 2):
            return False
        if (key := changes.identity(hypothesis)) not in self._stands:
            limit = min(near, self._measured.ratio / _CLEARER)
            self._stands[key] = self.passes(hypothesis, self.both.target, limit) and (
                self._second is None or self.passes(hypothesis, self._second, min(near, 2 * limit))
            )
        return self._stands[key]

    def passes(self, hypothesis: Hypothesis, target: ModelCall, limit: float) -> bool:
        return (both := self._tried(hypothesis, target)) is not None and self._agree(both, limit)

    def holds_here_too(self, hypothesis: Hypothesis) -> bool:
        """For one that has stood its tests on other inputs. The noise that is known already will mostly do."""
        if (both := self._tried(hypothesis, self.both.target)) is None:
            return False
        known = self._measured.expectation.outputs
        if all(name in both.values and both.values[name].shape == own.value.shape for name, own in known.items()):
            mistaken = Expectation({name: replace(own, value=both.values[name]) for name, own in known.items()})
            if self._measured.failed and not Measurement(mistaken, both.outputs, self._dtype).failed:
                return True
        return self._agree(both, THRESHOLD)

    def _tried(self, hypothesis: Hypothesis, target: ModelCall) -> ModelPair | None:
        self._budget.check()
        try:
            return self._pair(hypothesis, target)
        except Failed:
            return None

    def _agree(self, both: ModelPair, limit: float) -> bool:
        found = both.clear_pass(self._dtype)
        found = found if found and found.ratio <= limit else both.measure(self._dtype)
        return judge(found.comparison, found.coverage).status == "pass" and found.ratio <= limit

    @property
    def _ends(self) -> tuple[Arrays, Arrays]:
        """The outputs of the side that is changed, and those that it should come to give."""
        return self.both.values, self.both.outputs

    def _supposed(self, hypothesis: Hypothesis) -> Arrays:
        return self._oracle.supposed(self.both.source.inputs, hypothesis)

    def _pair(self, hypothesis: Hypothesis, target: ModelCall) -> ModelPair:
        source = ModelCall(self.both.source.side.supposing(hypothesis), target.inputs)
        return ModelPair(source, target, self.both.pairing)

    @cached_property
    def _second(self) -> ModelCall | None:
        source, target = self.both.source, self.both.target
        inputs = fresh(source.inputs, 0)
        if target.side.description.recorded:
            return None
        try:
            source.side.call(inputs)
            return ModelCall(target.side, inputs)
        except Failed:
            return None

    def _sample(self, name: str) -> tuple[Array, Expected, Array]:
        """Some places, their noise and the target's answer there. Padding is left out, since it may hold anything."""
        answer, inputs = self._ends[1][name], self.both.source.inputs
        expected = self._measured.expectation.outputs[name]
        shown = [name for name in masks(inputs) if inputs[name].shape == answer.shape[:2]]
        visible = np.all([inputs[mask] != ("padding" in mask) for mask in shown], axis=0)
        rows = np.flatnonzero(visible if visible.any() else ~visible)  # of so many elements each:
        width = answer.size // visible.size
        alike = self.both.outputs[name].shape == expected.value.shape
        is_sampled = rows.size * width > 2 * _SAMPLED
        chosen = np.random.default_rng(0).integers(rows.size * width, size=_SAMPLED)
        chosen = chosen if is_sampled else np.arange(rows.size * width)
        places = rows[chosen // width] * width + chosen % width
        if is_sampled and alike:
            deviation = expected.deviation(self.both.outputs[name]).reshape(visible.size, width)
            deviation[~visible.ravel() & visible.any()] = -1
            places = np.append(places, _largest(deviation.ravel()))
        noise = expected.noise
        if noise is not None:
            noise = noise.flat[places] if alike else np.full(places.size, np.median(noise))
        values = answer.flat[places]
        return places, Expected(value=values, dtype=expected.dtype, axes=[], noise=noise), values

    def _between(self, outputs: Arrays) -> Miss:
        if any(name not in outputs or outputs[name].shape != self._ends[1][name].shape for name in self._samples):
            return HOPELESS
        with np.errstate(all="ignore"):
            return miss.between((e, outputs[name].flat[at], a) for name, (at, e, a) in self._samples.items())


def _largest(values: Array) -> Array:
    """The places of as many as are sampled."""
    found = np.zeros(0, int)
    for start in range(0, values.size, blocks.LARGE):
        places = np.append(found, np.arange(start, min(start + blocks.LARGE, values.size)))
        found = places[np.argpartition(values[places], -_SAMPLED)[-_SAMPLED:]]
    return found
