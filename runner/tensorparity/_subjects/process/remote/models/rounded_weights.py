"""Finds the weights of a target that were rounded to fewer bits."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial
from typing import Any, Callable

import numpy as np

from . import contract, levels
from .recorder import Recorder
from .state import ModelState

_OWNER = re.compile(r"[./][^./]*$")  # what follows the name of a weight's layer
_FULL = 126  # a channel that has a scale of its own fills the range of int8


def find(state: ModelState, names: Collection[str], inputs: Any) -> dict[str, tuple[Any, Callable[[], Any]]]:
    """Those among the named, each with what gives its step. With inputs, the matrices that it computes count too."""
    arrays, declared, unread = state.readable_weights(), state.steps, set[str]()
    found = {name: arrays[name] for name in (*declared, *names)}
    if inputs is not None and not declared and "tracing" in contract.defined(state.model):
        operands = _Operands(state.opened.reader, state.weights(), inputs, keep=())
        operands.computed, operands.stored = found, set()
        state.through(operands, inputs, [])
        unread = {name for name in names if arrays[name].dtype.kind != "f"} - operands.stored
    # A step can be as large as its weight, so it is worked out anew when it is asked for.
    steps: dict[str, Callable[[], Any]] = {name: partial(declared.get, name) for name in declared}
    others = [name for name in found if name not in steps and name not in unread and _step(found[name]) is not None]
    steps |= {name: partial(_step, found[name]) for name in others}
    for name in [name for name in others if found[name].dtype == np.int8]:
        for scale, step in _scale_of(name, arrays):
            found[name], steps[name] = found[name] * step, step.view
            steps.pop(scale, None)
    return {name: (array, steps[name]) for name, array in found.items() if name in steps}


def _step(weight: Any) -> Any:
    return levels.step(np.asarray(weight))


def _scale_of(name: str, arrays: dict[str, Any]) -> list[tuple[str, Any]]:
    """The one weight beside these codes that can be the scale of their channels, with the step that it gives."""
    codes, found = arrays[name], []
    beside = [other for other in arrays if other != name and _OWNER.sub("", other) == _OWNER.sub("", name)]
    for axis in (0, codes.ndim - 1) if codes.ndim > 1 and all(arrays[own].dtype.kind == "f" for own in beside) else ():
        others = tuple(other for other in range(codes.ndim) if other != axis)
        tops = np.maximum(codes.max(others, keepdims=True), ~codes.min(others, keepdims=True))
        for other in beside if tops.min() >= _FULL else ():
            if arrays[other].size == tops.size and arrays[other].min() > 0:
                scale = arrays[other].astype(np.float32).reshape(tops.shape)
                found.append((other, scale if np.median(scale) < 1 else 1 / scale))  # some divide by it
    return found if len(found) == 1 else []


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
            if origin is None or (isinstance(origin, int) and self.nodes[origin]["fed"]):
                continue
            array = self.reader.read(tensor)[0]
            if isinstance(origin, str) and (tensor is self._weights[origin] or (array == np.rint(array)).all()):
                self.stored.add(origin)  # perhaps cast
            elif array.dtype.kind == "f" and levels.on_grid(array):
                layer, op, turn = self.nodes[-1]["site"].split("|")
                self.computed[f"{layer} ({op}{'' if turn == '1' else f' {turn}'})".strip()] = array.copy()
