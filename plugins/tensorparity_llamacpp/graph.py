"""Watches the nodes of a ggml graph while it is computed on the CPU."""

from __future__ import annotations

import ctypes
import math
import re
from typing import Any

import ml_dtypes
import numpy as np
from llama_cpp._ggml import libggml

_DTYPES = {0: np.float32, 1: np.float16, 26: np.int32, 27: np.int64, 30: ml_dtypes.bfloat16}  # by ggml's number
_INTEGERS = range(24, 28)
_VIEWS, _STORES = ("view", "reshape", "permute", "transpose"), ("set_rows", "cpy")
_NUMBERED = re.compile(r"-(\d+)")

libggml.ggml_op_desc.argtypes, libggml.ggml_op_desc.restype = [ctypes.c_void_p], ctypes.c_char_p
libggml.ggml_nbytes.argtypes, libggml.ggml_nbytes.restype = [ctypes.c_void_p], ctypes.c_size_t


class Tensor(ctypes.Structure):
    """The start of a ggml_tensor."""

    _fields_ = (
        ("type", ctypes.c_int),
        ("buffer", ctypes.c_void_p),
        ("ne", ctypes.c_int64 * 4),
        ("nb", ctypes.c_size_t * 4),
        ("op", ctypes.c_int),
        ("op_params", ctypes.c_int32 * 16),
        ("flags", ctypes.c_int32),
        ("src", ctypes.c_void_p * 10),
        ("view_src", ctypes.c_void_p),
        ("view_offs", ctypes.c_size_t),
        ("data", ctypes.c_void_p),
        ("name", ctypes.c_char * 64),
    )

    @property
    def address(self) -> int:
        return ctypes.addressof(self)

    @property
    def operation(self) -> str:
        return str(libggml.ggml_op_desc(self.address).decode().lower())

    @property
    def operands(self) -> list[Tensor]:
        return [Tensor.from_address(address) for address in self.src if address]

    @property
    def owner(self) -> Tensor:
        """The tensor whose memory it shows."""
        return Tensor.from_address(self.view_src) if self.view_src else self

    @property
    def label(self) -> str:
        return str(self.name.decode(errors="replace"))

    @property
    def is_floating(self) -> bool:
        """Quantised values count too."""
        return self.type not in _INTEGERS

    @property
    def shape(self) -> tuple[int, ...]:
        """ggml counts axes from the last, and fills up to four with ones."""
        axes = max([axis + 1 for axis, size in enumerate(self.ne) if size != 1], default=1)
        return tuple(self.ne[:axes][::-1])

    def content(self) -> Any:
        """The bytes of its own memory."""
        return np.frombuffer((ctypes.c_char * libggml.ggml_nbytes(self.address)).from_address(self.data), np.uint8)

    def array(self) -> Any:
        shape = self.shape
        return np.ndarray(shape, _DTYPES[self.type], self.content(), strides=self.nb[: len(shape)][::-1])


class Watcher:
    """Each node comes to `before` once all earlier ones are computed, and to `after` once it is."""

    def before(self, node: Tensor) -> None:
        pass

    def after(self, node: Tensor) -> None:
        pass


class UnroundedGelu(Watcher):
    """ggml looks a GELU up in a table of float16 values. A twin must not round, so it gets the table's formula."""

    OPERATIONS = frozenset({"gelu", "geglu"})
    _result: Any = None

    def before(self, node: Tensor) -> None:
        if node.operation not in self.OPERATIONS:
            return
        x, *gates = (operand.array() for operand in node.operands)
        if node.operation == "geglu" and not gates:
            x, *gates = np.split(x, 2, axis=-1)[:: -1 if node.op_params[1] else 1]
        self._result = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) * math.prod(gates)

    def after(self, node: Tensor) -> None:
        if self._result is not None:
            node.array()[...], self._result = self._result, None


class Reporter(Watcher):
    """Tells a recorder of each node that depends on the tokens."""

    def __init__(self, recorder: Any, ids: Any, weights: dict[str, Any]) -> None:
        self._recorder, self._ids, self._weights = recorder, ids, weights
        self._made: dict[int, Any] = {}  # by a node's address, the array that was reported for its values
        recorder.layer = ""

    def after(self, node: Tensor) -> None:
        operation, operands = node.operation, node.operands
        fed = [array for array in map(self._reported, operands) if array is not None]
        if not fed:
            return
        if operation in (*_VIEWS, *_STORES) or node.type not in _DTYPES:
            self._made[(node.owner if operation in _STORES else node).address] = self._made[node.address] = fed[0]
            return
        names = [operand.owner.label for operand in operands if operand.owner.label in self._weights]
        if block := _NUMBERED.search(node.label):
            self._recorder.layer = f"blk.{block[1]}"
        elif names:
            self._recorder.layer = ".".join(names[0].split(".")[: 2 if names[0].startswith("blk.") else 1])
        array = self._made[node.address] = node.array()
        call = f"{operation}({', '.join(operand.label for operand in operands)})"
        inputs = [*fed, *(self._weights[name] for name in names)]
        self._recorder.op(operation, inputs, array, call=call, place=f"{node.label} ({operation})", fresh=True)
        self._recorder.going_on(array, lambda values: _filled(array, values))

    def _reported(self, operand: Tensor) -> Any:
        return self._ids if operand.label == "inp_tokens" else self._made.get(operand.address)


def _filled(array: Any, values: Any) -> Any:
    array[...] = values
    return array
