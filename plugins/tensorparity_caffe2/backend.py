"""Devices, blobs and gradients. The specs are in the modules beside this one."""

from __future__ import annotations

from importlib import metadata
from typing import Any, Callable

from caffe2.proto import caffe2_pb2
from caffe2.python import workspace
from numpy.typing import NDArray

from . import eager
from .bert import bert, gelu, layer_norm
from .decoder import rms_norm
from .eager import Blob
from .evidence import device_of_output, trace_kernels
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pad_to_max, unpack_rnn_sequence
from .recurrent import gru, gru_cell, lstm
from .vision import avg_pool2d, batch_norm, conv2d, conv_transpose2d, group_norm, max_pool2d, resize

NATIVE_OPS = {
    "pack_rnn_sequence": "PackRNNSequence",
    "unpack_rnn_sequence": "UnpackRNNSequence",
    "pad_to_max": "PackSegments",
    "sequence_mask": "SequenceMask",
    "equal": "EQ",
    "not_equal": "NE",
    "gru_cell": "gru_cell.GRUCell",
    "gru": "gru_cell.GRU",
    "gelu": "Gelu",
    "layer_norm": "LayerNorm",
    "lstm": "rnn_cell.LSTM",
    "rms_norm": "RMSNorm",
    "conv2d": "Conv",
    "conv_transpose2d": "ConvTranspose",
    "max_pool2d": "MaxPool",
    "avg_pool2d": "AveragePool",
    "batch_norm": "SpatialBN",
    "group_norm": "GroupNorm",
    "resize": "ResizeNearest, UpsampleBilinear",
}
# An operator is its own kernel. A recurrent layer is a net, known by the operator for its step.
NATIVE_KERNELS = {
    **{spec: operators.split(", ") for spec, operators in NATIVE_OPS.items()},
    "gru_cell": ["GRUUnit"],
    "gru": ["GRUUnit"],
    "lstm": ["LSTMUnit"],
}

# As FC, BatchMatMul, Softmax, Gelu and the operators for images are.
_FLOAT32_ONLY = {
    "attention", "avg_pool2d", "batch_norm", "bert", "conv2d", "conv_transpose2d", "gelu", "group_norm", "gru",
    "gru_cell", "lstm", "max_pool2d", "resize", "rms_norm",
}  # fmt: skip
_FLOAT16_TOO = {"apply_packing", "lambada_logits"}  # their operators only move bytes
_CPU_ONLY = {"pack_rnn_sequence", "unpack_rnn_sequence"}
_TURING = 7  # the last major compute capability that the wheel, built with CUDA 10.2, has code for


def versions() -> dict[str, str]:
    return {"torch": metadata.version("torch")}


def devices() -> list[str]:
    usable = workspace.NumCudaDevices() and workspace.GetDeviceProperties(0)["major"] <= _TURING
    return ["cpu", "cuda"] if usable else ["cpu"]


def setup(device: str) -> None:
    workspace.GlobalInit(["caffe2"])
    eager.DEVICE.device_type = caffe2_pb2.CUDA if device == "cuda" else caffe2_pb2.CPU


def disable_tf32() -> None:
    """There is nothing to turn off: CUDA 10.2 predates TF32."""


def supports(spec: str, dtype: str, device: str) -> bool:
    if dtype == "bfloat16" or (device == "cuda" and spec in _CPU_ONLY):
        return False
    if device == "cuda" and spec == "apply_packing":
        return dtype in ("float32", "int32")  # Gather's CUDA kernel copies elements as 4-byte floats
    if spec in _FLOAT32_ONLY:
        return dtype == "float32"
    return dtype != "float16" or spec in _FLOAT16_TOO


def to_native(array: NDArray[Any], dtype: str, device: str) -> Blob:
    return eager.argument(array)


def from_native(blob: Blob) -> NDArray[Any]:
    return eager.fetch(blob)


def gradients(
    function: Callable[..., Any], arguments: dict[str, Any], wrt: list[str], cotangents: Any
) -> dict[str, Blob]:
    if function is layer_norm and eager.fetch(arguments["x"]).dtype == "float64":
        raise NotImplementedError("LayerNormGradient has no float64 kernel")
    result = function(**arguments)
    if isinstance(result, dict):
        found = eager.backward({result[name]: cotangent for name, cotangent in cotangents.items()})
    else:
        found = eager.backward({result: cotangents})
    return {name: found[arguments[name]] for name in wrt}
