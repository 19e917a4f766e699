"""Gives some steps of a model the range of float16, to see what that does to its outputs."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import numpy as np

from .contract import LoadedModel
from .memory import Memory
from .recorder import Recorder
from .tensors import Reader

_HALF = np.finfo(np.float16)


def call(model: LoadedModel, reader: Reader, inputs: dict[str, Any], sites: Collection[str]) -> dict[str, Any]:
    """Its outputs, and the sites whose results could be changed. Each changed element is put back afterwards."""
    with ExitStack() as undo:
        limiter = _Limiter(reader, dict(model.weights()), inputs, set(sites), undo)
        with model.tracing(limiter):
            result = model(inputs)
        outputs = {name: array for name, (array, _) in reader.outputs(result).items()}
    return {"outputs": outputs, "limited": limiter.limited}


class _Limiter(Recorder):
    replaces = True

    def __init__(
        self, reader: Reader, weights: dict[str, Any], inputs: dict[str, Any], sites: set[str], undo: ExitStack
    ) -> None:
        super().__init__(reader, weights, inputs, keep=())
        self._sites = sites
        self._undo = undo
        self.limited: list[str] = []

    def _add(self, tensor: Any, array: Any, dtype: str, **node: Any) -> None:
        super()._add(tensor, array, dtype, **node)
        if node.get("site") not in self._sites or array.dtype.kind != "f":
            return
        is_view = np.may_share_memory(array, self.reader.read(tensor)[0])
        if not (is_view and Memory().is_ours(array)):
            return
        outside = (np.abs(array) > _HALF.max) | (np.abs(array) < _HALF.tiny)
        self._undo.callback(array.__setitem__, outside, array[outside])
        with np.errstate(all="ignore"):
            array[outside] = array[outside].astype(np.float16)
        self.limited.append(node["site"])
