"""Devices and dtypes. The specs are in the modules beside this one."""

from __future__ import annotations

import contextlib
import os
from importlib import metadata
from typing import Any

import onnx

from . import graphs
from .bert import bert, gelu, layer_norm
from .decoder import causal_attention, rms_norm, rope
from .evidence import trace_compiling, trace_kernels
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pad_to_max, unpack_rnn_sequence
from .recurrent import gru, gru_cell, lstm
from .runtime import ort
from .tensors import device_of_output, from_native, to_native
from .tokenizing import bert_tokenize
from .vision import avg_pool2d, batch_norm, conv2d, conv_transpose2d, group_norm, max_pool2d, resize

NATIVE_OPS = {
    "equal": "Equal",
    "attention": "Attention",
    "gru_cell": "GRU",
    "gru": "GRU",
    "gelu": "Gelu",
    "layer_norm": "LayerNormalization",
    "bert": "com.microsoft.Attention",
    "bert_tokenize": "tokenizers.BertWordPieceTokenizer",
    "lstm": "LSTM",
    "rms_norm": "RMSNormalization",
    "rope": "RotaryEmbedding",
    "causal_attention": "Attention",
    "conv2d": "Conv",
    "conv_transpose2d": "ConvTranspose",
    "max_pool2d": "MaxPool",
    "avg_pool2d": "AveragePool",
    "batch_norm": "BatchNormalization",
    "group_norm": "GroupNormalization",
    "resize": "Resize",
}
_NO_KERNEL = {"bert_tokenize", "group_norm"}  # one is another package's, and the other is expanded into smaller ops
# The profiler names a kernel as its operator, without the domain.
NATIVE_KERNELS = {
    spec: [op.removeprefix("com.microsoft.")] for spec, op in NATIVE_OPS.items() if spec not in _NO_KERNEL
}
_OUTSIDE_THE_SCHEMA = {("rope", "float64"), ("conv2d", "bfloat16"), ("conv_transpose2d", "bfloat16")}


def versions() -> dict[str, str]:
    found = {"onnxruntime": ort.__version__, "onnx": onnx.__version__}
    with contextlib.suppress(metadata.PackageNotFoundError):
        found["tokenizers"] = metadata.version("tokenizers")
    return found


def devices() -> list[str]:
    return ["cpu", "cuda"] if graphs.cuda_starts() else ["cpu"]


def setup(device: str) -> None:
    graphs.device = device
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def disable_tf32() -> None:
    graphs.cuda_options["use_tf32"] = "0"


def eager_function(function: Any) -> Any:
    """A session's graph optimisations are its compiling. A process serves one mode."""
    graphs.optimised = False
    return function


def supports(spec: str, dtype: str, device: str) -> bool:
    """Other missing kernels are found out when the session is built."""
    if spec in ("gru", "gru_cell", "lstm"):
        # The CPU's kernel is registered for float64, and then raises "does not support double yet".
        return dtype != "bfloat16" and (dtype, device) != ("float64", "cpu")
    if (spec, dtype) in _OUTSIDE_THE_SCHEMA:
        return False
    if spec == "bert":
        return dtype in ("float32", "float16")  # all that EmbedLayerNormalization's schema allows
    return spec != "bert_tokenize" or device == "cpu"
