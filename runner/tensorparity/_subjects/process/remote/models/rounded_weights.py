"""Finds the weights of a target that were rounded to fewer bits."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from . import contract, levels
from .recorder import Recorder
from .state import ModelState


def find(state: ModelState, names: Collection[str], inputs: Any) -> dict[str, tuple[Any, Any]]:
    """Those among the named ones, each with its step. With inputs, the matrices that it computes count too."""
    arrays, declared, unread = state.readable_weights(), state.steps, set[str]()
    found = {name: arrays[name] for name in (*declared, *names)}
    if inputs is not None and not declared and "tracing" in contract.defined(state.model):
        operands = _Operands(state.opened.reader, state.weights(), inputs, keep=())
        operands.computed, operands.stored = found, set()
        state.through(operands, inputs, [])
        unread = {name for name in names if arrays[name].dtype.kind != "f"} - operands.stored
    steps = {name: declared[name] if name in declared else levels.step(found[name]) for name in found.keys() - unread}
    return {name: (array.astype("f4"), steps[name]) for name, array in found.items() if steps.get(name) is not None}


def among_constants(state: ModelState, inputs: dict[str, Any]) -> bool:
    """Whether it reads a table in half precision that is none of its weights."""
    recorder = Recorder(state.opened.reader, state.weights(), inputs, keep=())
    recorder.surveying = True
    state.through(recorder, inputs, [])
    arrays = (recorder.reader.read(tensor)[0] for _, tensor in recorder.constants.values())
    return any(a.dtype.kind == "f" and levels.half(a) and not levels.on_grid(a) for a in arrays)


class _Operands(Recorder):
    """Finds what the ops read beside the activations. A weight that is dequantised in the call shows only there."""

    computed: dict[str, Any]
    stored: set[str]  # the weights that are read as they are

    def op(self, name: str, inputs: Any, *others: Any, **details: Any) -> None:
        before = len(self.nodes)
        super().op(name, inputs, *others, **details)
        if len(self.nodes) == before or not self.nodes[-1]["fed"]:
            return
        for tensor in self.reader.tensors(inputs):
            origin = self._origin(tensor)
            if tensor is self._weights.get(str(origin)):
                self.stored.add(str(origin))
            elif origin is not None and (isinstance(origin, str) or not self.nodes[origin]["fed"]):
                array = self.reader.read(tensor)[0]
                if array.dtype.kind == "f" and levels.on_grid(array):
                    self.computed[f"the matrix of {self.nodes[-1]['site'].replace('|', ' ').strip()}"] = array.copy()
