"""The source model or dump as an oracle. It answers each set of inputs once for all targets."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.environments import machine
from tensorparity._subjects.models.binding import Misfit, describe
from tensorparity._subjects.models.loaded import Loaded
from tensorparity._subjects.models.side import ModelEdit, Side
from tensorparity._subjects.process import model
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Arrays, Failed, Run
from tensorparity._subjects.process.remote.models.answers import OutputsTooLarge
from tensorparity._subjects.process.remote.models.backward import Backward
from tensorparity._subjects.process.remote.models.sequences import Feeding
from tensorparity._subjects.process.remote.models.shelf import Shelf
from tensorparity._subjects.variant import GPU
from tensorparity_core import blocks
from tensorparity_core.errors import UsageError
from tensorparity_core.pace import Pace
from tensorparity_core.suspects import Hypothesis
from tensorparity_core.text import gigabytes, one_line
from tensorparity_reports.results.compared import Culprit

_SMALL = 2_000_000  # weights
_COPIES = 10  # of the outputs, in the judge and in the two models' processes


class ModelOracle:
    def __init__(self, loaded: Loaded, is_precise: bool, announce: Callable[[str], None]) -> None:
        """A precise one also answers in float64, if it is small."""
        self.loaded = loaded
        self.pace = Pace(announce)  # while the cases are chosen
        self._is_precise = is_precise and self.is_small
        self.death: Died | None = None  # on the first inputs, after which it is asked nothing more
        self.unsteady: Culprit | bool = False
        self.versions = loaded.process().hello.versions
        self._answers: list[tuple[Arrays, Callable[[], Run]]] = []
        self._latest: ModelCall | None = None
        self._changed: Side | None = None
        if loaded.side.description.dtype not in (None, "float32") and loaded.side.can("convert"):
            loaded.convert("float32")
        self.dtype = loaded.side.dtype or loaded.side.description.dtype or "float32"

    def begin(self, inputs: Arrays, origin: str) -> Arrays | None:
        """Its answer to the first inputs, or None if they kill it. Raises UsageError if it refuses them."""
        try:
            reference = self._first(inputs)
            self.unsteady = reference.unsteadiness(self.dtype)
        except Died as death:
            self.death = death
            return None
        except Failed as failure:
            if failure.exception == OutputsTooLarge.__name__:
                raise self._too_large(inputs, str(failure)) from failure
            raise UsageError(
                f"The source {self.loaded.word} raises on the inputs {origin} ({describe(inputs)}): "
                f"{one_line(str(failure), 500).rstrip('.')}. Check their names, dtypes and shapes, or give others."
            ) from failure
        if not reference.answer.outputs:
            raise UsageError(f"The source {self.loaded.word} returns no array. Return one, or a tuple or dict of them.")
        size, memory = sum(array.nbytes for array in reference.answer.outputs.values()), machine.memory()
        if _COPIES * size > memory:
            need = f"about {gigabytes(_COPIES * size)} of memory, and this machine has {gigabytes(memory)}"
            raise self._too_large(inputs, f"its outputs take {gigabytes(size)}. Judging them needs {need}")
        self._keep(inputs, reference.answer)
        return reference.answer.outputs

    def _too_large(self, inputs: Arrays, why: str) -> UsageError:
        step = "Give fewer rows or positions, or return only a part of the outputs."
        return UsageError(f"The source {self.loaded.word} cannot be judged on {describe(inputs)}: {why}. {step}")

    def _first(self, inputs: Arrays) -> ModelCall:
        try:
            return self.reference(inputs)
        except Failed:
            if self.loaded.variant.on_gpu or GPU not in self.loaded.process().hello.devices:
                raise
        converted = self.loaded.side.dtype
        self.loaded.move_to(GPU)  # its kernels may exist only there
        if converted:
            self.loaded.convert(converted)
        return self.reference(inputs)

    @property
    def first_inputs(self) -> Arrays:
        return self._answers[0][0]

    @property
    def all_inputs(self) -> list[Arrays]:
        return [inputs for inputs, _ in self._answers]

    @property
    def first_outputs(self) -> Arrays:
        return self._answers[0][1]().outputs

    def supposed(self, inputs: Arrays, hypothesis: Hypothesis) -> Arrays:
        """Raises Failed where the source raises without any mistake."""
        try:
            return (self._changed or self.loaded.side).supposing(hypothesis).call(inputs).outputs
        except Failed:
            if hypothesis:
                return {}
            raise

    def changed_to(self, side: Side) -> Self:
        """The oracle whose `supposed` asks this form of the source, such as one with rounded weights."""
        changed = copy.copy(self)
        changed._changed = side
        return changed

    def answer(self, inputs: Arrays) -> Arrays | None:
        """Its outputs on inputs that we made up. None if it raises, or is not finite where it was on the first."""
        run = self._tried(inputs)
        return run.outputs if run else None

    def takes(self, inputs: Arrays) -> bool:
        """Whether it has an answer to inputs that we made up. The answer is kept."""
        if run := self._tried(inputs):
            self._keep(inputs, run)
        return run is not None

    def _keep(self, inputs: Arrays, run: Run) -> None:
        """Large outputs wait on the disk."""
        if sum(array.size for array in run.outputs.values()) <= blocks.LARGE:
            self._answers.append((inputs, lambda: run))
            return
        shelved, rest = {name: self._shelf.put(array) for name, array in run.outputs.items()}, replace(run, outputs={})
        self._answers.append((inputs, lambda: replace(rest, outputs={name: get() for name, get in shelved.items()})))

    @cached_property
    def _shelf(self) -> Shelf:
        return Shelf()

    def fits(self, inputs: Arrays) -> bool:
        """Whether it is made for so many positions."""
        limits = {parameter.name: parameter.longest or 0 for parameter in self.loaded.side.description.inputs}
        return not any(array.ndim > 1 and 0 < limits.get(name, 0) < array.shape[1] for name, array in inputs.items())

    def _tried(self, inputs: Arrays) -> Run | None:
        if not self.fits(inputs):
            return None
        try:
            run = self.loaded.side.call(inputs)
        except (Failed, Died, Misfit):
            return None
        return (
            run if all(name in run.outputs and np.isfinite(run.outputs[name]).all() for name in self._finite) else None
        )

    @cached_property
    def _finite(self) -> list[str]:
        return [name for name, array in self.first_outputs.items() if np.isfinite(array).all()]

    def reference(
        self,
        inputs: Arrays,
        feeding: Feeding | None = None,
        backward: Backward | None = None,
        edits: tuple[ModelEdit, ...] = (),
    ) -> ModelCall:
        """Only the latest is kept, since the targets take each case together. It gets any sequence whole."""
        feeding = feeding and feeding._replace(whole=True, after=0)
        side = replace(self.loaded.side, feeding=feeding, backward=backward, edits=edits, is_precise=self._is_precise)
        if self._latest is None or self._latest.inputs is not inputs or self._latest.side != side:
            self._latest = None  # its memory is needed
            answer = next((run() for given, run in self._answers if given is inputs and not edits), None)
            self._latest = ModelCall(side, inputs, answer)
        return self._latest

    @cached_property
    def weight_shapes(self) -> list[list[int]]:
        try:
            return list(model.ask(self.loaded.process(), "weight_shapes")["shapes"])
        except (Failed, Died):
            return []

    @property
    def is_small(self) -> bool:
        """Whether it has so few weights that more calls and larger inputs cost little."""
        return self.size < _SMALL

    @property
    def size(self) -> int:
        """The number of its weights."""
        return sum(map(math.prod, self.weight_shapes))

    def names(self, labels: list[int], of: int) -> list[str]:
        """What the model calls some of its labels."""
        named = self.loaded.side.description.labels
        return [named[label] if len(named) == of else str(label) for label in labels]
