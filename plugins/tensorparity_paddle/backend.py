"""Devices, tensors, gradients and every spec but gru and lstm, which fused.py and cells.py each add."""

from __future__ import annotations

from typing import Any, Callable

import paddle
from numpy.typing import NDArray
from paddle import Tensor

from .bert import bert, gelu, layer_norm
from .compiling import compile_function, trace_compiling
from .decoder import causal_attention, rms_norm, rope
from .evidence import NATIVE_KERNELS, device_of_output, trace_kernels
from .hardware import PLACES, devices, disable_tf32, from_native, setup
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pad_to_max, unpack_rnn_sequence
from .recurrent import gru_cell
from .text import bert_tokenize
from .vision import avg_pool2d, batch_norm, conv2d, conv_transpose2d, group_norm, max_pool2d, resize

__all__ = [
    "NATIVE_KERNELS", "apply_packing", "attention", "avg_pool2d", "batch_norm", "bert", "bert_tokenize",
    "causal_attention", "compile_function", "conv2d", "conv_transpose2d", "device_of_output", "devices", "disable_tf32",
    "equal", "equal_count", "from_native", "gelu", "gradients", "group_norm", "gru_cell", "lambada_logits",
    "layer_norm", "max_pool2d", "not_equal", "pack_rnn_sequence", "pad_to_max", "resize", "rms_norm", "rope",
    "sequence_mask", "setup", "to_native", "trace_compiling", "trace_kernels", "unpack_rnn_sequence", "versions",
]  # fmt: skip

NATIVE_OPS = {
    "sequence_mask": "nn.functional.sequence_mask",
    "equal": "paddle.equal",
    "not_equal": "paddle.not_equal",
    "attention": "nn.functional.scaled_dot_product_attention",
    "gru_cell": "nn.GRUCell",
    "gelu": "nn.functional.gelu",
    "layer_norm": "nn.functional.layer_norm",
    "bert": "nn.TransformerEncoderLayer",
    "bert_tokenize": "faster_tokenizer",
    "causal_attention": "nn.functional.scaled_dot_product_attention",
    "conv2d": "nn.functional.conv2d",
    "conv_transpose2d": "nn.functional.conv2d_transpose",
    "max_pool2d": "nn.functional.max_pool2d",
    "avg_pool2d": "nn.functional.avg_pool2d",
    "batch_norm": "nn.functional.batch_norm",
    "group_norm": "nn.functional.group_norm",
    "resize": "nn.functional.interpolate",
}

HALVES = ("float16", "bfloat16")
# Its half-precision kernels move, compare and resize data, but there is none for products or normalisations.
_NO_HALVES_ON_THE_CPU = {
    "attention", "avg_pool2d", "batch_norm", "bert", "causal_attention", "conv2d", "conv_transpose2d", "gelu",
    "group_norm", "gru", "gru_cell", "layer_norm", "lstm", "max_pool2d", "rms_norm", "rope",
}  # fmt: skip


def versions() -> dict[str, str]:
    return {"paddle": paddle.__version__}


def supports(spec: str, dtype: str, device: str) -> bool:
    if device == "cuda":
        return spec != "bert_tokenize" and (dtype != "bfloat16" or bool(paddle.amp.is_bfloat16_supported()))
    return dtype not in HALVES or spec not in _NO_HALVES_ON_THE_CPU


def to_native(array: NDArray[Any], dtype: str, device: str) -> Tensor:
    return paddle.to_tensor(array, place=PLACES[device]).astype(dtype)


def gradients(
    function: Callable[..., Any], arguments: dict[str, Any], wrt: list[str], cotangents: Any
) -> dict[str, Tensor]:
    for name in wrt:
        arguments[name].stop_gradient = False
    result = function(**arguments)
    if isinstance(result, dict):
        result, cotangents = [result[name] for name in cotangents], list(cotangents.values())
    elif result.shape != cotangents.shape:  # the backward kernels would read outside their input
        raise ValueError(f"the result has shape {result.shape}, and its cotangent {cotangents.shape}")
    # paddle.grad would skip the layers' parameters, through which the weights get their gradients.
    paddle.autograd.backward(result, cotangents)
    return {name: arguments[name].grad for name in wrt}
