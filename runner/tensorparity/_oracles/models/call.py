"""A model on one set of inputs, with all that has been asked of it, so that no question is put twice."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tensorparity._oracles.models import fingerprint, noise, padding
from tensorparity._subjects.models.side import Jitter, Side
from tensorparity._subjects.process.model import Arrays, Failed, Offer, Run
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import WIDE
from tensorparity_core.expected import Expectation
from tensorparity_reports.results.compared import Culprit

_TRACED_RUNS = 2  # a fingerprint pools over a whole tensor, so few are enough
_MORE_RUNS = 5


class ModelCall:
    def __init__(self, side: Side, inputs: Arrays, answer: Run | None = None, like: "ModelCall | None" = None) -> None:
        """`like` is the same model without a supposed mistake, whose inner noise serves this one too."""
        self._like = like
        self.side = side
        self.inputs = inputs
        self.answer = answer or side.call(inputs)
        self._expectations: dict[tuple[str, bool], Expectation | None] = {}
        self._first_jittered: dict[Jitter, Arrays] = {}
        self._trace_noise: dict[str, Array] = {}

    @cached_property
    def exact(self) -> Arrays:
        """Its answer in float64, where that counts and is near its own. The noise then holds its own rounding too."""
        side, own = self.side, self.answer.outputs
        if not side.is_precise or side.edits or side.rounding or side.feeding or not side.can("convert"):
            return own
        try:
            wide = side.in_float64(self.inputs)
        except Failed:
            return own
        return own | {name: wide[name] for name in own if name in wide and noise.is_finer(wide[name], own[name])}

    def forward(self) -> "ModelCall":
        """The same call without its backward pass."""
        return ModelCall(replace(self.side, backward=None), self.inputs)

    def outputs_for(self, inputs: Arrays) -> Arrays:
        """Raises Failed."""
        return self.side.call(inputs).outputs

    @cached_property
    def padding(self) -> Arrays:
        """By output, the elements that it shows to be padding."""
        return padding.of_outputs(self.outputs_for, self.inputs, self.answer.outputs)

    def jittered(self, jitter: Jitter) -> Arrays:
        """Nothing, where the model cannot stand being jittered."""
        if jitter in self._first_jittered:
            return self._first_jittered.pop(jitter)
        try:
            return self.side.call(self.inputs, jitter).outputs
        except Failed:
            return {}

    def expectation(self, dtype: str, closely: bool = False) -> Expectation | None:
        """`closely` takes more runs. In a wide dtype or a kernel it moves each op's result too."""
        if (dtype, closely) not in self._expectations and not self.side.description.recorded:
            # A gradient that cancels out exactly shows no noise unless its terms are moved.
            is_thorough = closely if dtype in WIDE else self.side.backward or (closely and self.side.is_precise)
            run = self.jittered_throughout if is_thorough else self.jittered
            outputs = self.exact
            self._expectations[dtype, closely] = noise.measure(run, outputs, outputs, dtype, _MORE_RUNS * closely)
        return self._expectations.get((dtype, closely))

    def least_noise(self, dtype: str) -> Expectation | None:
        """The `expectation` as it would be if only the first of its runs moved anything."""
        first, outputs = Jitter(0, dtype), self.exact
        self._first_jittered[first] = self.jittered(first)
        return noise.measure(lambda jitter: self._first_jittered.get(jitter, {}), outputs, outputs, dtype)

    @cached_property
    def _traced(self) -> Run | str:
        if not self.side.can("tracing"):
            return "its loader cannot trace it"
        try:
            return self.side.trace(self.inputs)
        except Failed as failure:
            return f"tracing it failed with {failure}"

    @property
    def trace(self) -> Run | None:
        return self._traced if isinstance(self._traced, Run) else None

    @property
    def why_no_trace(self) -> str:
        return self._traced if isinstance(self._traced, str) else ""

    @cached_property
    def offers(self) -> list[Offer]:
        """The mistakes that can be made inside it."""
        return self.side.survey(self.inputs) if self.trace else []

    def trace_noise(self, dtype: str) -> Array:
        """For each node, as `fingerprint.moves` gives it."""
        assert self.trace
        if self._like and self._like.trace:
            known = dict(zip(fingerprint.keys(self._like.trace.nodes), self._like.trace_noise(dtype), strict=True))
            usual = np.median(self._like.trace_noise(dtype), axis=0)
            return np.array([known.get(key, usual) for key in fingerprint.keys(self.trace.nodes)])
        if dtype not in self._trace_noise:
            runs = (self.side.trace(self.inputs, Jitter(seed, dtype)) for seed in range(_TRACED_RUNS))
            moves = [fingerprint.moves(self.trace.nodes, run.nodes) for run in runs]
            self._trace_noise[dtype] = np.sqrt(np.mean(np.square(moves), axis=0))
        return self._trace_noise[dtype]

    def unsteadiness(self, dtype: str) -> Culprit | bool:
        """Whether a second call gives another answer, and at which op that starts if it can be traced."""
        if self.side.description.recorded or not noise.differ(
            self.answer.outputs, self.outputs_for(self.inputs), dtype
        ):
            return False
        if self.trace is None:
            return True
        try:
            moved = fingerprint.moves(self.trace.nodes, self.side.trace(self.inputs).nodes).max(axis=1, initial=0.0)
        except Failed:
            return True
        nodes = [self.trace.nodes[number] for number in np.flatnonzero(moved > 1e-3 * moved.max(initial=0.0))]
        return Culprit(layer=nodes[0].layer, op=nodes[0].op, target=nodes[0].where) if nodes else True

    def jittered_throughout(self, jitter: Jitter) -> Arrays:
        """It moves each op's result too, where the model can be traced."""
        try:
            is_traced = self.side.can("tracing") if self.side.backward else self.trace
            return self.side.trace(self.inputs, jitter, keep=()).outputs if is_traced else self.jittered(jitter)
        except Failed:
            return {}
