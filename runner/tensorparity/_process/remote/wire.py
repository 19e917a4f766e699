"""Arrays as dtype, shape and bytes, which any version of NumPy reads. Nothing is pickled.

bfloat16 travels as float32, which holds it exactly, under its own name.
"""

from __future__ import annotations

from typing import Any, Callable

import numpy as np


def encode_array(array: Any, dtype: str | None = None) -> tuple[str, tuple[int, ...], bytes]:
    dtype = dtype or array.dtype.name
    return dtype, tuple(array.shape), np.asarray(array, _carrier(dtype)).tobytes()


def encode(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: encode(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return encode_array(value)
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]  # so that on the wire a tuple is always an array
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, convert: Callable[[Any, str], Any]) -> Any:
    """`convert(array, dtype)` gets each array as a writable copy."""
    if isinstance(value, dict):
        return {name: decode(item, convert) for name, item in value.items()}
    if isinstance(value, list):
        return [decode(item, convert) for item in value]
    if isinstance(value, tuple):
        dtype, shape, data = value
        return convert(np.frombuffer(data, _carrier(dtype)).reshape(shape).copy(), dtype)
    return value


def _carrier(dtype: str) -> Any:
    return np.dtype("float32" if dtype == "bfloat16" else dtype).newbyteorder("<")
