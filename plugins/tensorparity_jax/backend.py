"""Devices, tensors and gradients. The specs are in the modules beside this one."""

from __future__ import annotations

import os
from typing import Any

import flax
import jax
import jaxlib
import numpy as np
from jax import Array
from jax import numpy as jnp
from numpy.typing import NDArray

from . import cache
from .bert import bert, gelu, layer_norm
from .decoder import causal_attention, rms_norm, rope
from .evidence import trace_compiling, trace_kernels
from .hardware import devices, disable_tf32
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pad_to_max, unpack_rnn_sequence
from .programs import Eager, gradients
from .recurrent import gru, gru_cell, lstm
from .vision import avg_pool2d, batch_norm, conv2d, conv_transpose2d, group_norm, max_pool2d, resize

NATIVE_OPS = {
    "equal": "jnp.equal",
    "not_equal": "jnp.not_equal",
    "attention": "linen.dot_product_attention",
    "gru_cell": "linen.GRUCell",
    "gru": "linen.RNN",
    "gelu": "linen.gelu",
    "layer_norm": "linen.LayerNorm",
    "bert": "linen.MultiHeadDotProductAttention",
    "lstm": "linen.RNN",
    "rms_norm": "linen.RMSNorm",
    "causal_attention": "jax.nn.dot_product_attention",
    "conv2d": "lax.conv_general_dilated",
    "conv_transpose2d": "lax.conv_general_dilated",
    "max_pool2d": "linen.max_pool",
    "avg_pool2d": "linen.avg_pool",
    "batch_norm": "linen.BatchNorm",
    "group_norm": "linen.GroupNorm",
    "resize": "jax.image.resize",
}

# XLA reads these when the devices are first listed, which is before setup().
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes 75% of the GPU's memory
os.environ.setdefault("PJRT_NPROC", "1")  # threads


def versions() -> dict[str, str]:
    return {"jax": jax.__version__, "jaxlib": jaxlib.__version__, "flax": flax.__version__}


def setup(device: str) -> None:
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_device", jax.devices(device)[0])
    cache.enable()


def supports(spec: str, dtype: str, device: str) -> bool:
    return True


def to_native(array: NDArray[Any], dtype: str, device: str) -> Array:
    # Cast by NumPy, or each new shape would compile a program for it.
    return jax.device_put(array.astype(jnp.dtype(dtype), copy=False), jax.devices(device)[0])


def from_native(tensor: Array) -> NDArray[Any]:
    return np.asarray(tensor)


def eager_function(function: Any) -> Eager:
    return Eager(function)
