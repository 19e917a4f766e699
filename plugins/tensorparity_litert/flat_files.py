"""A .tflite file as objects: its tensors, their scales, and the names of its ends and ops."""

from __future__ import annotations

import re
import struct
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

__all__ = ["schema"]

_TYPES: dict[int, str] = {number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()}
_OPS = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
_ACTIVATIONS = {number: name for name, number in vars(schema.ActivationFunctionType).items() if name.isupper()}
_MAGIC = b"TFL3"
_WITHOUT_SIGNATURE = re.compile(r"^serving_default_|:0$")
_NUMBERED = re.compile(r"(?:(?:Stateful)?PartitionedCall|Identity)[:_]?(\d*)")


class FlatFile:
    def __init__(self, content: bytearray) -> None:
        """Its constants are views of `content`, so the two change together."""
        self.content = content
        self.model = schema.ModelT.InitFromPackedBuf(content)
        signatures = self.model.signatureDefs or []
        self.signature = min(signatures, key=lambda own: own.signatureKey != b"serving_default", default=None)
        self.number = self.signature.subgraphIndex if self.signature else 0
        self.graph = self.model.subgraphs[self.number]
        if any(buffer.offset + buffer.size > len(content) for buffer in self.model.buffers):
            raise ValueError("a weight lies past its end")

    @property
    def inputs(self) -> dict[str, int]:
        """The numbers of their tensors. A signature sorts its names as text, and these are in the graph's order."""
        named = {own.tensorIndex: own.name.decode() for own in self.signature.inputs} if self.signature else {}
        found = {named.get(n) or _WITHOUT_SIGNATURE.sub("", self.name(n)): int(n) for n in self.graph.inputs}
        return _by_number(found)

    @property
    def outputs(self) -> dict[str, int]:
        if self.signature:
            return _by_number({own.name.decode(): own.tensorIndex for own in self.signature.outputs})
        names = [self.name(number) for number in self.graph.outputs]
        names = [f"output_{own[1] or 0}" if (own := _NUMBERED.fullmatch(name)) else name for name in names]
        return _by_number(dict(zip(names, map(int, self.graph.outputs))))

    def name(self, number: int) -> str:
        return str((self.graph.tensors[number].name or b"").decode(errors="replace") or f"tensor {number}")

    def op_name(self, op: Any) -> str:
        code = self.model.operatorCodes[op.opcodeIndex]
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        return str(code.customCode.decode(errors="replace") if code.customCode else _OPS.get(number, f"op {number}"))

    def call(self, op: Any) -> str:
        settings = dict(getattr(op.builtinOptions or op.builtinOptions2, "__dict__", {}))
        if "fusedActivationFunction" in settings:
            settings["fusedActivationFunction"] = _ACTIVATIONS.get(settings["fusedActivationFunction"])
        return f"{self.op_name(op)}({', '.join(f'{key}={value}' for key, value in settings.items())})"

    def stored(self, tensor: Any) -> Any:
        """A constant's values, or its bytes by row where they are packed. None for any other tensor."""
        buffer = self.model.buffers[tensor.buffer]
        data = np.frombuffer(self.content, np.uint8, buffer.size, buffer.offset) if buffer.offset > 1 else buffer.data
        if data is None or not len(data) or tensor.sparsity or dtype(tensor) in ("string", "bfloat16"):
            return None
        if dtype(tensor) in ("int4", "uint4", "int2"):
            return data.reshape(tensor.shape[0] if len(data) % tensor.shape[0] == 0 else 1, -1)
        return data.view(dtype(tensor)).reshape(shape(tensor))


def read(path: str) -> FlatFile:
    with open(path, "rb") as file:
        content = bytearray(file.read())
    if content[4:8] != _MAGIC:
        raise NotImplementedError(f"{path} is no LiteRT model. Download or convert it again.")
    try:
        return FlatFile(content)
    except (struct.error, LookupError, TypeError, ValueError) as error:
        raise NotImplementedError(f"{path} is truncated or damaged. Download or convert it again.") from error


def packed(model: Any) -> FlatFile:
    builder = flatbuffers.Builder(sum(len(own.data) for own in model.buffers if own.data is not None) + 2**20)
    builder.Finish(model.Pack(builder), file_identifier=_MAGIC)
    return FlatFile(builder.Output())


def dtype(tensor: Any) -> str:
    return _TYPES.get(tensor.type, "unknown")


def shape(tensor: Any) -> tuple[int, ...]:
    return () if tensor.shape is None else tuple(map(int, tensor.shape))


def is_quantised(tensor: Any) -> bool:
    own = tensor.quantization
    return "int" in dtype(tensor) and own is not None and (own.scale is not None or own.details is not None)


def scale_and_zero(tensor: Any) -> tuple[Any, Any]:
    """Those of the whole tensor or of each channel, ready to be broadcast."""
    own = tensor.quantization
    later_axes = [1] * (len(shape(tensor)) - own.quantizedDimension - 1)
    arrays = (np.array(0 if array is None else array, np.float32) for array in (own.scale, own.zeroPoint))
    scale, zero = (array.reshape(-1, *later_axes) if array.size > 1 else array.reshape(()) for array in arrays)
    return scale, zero


def to_floats(tensor: Any, array: Any) -> Any:
    if not is_quantised(tensor):
        return array
    scale, zero = scale_and_zero(tensor)
    return np.asarray((array.astype(np.float32) - zero) * scale)


def to_codes(tensor: Any, array: Any) -> Any:
    if not is_quantised(tensor):
        return array
    (scale, zero), limits = scale_and_zero(tensor), np.iinfo(dtype(tensor))
    return np.asarray((np.rint(array / scale) + zero).clip(limits.min, limits.max), dtype(tensor))


def _by_number(ends: dict[str, int]) -> dict[str, int]:
    """Names that differ only in a number, as args_2 and args_10 do, are put in that order."""
    if len({re.sub(r"\d+", "", name) for name in ends}) > 1:
        return ends
    return dict(sorted(ends.items(), key=lambda item: list(map(int, re.findall(r"\d+", item[0])))))
