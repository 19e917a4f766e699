"""Has llama.cpp compute on float32 weights, by pointing its tensors at their dequantised values."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from llama_cpp._ggml import libggml

from .graph import Tensor, Watcher

THREADS = int(os.environ.get("OMP_NUM_THREADS") or 1)
_F32 = 0
_POOL = ThreadPoolExecutor(THREADS)


class _Traits(ctypes.Structure):
    """The start of a ggml_type_traits."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("block", ctypes.c_int64),
        ("interleaved", ctypes.c_int64),
        ("size", ctypes.c_size_t),
        ("is_quantised", ctypes.c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)),
    )


libggml.ggml_get_type_traits.argtypes, libggml.ggml_get_type_traits.restype = [ctypes.c_int], ctypes.POINTER(_Traits)


def is_large(weights: int) -> bool:
    return 4 * weights > float(os.environ.get("TENSORPARITY_HELD_MB", "1024")) * 2**20


class Packed:
    """A weight in the file's format. To the server it is a deferred weight."""

    dtype = "float32"

    def __init__(self, tensor: Tensor) -> None:
        self.shape = tensor.shape
        self.stored = tensor.content().reshape(*self.shape[:-1], -1)
        self.values: Any = self.widened
        self._to_float: Any = (
            None if tensor.type == _F32 else libggml.ggml_get_type_traits(tensor.type).contents.to_float
        )

    def widened(self, index: Any) -> Any:
        if isinstance(index, tuple):
            rows = self.widened(index[0])
            return rows[(slice(None) if isinstance(index[0], slice) else np.arange(len(rows)), *index[1:])]
        codes = np.ascontiguousarray(self.stored[index])
        if self._to_float is None:
            return codes.view(np.float32).copy()
        values = np.empty((*codes.shape[:-1], self.shape[-1]), np.float32)
        shares = (np.array_split(array.reshape(-1, array.shape[-1]), THREADS) for array in (codes, values))
        list(_POOL.map(lambda own, into: self._to_float(own.ctypes.data, into.ctypes.data, into.size), *shares))
        return values


class Survey(Watcher):
    """Finds the weights and the ops. Each weight is widened for good, but for the matrices of a large model."""

    def __init__(self, names: Container[str], defers: bool) -> None:
        self._names, self._defers = names, defers
        self.weights: dict[str, Any] = {}
        self.operations: set[str] = set()

    def before(self, node: Tensor) -> None:
        self.operations.add(node.operation)
        for operand in (operand for operand in node.operands if operand.label in self._names):
            weight = self.weights.get(operand.label)
            if not operand.is_floating:
                self.weights[operand.label] = operand.array()
                continue
            weight = Packed(operand) if weight is None else weight
            is_whole_matrix = len(weight.shape) > 1 and min(weight.shape) > 1 and not node.view_src
            if isinstance(weight, Packed) and not (self._defers and is_whole_matrix):
                weight = weight.widened(...)
            if not isinstance(weight, Packed):
                _point(operand, weight)
            self.weights[operand.label] = weight


class Widener(Watcher):
    """Widens each matrix only while a node reads it."""

    def __init__(self, weights: dict[str, Any]) -> None:
        self._packed = {name: weight for name, weight in weights.items() if isinstance(weight, Packed)}
        self._pointed: list[tuple[Tensor, bytes, Any]] = []  # each with what it was, and what it points at

    def before(self, node: Tensor) -> None:
        self._point_back()  # an exception may have come between a node's two calls
        for operand in node.operands if not self._looks_up(node) else ():
            if operand.label in self._packed:
                self._pointed.append((operand, bytes(operand), self._packed[operand.label].values(...)))
                _point(operand, self._pointed[-1][2])

    def after(self, node: Tensor) -> None:
        self._point_back()
        if self._looks_up(node):
            table, ids = self._packed[node.operands[0].label], node.operands[1].array()
            ids = ids.clip(0, table.shape[0] - 1)  # a branch that the graph does not take has ids that nothing has set
            node.array()[...] = table.values(ids).reshape(node.shape)

    def _looks_up(self, node: Tensor) -> bool:
        table = self._packed.get(node.operands[0].label) if node.operation == "get_rows" else None
        return table is not None and len(table.shape) == 2

    def _point_back(self) -> None:
        while self._pointed:
            tensor, before, _ = self._pointed.pop()
            ctypes.memmove(tensor.address, before, len(before))


def _point(tensor: Tensor, values: Any) -> None:
    tensor.type, tensor.data = _F32, values.ctypes.data
    tensor.nb[:] = np.cumprod([4, *tensor.ne[:3]]).tolist()
