"""Devices, tensors and gradients. The specs are in the modules beside this one."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any, Callable

import keras
import tensorflow as tf
from numpy.typing import NDArray

from . import vision
from .batching import mlperf_batch
from .bert import bert, gelu, layer_norm
from .compiling import Compiled, compile_function
from .decoder import causal_attention, rms_norm, rope
from .differentiating import taped
from .evidence import NATIVE_KERNELS, device_of_output, trace_kernels
from .hardware import devices, disable_tf32
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pad_to_max, unpack_rnn_sequence
from .recurrent import gru, gru_cell, lstm
from .tokenizing import bert_tokenize
from .vision import avg_pool2d, batch_norm, conv2d, conv_transpose2d, group_norm, max_pool2d, resize

NATIVE_OPS = {
    "pack_rnn_sequence": "tf.RaggedTensor.to_tensor",
    "unpack_rnn_sequence": "tf.RaggedTensor.from_tensor",
    "pad_to_max": "tf.RaggedTensor.to_tensor",
    "mlperf_batch": "tf.data.Dataset.bucket_by_sequence_length",
    "sequence_mask": "tf.sequence_mask",
    "equal": "tf.equal",
    "not_equal": "tf.not_equal",
    "attention": "keras.ops.dot_product_attention",
    "gru_cell": "keras.layers.GRUCell",
    "gru": "keras.layers.GRU",
    "gelu": "tf.nn.gelu",
    "layer_norm": "keras.layers.LayerNormalization",
    "bert": "keras.layers.MultiHeadAttention",
    "bert_tokenize": "tensorflow_text.BertTokenizer",
    "lstm": "keras.layers.LSTM",
    "rms_norm": "keras.ops.rms_normalization",
    "causal_attention": "keras.ops.dot_product_attention",
    "conv2d": "tf.nn.conv2d",
    "conv_transpose2d": "tf.nn.conv2d_transpose",
    "max_pool2d": "tf.nn.max_pool2d",
    "avg_pool2d": "tf.nn.avg_pool2d",
    "batch_norm": "keras.layers.BatchNormalization",
    "group_norm": "keras.layers.GroupNormalization",
    "resize": "tf.image.resize",
}

# RaggedTensorToTensor, tf.data and the tokenizer have only CPU kernels, and tf.sequence_mask compares in int32.
_HOST_ONLY = {"pack_rnn_sequence", "pad_to_max", "mlperf_batch", "bert_tokenize", "sequence_mask"}

_UNTIL_EXIT = ExitStack()


def versions() -> dict[str, str]:
    return {"tensorflow": tf.__version__, "keras": keras.__version__}


def setup(device: str) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    gpus = tf.config.list_physical_devices("GPU")[:1] if device == "cuda" else []
    tf.config.set_visible_devices(gpus, "GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    # It takes both to make an op without a GPU kernel raise, rather than run on the CPU.
    tf.config.set_soft_device_placement(False)
    _UNTIL_EXIT.enter_context(tf.device("GPU:0" if gpus else "CPU:0"))


def supports(spec: str, dtype: str, device: str) -> bool:
    # Most int32 kernels that are registered for the GPU compute on the host.
    return device == "cpu" or (spec not in _HOST_ONLY and dtype != "int32")


def to_native(array: NDArray[Any], dtype: str, device: str) -> tf.Tensor:
    return tf.constant(array, dtype)


def from_native(tensor: tf.Tensor) -> Any:
    return (tensor.numpy().astype("float32"), "bfloat16") if tensor.dtype == tf.bfloat16 else tensor.numpy()


def gradients(function: Callable[..., Any], arguments: dict[str, Any], wrt: list[str], cotangents: Any) -> Any:
    if isinstance(function, Compiled):
        return function.gradients(arguments, wrt, cotangents)
    if function is conv2d:
        vision.check_conv2d_gradient(**arguments)
    return taped(function, arguments, wrt, cotangents)
