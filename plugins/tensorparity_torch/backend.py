"""Devices, tensors and gradients. The specs are in the modules beside this one."""

from __future__ import annotations

import os
from typing import Any, Callable

import torch
from numpy.typing import NDArray
from torch import Tensor

from .bert import bert, gelu, layer_norm
from .compiling import compile_function
from .decoder import causal_attention, rms_norm, rope
from .evidence import NATIVE_KERNELS, trace_kernels
from .hardware import devices, disable_tf32, from_native
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pad_to_max, unpack_rnn_sequence
from .recurrent import gru, gru_cell, lstm
from .text import bert_tokenize
from .vision import avg_pool2d, batch_norm, conv2d, conv_transpose2d, group_norm, max_pool2d, resize

NATIVE_OPS = {
    "pack_rnn_sequence": "nn.utils.rnn.pad_sequence",
    "unpack_rnn_sequence": "nn.utils.rnn.unpad_sequence",
    "equal": "torch.eq",
    "not_equal": "torch.ne",
    "attention": "nn.functional.scaled_dot_product_attention",
    "gru_cell": "nn.GRUCell",
    "gru": "nn.GRU",
    "gelu": "nn.functional.gelu",
    "layer_norm": "nn.functional.layer_norm",
    "bert": "nn.TransformerEncoderLayer",
    "bert_tokenize": "tokenizers.BertWordPieceTokenizer",
    "lstm": "nn.LSTM",
    "rms_norm": "nn.functional.rms_norm",
    "causal_attention": "nn.functional.scaled_dot_product_attention",
    "conv2d": "nn.functional.conv2d",
    "conv_transpose2d": "nn.functional.conv_transpose2d",
    "max_pool2d": "nn.functional.max_pool2d",
    "avg_pool2d": "nn.functional.avg_pool2d",
    "batch_norm": "nn.functional.batch_norm",
    "group_norm": "nn.functional.group_norm",
    "resize": "nn.functional.interpolate",
}


def versions() -> dict[str, str]:
    try:
        from tokenizers import __version__
    except ImportError:
        return {"torch": torch.__version__}
    return {"torch": torch.__version__, "tokenizers": __version__}


def setup(device: str) -> None:
    # torch allocates GPU memory on demand by itself, and never moves a CUDA tensor's work to the CPU.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop


def supports(spec: str, dtype: str, device: str) -> bool:
    if device == "cpu":
        return True
    return spec != "bert_tokenize" and (dtype != "bfloat16" or bool(torch.cuda.is_bf16_supported()))


def to_native(array: NDArray[Any], dtype: str, device: str) -> Tensor:
    return torch.from_numpy(array).to(device, getattr(torch, dtype))


def gradients(
    function: Callable[..., Any], arguments: dict[str, Any], wrt: list[str], cotangents: Any
) -> dict[str, Tensor]:
    leaves = [arguments[name].requires_grad_() for name in wrt]
    result = function(**arguments)
    if isinstance(result, dict):
        result, cotangents = [result[name] for name in cotangents], list(cotangents.values())
    return dict(zip(wrt, torch.autograd.grad(result, leaves, cotangents)))
