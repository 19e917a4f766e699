"""Runs a graph's float16 nodes one at a time, so that each result really is stored in float16.

Within one session, ONNX Runtime's CPU passes float32 from one such node to the next, and so hides an overflow.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from .stepping import SteppedGraph, _reads


class HalfGraph(SteppedGraph):
    kept: frozenset[str] = frozenset()  # the names of nodes that compute in float32, whatever the graph says

    def run(self, inputs: dict[str, Any], recorder: Any) -> dict[str, Any]:
        self._widened: set[str] = set()  # the tensors that are float32 only because a kept node made them
        outputs = super().run(inputs, recorder)
        return {name: _rounded(value) if name in self._widened else value for name, value in outputs.items()}

    def _run_part(self, part: Sequence[Any], values: dict[str, Any], recorder: Any, key: str) -> None:
        read = [values.get(name) for node in part for name in _reads(node)]
        has_half = any(map(_is_half, read)) or any(map(_casts_to_half, part))
        if not (self.kept or (recorder and (has_half or recorder.replaces))):
            super()._run_part(part, values, recorder, key)
            return
        cached = self._sessions
        try:
            for node in part:
                self._sessions = {}  # each has its own threads, so one for every node would be too many to keep
                super()._run_part([node], values, recorder, key)
        finally:
            self._sessions = cached

    def _step(self, part: Sequence[Any], values: dict[str, Any], key: str) -> dict[str, Any]:
        if not self.kept:
            return super()._step(part, values, key)
        (node,) = part
        feeds = {name: values[name] for name in _reads(node)}
        halves = [name for name, value in feeds.items() if _is_half(value) or name in self._widened]
        if (node.name or node.output[0]) not in self.kept:
            return super()._step(part, {**feeds, **{name: _rounded(feeds[name]) for name in halves}}, key)
        gives_half = _casts_to_half(node) if node.op_type == "Cast" else bool(halves)
        if _casts_to_half(node):
            node = helper.make_node("Cast", node.input, node.output, to=TensorProto.FLOAT)
        made = super()._step([node], {**feeds, **{name: feeds[name].astype(np.float32) for name in halves}}, key)
        if gives_half:
            self._widened.update(name for name, value in made.items() if getattr(value, "dtype", None) == np.float32)
        return made


def _is_half(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float16


def _casts_to_half(node: Any) -> bool:
    return node.op_type == "Cast" and any(a.name == "to" and a.i == TensorProto.FLOAT16 for a in node.attribute)


def _rounded(array: Any) -> Any:
    with np.errstate(over="ignore"):
        return array.astype(np.float16, copy=False)
