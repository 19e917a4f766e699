"""Rewrites a file to compute in float32 on its dequantised weights, with no activation rounded.

Every scale and zero point still does its work, so a wrong one stays wrong.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from . import flat_files
from .flat_files import FlatFile, dtype, is_quantised, scale_and_zero, schema

# Their kernels copy the codes of the first input, whatever the scales say.
_COPYING = (
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "GATHER", "TILE"),
    *("PAD", "PADV2", "MIRROR_PAD", "MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
)
_BIASED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_CASTS = ("QUANTIZE", "DEQUANTIZE", "CAST")


def unrounded(file: FlatFile, dequantising: bool) -> tuple[FlatFile, dict[int, Any]]:
    """The new file, and the step of each quantised weight of its graph, by the tensor's number.

    Without `dequantising`, only half precision is taken away.
    """
    if not any(_is_narrow(own, dequantising) for graph in file.model.subgraphs for own in graph.tensors):
        return file, {}
    rewritten = _Rewriting(FlatFile(file.content), dequantising)
    steps = [rewritten.rewrite(graph) for graph in rewritten.model.subgraphs]
    return flat_files.packed(rewritten.model), steps[file.number]


def _is_narrow(tensor: Any, dequantising: bool) -> bool:
    return dtype(tensor) == "float16" or (dequantising and is_quantised(tensor))


class _Rewriting:
    def __init__(self, file: FlatFile, dequantising: bool) -> None:
        self._file, self._dequantising = file, dequantising
        self.model = copy.copy(file.model)
        self.model.buffers, self.model.metadata, self.model.metadataBuffer = [schema.BufferT()], None, None

    def rewrite(self, graph: Any) -> dict[int, Any]:
        tensors, operators = graph.tensors, []
        narrow = {number for number, tensor in enumerate(tensors) if _is_narrow(tensor, self._dequantising)}
        for op in graph.operators or ():
            self._scale_bias(op, tensors, narrow)
        values = {number: self._values(tensor, number in narrow) for number, tensor in enumerate(tensors)}
        steps = {n: np.abs(scale_and_zero(tensors[n])[0]) for n in narrow if is_quantised(tensors[n])}
        steps = {number: step for number, step in steps.items() if values[number] is not None}
        for op in graph.operators or ():
            name, first, result = self._file.op_name(op), [*op.inputs, -1][0], [*op.outputs, -1][0]
            if name == "DEQUANTIZE" and first in narrow and values[first] is not None:
                values[result], values[first] = values[first], np.zeros(0, np.float32)
                tensors[result].name, tensors[first].shape = tensors[first].name, [0]
                steps.update({result: steps.pop(first)} if first in steps else {})
                continue
            operators.append(op)
            if name in _CASTS and narrow & {first, result}:
                op.opcodeIndex, op.builtinOptions, op.builtinOptionsType = self._code("CAST"), None, 0
            elif name in _COPYING and all(n in narrow and is_quantised(tensors[n]) for n in (first, result)):
                operators += self._reread(op, tensors, values)
        for number, tensor in enumerate(tensors):
            if number in narrow:
                tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
            tensor.buffer = self._buffer(values[number])
        graph.operators = operators
        return steps

    def _scale_bias(self, op: Any, tensors: list[Any], narrow: set[int]) -> None:
        """An integer kernel takes a bias in the scale of its products, whatever the bias says of itself."""
        if self._file.op_name(op) in _BIASED and len(op.inputs) > 2 and narrow.issuperset(op.inputs):
            given, weight, bias = (tensors[number].quantization for number in op.inputs)
            if given and weight and bias and weight.scale is not None:
                bias.scale = given.scale * weight.scale

    def _values(self, tensor: Any, is_narrow: bool) -> Any:
        """A constant that stays as it is comes as its bytes."""
        if not is_narrow:
            buffer = self._file.model.buffers[tensor.buffer]
            return self._file.stored(tensor) if buffer.offset > 1 else buffer.data
        in_blocks = is_quantised(tensor) and tensor.quantization.details
        if tensor.sparsity or in_blocks or dtype(tensor) in ("uint4", "int2"):
            raise NotImplementedError(f"the format of its {tensor.name.decode(errors='replace')} is not known")
        if (stored := self._file.stored(tensor)) is None:
            return None
        if dtype(tensor) == "int4":  # two in a byte, with the first in its lower half
            codes = np.stack([stored << 4, stored], axis=-1).view(np.int8).ravel() >> 4
            stored = codes[: np.prod(tensor.shape)].reshape(tensor.shape)
        return flat_files.to_floats(tensor, stored).astype(np.float32)

    def _reread(self, op: Any, tensors: list[Any], values: dict[int, Any]) -> list[Any]:
        """The ops that make of its result what its codes mean under their new scale and zero point."""
        result = op.outputs[0]
        (scale, zero), (new_scale, new_zero) = (scale_and_zero(tensors[n]) for n in (op.inputs[0], result))
        if scale.size > 1 or (np.allclose(scale, new_scale, 1e-5, 0) and np.array_equal(zero, new_zero)):
            return []

        def added(value: Any) -> int:
            tensors.append(schema.TensorT())
            tensors[-1].name, tensors[-1].shape, values[len(tensors) - 1] = tensors[result].name, [], value
            return len(tensors) - 1

        op.outputs = [added(None)]
        product, total = schema.OperatorT(), schema.OperatorT()
        product.inputs, product.outputs = [op.outputs[0], added(np.array([new_scale / scale]))], [added(None)]
        total.inputs, total.outputs = [product.outputs[0], added(np.array([(zero - new_zero) * new_scale]))], [result]
        product.opcodeIndex, total.opcodeIndex = self._code("MUL"), self._code("ADD")
        return [product, total]

    def _code(self, name: str) -> int:
        code = schema.OperatorCodeT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(code)
        return len(self.model.operatorCodes) - 1

    def _buffer(self, values: Any) -> int:
        if values is None or not np.size(values):
            return 0
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.ascontiguousarray(values).ravel().view(np.uint8)
        return len(self.model.buffers) - 1
