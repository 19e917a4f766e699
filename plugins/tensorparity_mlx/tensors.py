"""MLX's arrays, to and from NumPy's."""

from __future__ import annotations

from typing import Any

import mlx.core as mx
import numpy as np


def is_tensor(value: Any) -> bool:
    return isinstance(value, mx.array)


def from_native(tensor: Any) -> Any:
    """A copy, since several of MLX's arrays may share one buffer."""
    return (np.array(tensor.astype(mx.float32)), "bfloat16") if tensor.dtype == mx.bfloat16 else np.array(tensor)


def to_native(array: Any, dtype: str, like: Any) -> Any:
    return to_array(array, mx.bool_ if dtype == "bool" else getattr(mx, dtype))


def to_array(array: Any, dtype: Any) -> Any:
    return mx.array(np.array(array, order="C"), dtype)


def dtype_of(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("mlx.core.")
