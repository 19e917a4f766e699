"""Measures the gain that a model gives each channel right after a weight, which an export may fold into that weight."""

from __future__ import annotations

from typing import Any

import numpy as np

from .recorder import Recorder
from .state import ModelState

_SAMPLED = 4096  # values of a channel
_STRAIGHT = 1e-5  # of the largest value; float32 leaves less beside a straight line


def gains(source: ModelState, inputs: dict[str, Any]) -> dict[str, Any]:
    """By weight, one for each of its output channels."""
    watcher = _Scalings(source.opened.reader, source.weights(), inputs, keep=())
    watcher.gains, watcher.made_by = {}, {}
    source.through(watcher, {name: array.copy() for name, array in inputs.items()}, [])
    return watcher.gains


class _Scalings(Recorder):
    gains: dict[str, Any]
    made_by: dict[int, str]  # by node, the matrix whose result it is, but for a shift

    def op(self, name: str, inputs: Any, outputs: Any, *others: Any, **details: Any) -> None:
        number = len(self.nodes)
        super().op(name, inputs, outputs, *others, **details)
        if len(self.nodes) == number or not self.nodes[-1]["fed"]:
            return
        matrices = [own for own in self.nodes[-1]["weights"] if len(self._weights[own].shape) > 1]
        fed = [t for t in self.reader.tensors(inputs) if (n := self.node(t)) is not None and self.nodes[n]["fed"]]
        if len(matrices) == 1:
            self.made_by[len(self.nodes) - 1] = matrices[0]
        elif len(fed) == 1 and (weight := self.made_by.get(self.node(fed[0]) or 0)):
            before, after = (self.reader.read(tensor)[0] for tensor in (fed[0], self.reader.tensors(outputs)[-1]))
            if (slopes := _slopes(before, after)) is None:
                return
            if np.allclose(slopes, 1):  # as after a bias
                self.made_by[len(self.nodes) - 1] = weight
            else:
                self.gains[weight] = slopes


def _slopes(before: Any, after: Any) -> Any:
    """None unless each channel of the one is a straight line of the other's."""
    if before.shape != after.shape or after.ndim < 2 or after.dtype.kind != "f" or np.may_share_memory(before, after):
        return None
    for axis in (1, -1):
        x, y = (np.moveaxis(a, axis, 0).reshape(a.shape[axis], -1)[:, :_SAMPLED] for a in (before, after))
        x, y = (rows - rows.mean(axis=1, keepdims=True, dtype=np.float64) for rows in (x, y))
        slopes = (x * y).sum(axis=1) / np.maximum((x * x).sum(axis=1), 1e-300)
        is_straight = np.abs(y - slopes[:, None] * x).max() <= _STRAIGHT * np.abs(after).max()
        if x.shape[1] > 2 and is_straight:
            return slopes
    return None
