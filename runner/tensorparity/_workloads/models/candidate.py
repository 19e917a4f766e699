"""A target: how its outputs pair with the source's, which cases it takes, and what it has shown so far."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tensorparity._judge.models import gradients, outputs
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._locate.wrong_step import Followed
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.models.binding import Misfit, unequal_axes
from tensorparity._subjects.models.loaded import Loaded
from tensorparity._subjects.models.side import Side
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Arrays, Failed, Run
from tensorparity._subjects.process.remote.models.backward import Backward
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._subjects.variant import COMPILE
from tensorparity._workloads.models import kernels, masking
from tensorparity._workloads.models.cases import ModelCase
from tensorparity_core.errors import UsageError
from tensorparity_core.text import listed


class Candidate:
    def __init__(self, loaded: Loaded, converts: bool) -> None:
        """`converts` says that the user chose the dtypes. Otherwise it runs in its own."""
        self.loaded = loaded
        self.description = loaded.side.description
        self.dtype = self.description.dtype if self.description.dtype in ("float16", "bfloat16") else "float32"
        self.states: dict[tuple[str, str, str], TargetState] = defaultdict(TargetState)  # by device, dtype and mode
        self.early: dict[tuple[str, str], Run | Died] = {}  # by device and case, what came before the run began
        self.lead: Lead | None = None  # from the latest case
        self.followed = Followed()  # likewise
        self.process: RunningSubject | None = None  # the run's, which it may replace between two questions
        self._converts = converts
        self._pairing: outputs.Pairing | None = None
        self._of_gradients: outputs.Pairing | None = None

    def running(self) -> RunningSubject:
        assert self.process
        return self.process

    def side(self, case: ModelCase) -> Side:
        dtype = case.dtype if self._converts else None
        side = replace(self.loaded.side, dtype=dtype, compiled=case.mode == COMPILE)
        return replace(
            side,
            feeding=case.feeding,
            layout=case.layout,
            edits=kernels.edits(case.variation, side),
            backward=self._backward(case),
        )

    def returns(self, output: str) -> bool:
        return self._pairing is None or output in self._pairing.names

    def gradient_pairing(self, source: ModelCall, own: ModelCall) -> outputs.Pairing:
        """It too is settled on the first answer."""
        if self._of_gradients is None:
            binding = own.side.binding(own.inputs)
            ours, theirs = (
                dict(zip(names := [weight.name for weight in side.weights], side.whole_weights(names), strict=True))
                for side in (source.side, own.side)
            )
            answers = source.answer.outputs, own.answer.outputs
            self._of_gradients = gradients.pair(answers, (ours, theirs), binding.names, binding.channels)
        return self._of_gradients

    def _backward(self, case: ModelCase) -> Backward | None:
        """Under its own names."""
        if case.backward is None:
            return None
        binding, names = self.loaded.side.binding(case.values), self._pairing.names if self._pairing else {}
        inputs = [binding.names[name] for name in case.backward.inputs if name in binding.names]
        return Backward(inputs, {name: names.get(name, name) for name in case.backward.outputs}, binding.channels)

    def is_for(self, case: ModelCase) -> bool:
        return self._converts or case.dtype == self.dtype

    def refusal(self, inputs: Arrays, variation: str) -> str | None:
        """Why it cannot be given the inputs of this variation. Only what it declares can be a reason."""
        if self.description.recorded:
            return "it is a dump, which answers the first inputs only"
        if self.description.skips_padding and variation in masking.OF_PADDING:
            return "its runtime never sees padding"
        try:
            feeds = self.loaded.side.binding(inputs).feeds
        except Misfit as misfit:
            return f"it {str(misfit).rstrip('.')}"
        unequal = unequal_axes(self.description, feeds)
        return unequal and f"it declares that two axes of {unequal} have one size"

    def begin(self, case: ModelCase, source: Arrays, source_word: str, source_recorded: bool) -> None:
        """Calls it once, so that outputs which cannot be compared are refused before the run begins."""
        key = self.loaded.variant.device, case.id
        try:
            self._prepare()
            answer = self.early[key] = self.side(case).call(case.values)
        except Died as death:
            self.early[key] = death
            return
        except Failed:  # which is a result
            return
        if self.description.recorded:
            check_dump(self.loaded.word, answer.outputs, case.values)
        if not self.pairing(source, answer.outputs, case.values, source_recorded).names:
            step = "Return the same outputs, under the same names or in the same order and shapes."
            if self.description.recorded or source_recorded:
                step = "Was the dump made from other inputs? Give those with --inputs, or feed it a run's inputs.npz."
            raise UsageError(
                f"{source_word} and {self.loaded.word} have no outputs in common: the one gives {_shapes(source)}, "
                f"and the other {_shapes(answer.outputs)}. {step}"
            )

    def _prepare(self) -> None:
        try:
            if self.loaded.side.can("prepare"):
                self.loaded.side.ask("prepare")
        except Failed as failure:
            if failure.unsupported:
                raise UsageError(str(failure)) from failure

    def pairing(self, source: Arrays, own: Arrays, inputs: Arrays, source_recorded: bool) -> outputs.Pairing:
        """It is settled on the first answer, so that a shape which is baked in shows as a wrong one."""
        if self._pairing is None:
            recorded = source_recorded, self.description.recorded
            source, own = (
                {name: array for name, array in side.items() if not (is_dump and _is_input(array, inputs))}
                for side, is_dump in zip((source, own), recorded, strict=True)
            )
            channels = None if self.description.recorded else self.loaded.side.binding(inputs).channels
            self._pairing = outputs.pair(source, own, channels, recorded)
        return self._pairing


def check_dump(word: str, dump: Arrays, inputs: Arrays) -> None:
    """A dump that holds its inputs must hold these."""
    for name, given in inputs.items():
        own = next((key for key in dump if key.rpartition("/")[2].rpartition(".")[2] == name or key == name), None)
        if own is not None and not _is_input(dump[own], {name: given}):
            raise UsageError(
                f"{word} was made from other inputs: its {own} is not this run's {name}. Give its own with "
                f"--inputs {word}, or feed the other program the inputs.npz of a run folder."
            )


def _is_input(array: np.ndarray, inputs: Arrays) -> bool:
    """It may have been flattened, moved to channels last, or rounded to half precision."""
    alike = [given for given in inputs.values() if given.size == array.size]
    layouts = [form for given in alike for form in (given, np.moveaxis(given, 1, -1) if given.ndim > 2 else given)]
    share = 0.01 if array.dtype.kind == "f" else 0.0
    return any(np.allclose(array.ravel(), form.ravel(), share, share / 100, equal_nan=True) for form in layouts)


def _shapes(arrays: Arrays) -> str:
    return listed(f"{name} {list(array.shape)}" for name, array in arrays.items()) or "no array"
