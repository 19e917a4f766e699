"""Devices, tensors and gradients. The specs are in the modules beside this one."""

from __future__ import annotations

import os
from typing import Any, Callable

import mindspore
from mindspore import Tensor
from mindspore.graph.api import _pynative_executor
from numpy.typing import NDArray

from .bert import bert, gelu, layer_norm
from .compiling import compile_function, trace_compiling
from .evidence import NATIVE_KERNELS, device_of_output, end_trace, trace_kernels
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pack_sequences, unpack_rnn_sequence
from .pipeline import mlperf_batch, pad_to_max
from .recurrent import gru, gru_cell, lstm
from .tokenizing import bert_tokenize
from .vision import avg_pool2d, batch_norm, conv2d, conv_transpose2d, group_norm, max_pool2d, resize

NATIVE_OPS = {
    "pad_to_max": "dataset.Dataset.padded_batch",
    "mlperf_batch": "dataset.Dataset.bucket_batch_by_length",
    "sequence_mask": "ops.sequence_mask",
    "equal": "ops.Equal",
    "not_equal": "ops.NotEqual",
    "equal_count": "ops.EqualCount",
    "attention": "the _scaled_dot_product_attention of nn.MultiheadAttention",
    "gru_cell": "nn.GRUCell",
    "gru": "nn.GRU",
    "gelu": "ops.gelu",
    "layer_norm": "ops.LayerNorm",
    "bert": "nn.TransformerEncoderLayer",
    "bert_tokenize": "dataset.text.BertTokenizer",
    "lstm": "nn.LSTM",
    "conv2d": "ops.Conv2D",
    "conv_transpose2d": "ops.Conv2DTranspose",
    "max_pool2d": "ops.max_pool2d",
    "avg_pool2d": "ops.avg_pool2d",
    "batch_norm": "ops.batch_norm",
    "group_norm": "ops.group_norm",
    "resize": "ops.interpolate",
}

_ON_THE_HOST = ("pad_to_max", "mlperf_batch", "bert_tokenize")
# Besides bfloat16, for which only Ascend has kernels.
_REFUSED = {
    "equal_count": ("float64", "bool"),
    **dict.fromkeys(["gru_cell", "conv2d", "conv_transpose2d", "batch_norm"], ("float64",)),
}


def versions() -> dict[str, str]:
    return {"mindspore": mindspore.__version__}


def devices() -> list[str]:
    gpu = mindspore.device_context.gpu
    return ["cpu", "cuda"] if gpu.is_available() and gpu.device_count() else ["cpu"]


def setup(device: str) -> None:
    if device == "cuda":
        # An op without a GPU kernel would silently run on the CPU. GPU memory grows on demand by itself.
        os.environ["MS_DISABLE_KERNEL_BACKOFF"] = "1"
    mindspore.set_device("GPU" if device == "cuda" else "CPU")
    # Handing small ops from thread to thread costs ten times their work. Blocking also keeps an error with its call.
    mindspore.device_context.cpu.op_tuning.threads_num(1)
    mindspore.runtime.dispatch_threads_num(1)
    mindspore.runtime.launch_blocking()
    mindspore.dataset.config.set_num_parallel_workers(1)


def disable_tf32() -> None:
    if mindspore.get_context("device_target") == "GPU":
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # MindSpore has no switch for cuDNN's recurrent layers
        mindspore.device_context.gpu.op_precision.matmul_allow_tf32(False)
        mindspore.device_context.gpu.op_precision.conv_allow_tf32(False)


def supports(spec: str, dtype: str, device: str) -> bool:
    return dtype not in ("bfloat16", *_REFUSED.get(spec, ())) and (device == "cpu" or spec not in _ON_THE_HOST)


def to_native(array: NDArray[Any], dtype: str, device: str) -> Tensor:
    return Tensor(array)


def from_native(tensor: Tensor) -> Any:
    return tensor.asnumpy()


def gradients(
    function: Callable[..., Any], arguments: dict[str, Any], wrt: list[str], cotangents: Any
) -> dict[str, Tensor]:
    if function is avg_pool2d and arguments["x"].dtype == mindspore.float64:
        raise NotImplementedError("the backward op of ops.avg_pool2d has no float64 kernel")
    named = isinstance(cotangents, dict)

    def forward(*leaves: Tensor) -> Any:
        result = function(**{**arguments, **dict(zip(wrt, leaves))})
        outputs = tuple(result[name] for name in cotangents) if named else (result,)
        return outputs if len(outputs) > 1 else outputs[0]

    try:
        _, backward = mindspore.vjp(forward, *[arguments[name] for name in wrt])
        end_trace()
        found = backward(*(cotangents.values() if named else [cotangents]))
    except BaseException:
        # The half-recorded graph would make later, unrelated calls raise.
        _pynative_executor.clear_res()
        raise
    return dict(zip(wrt, found))
