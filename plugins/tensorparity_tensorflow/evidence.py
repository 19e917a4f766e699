"""Which ops ran, and where, from TensorFlow's op callbacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks

# Attention, GELU, the normalisations and the GRU cell are not here: they are composed of small ops on every device.
NATIVE_KERNELS = {
    "pack_rnn_sequence": ["RaggedTensorToTensor"],
    "pad_to_max": ["RaggedTensorToTensor"],
    "mlperf_batch": ["GroupByWindowDataset"],
    "equal": ["Equal"],
    "not_equal": ["NotEqual"],
    "gru": ["CudnnRNN*"],
    "bert_tokenize": ["WordpieceTokenizeWithOffsets"],
    "lstm": ["CudnnRNN*"],
    "conv2d": ["Conv2D", "DepthwiseConv2dNative"],
    "conv_transpose2d": ["Conv2DBackpropInput"],
    "max_pool2d": ["MaxPool"],
    "avg_pool2d": ["AvgPool"],
    "resize": ["Resize*", "ScaleAndTranslate"],
}

# Shapes, views, copies and constants, and the set-up that only the first call of its kind does.
_BOOKKEEPING = frozenset({
    "Shape", "ShapeN", "Size", "Rank", "BroadcastArgs", "BroadcastGradientArgs", "ConcatOffset", "InvertPermutation",
    "Reshape", "ExpandDims", "Squeeze", "Identity", "IdentityN", "StopGradient", "NoOp", "Placeholder",
    "_EagerConst", "Const", "Fill", "ZerosLike", "OnesLike", "AnonymousHashTable", "LookupTableImportV2",
})  # fmt: skip


def device_of_output(tensor: tf.Tensor) -> str:
    # `device` names the GPU even for the many int32 kernels that are registered there but run on the host.
    return "cuda" if "GPU" in tensor.backing_device else "cpu"


@contextmanager
def trace_kernels() -> Iterator[list[tuple[str, str]]]:
    seen: set[tuple[str, str]] = set()
    has_gpu = "GPU" in context.context().device_name

    def record(
        op: Any, inputs: Sequence[Any], attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        op = op.decode() if isinstance(op, bytes) else op
        # An op that is added to a graph has not run. It is counted when its function is called.
        if graph is not None or op in _BOOKKEEPING or not outputs:
            return
        device = "cuda" if has_gpu and "cuda" in map(device_of_output, outputs) else "cpu"
        if has_gpu and device == "cpu" and _is_index_arithmetic([*inputs, *outputs]):
            return
        if op.startswith("__"):  # the name of a traced function, or of its gradient
            seen.update((name, device) for name in _ops_of_function(op))
            return
        seen.add((op, device))
        if op.endswith("Dataset"):
            seen.update((name, device) for f in attrs if hasattr(f, "graph") for name in _ops(f.function_def))

    kernels: list[tuple[str, str]] = []
    op_callbacks.add_op_callback(record)
    try:
        yield kernels
    finally:
        op_callbacks.remove_op_callback(record)
    kernels.extend(sorted(seen))


def _is_index_arithmetic(tensors: Sequence[Any]) -> bool:
    """TensorFlow keeps int32 on the host, for shapes and lengths. `supports` keeps int32 data away from a GPU."""
    dtypes = [tensor.dtype for tensor in tensors if isinstance(tensor, tf.Tensor)]
    return tf.int32 in dtypes and not any(dtype.is_floating for dtype in dtypes)


@cache
def _ops_of_function(name: str) -> frozenset[str]:
    return frozenset(_ops(context.context().get_function_def(name)))


def _ops(function: Any) -> Iterator[str]:
    for node in function.node_def:
        if node.op not in _BOOKKEEPING:
            yield node.op
        for attribute in node.attr.values():
            if attribute.HasField("func"):
                yield from _ops(context.context().get_function_def(attribute.func.name))
