"""Dtypes and versions. The specs are in the modules beside this one, and take and return NumPy arrays."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from .batching import mlperf_batch
from .evidence import trace_kernels
from .packing import apply_packing, pack_sequences, pad_to_max

NATIVE_OPS = {
    "pack_sequences": "ops.pack_sequences",
    "apply_packing": "ops.apply_packing",
    "pad_to_max": "py_utils.PadSequenceDimension",
    "mlperf_batch": "MlPerfInput",
}
NATIVE_KERNELS = {
    "pack_sequences": ["PackSequences"],
    "apply_packing": ["ApplyPacking"],
    "mlperf_batch": ["GenericInput"],
}


def versions() -> dict[str, str]:
    return {"lingvo": version("lingvo"), "tensorflow": tf.__version__}


def supports(spec: str, dtype: str, device: str) -> bool:
    return (spec, dtype) != ("apply_packing", "float16")  # no kernel is registered


def to_native(array: NDArray[Any], dtype: str, device: str) -> NDArray[Any]:
    return array.astype(tf.as_dtype(dtype).as_numpy_dtype, copy=False)
