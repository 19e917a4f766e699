"""Devices, tensors, gradients and every spec but gru, which fused.py and cells.py each add."""

from __future__ import annotations

from typing import Any, Callable

import paddle
from numpy.typing import NDArray
from paddle import Tensor

from .bert import bert, gelu, layer_norm
from .evidence import NATIVE_KERNELS, device_of_output, trace_kernels
from .hardware import PLACES, devices, disable_tf32, from_native, setup
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pad_to_max, unpack_rnn_sequence
from .recurrent import gru_cell
from .text import bert_tokenize

__all__ = [
    "NATIVE_KERNELS", "apply_packing", "attention", "bert", "bert_tokenize", "device_of_output", "devices",
    "disable_tf32", "equal", "equal_count", "from_native", "gelu", "gradients", "gru_cell", "lambada_logits",
    "layer_norm", "not_equal", "pack_rnn_sequence", "pad_to_max", "sequence_mask", "setup", "to_native",
    "trace_kernels", "unpack_rnn_sequence", "versions",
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
}

HALVES = ("float16", "bfloat16")


def versions() -> dict[str, str]:
    return {"paddle": paddle.__version__}


def supports(spec: str, dtype: str, device: str) -> bool:
    if device == "cuda":
        return spec != "bert_tokenize" and (dtype != "bfloat16" or bool(paddle.amp.is_bfloat16_supported()))
    # The CPU's half-precision kernels move and compare data, but there is none for matmul, gelu or layer_norm.
    return dtype not in HALVES or spec not in ("attention", "gru_cell", "gru", "gelu", "layer_norm", "bert")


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
    # paddle.grad would skip the layers' parameters, through which the weights get their gradients.
    paddle.autograd.backward(result, cotangents)
    return {name: arguments[name].grad for name in wrt}
