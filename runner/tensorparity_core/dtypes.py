"""The dtypes that cases run in."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Significant bits, and the smallest exponent.
_FORMATS = {"float64": (53, -1022), "float32": (24, -126), "float16": (11, -14), "bfloat16": (8, -126)}

FLOATS = tuple(_FORMATS)
WIDE = ("float64", "float32")
SINGLE = ("float32",)
INTEGERS = ("int64", "int32")


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":  # in ml_dtypes 0.7.0 registering it takes a second, and most ports get no such case
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


def unit_roundoff(name: str) -> float:
    return 2.0 ** -_FORMATS[name][0]


def smallest_normal(name: str) -> float:
    return 2.0 ** _FORMATS[name][1]


def narrower(name: str) -> list[str]:
    """The floating dtypes of far less precision."""
    return [other for other in FLOATS if name in FLOATS and unit_roundoff(other) > 100 * unit_roundoff(name)]


def round_to(name: str, array: Any) -> Array:
    """Rounds to a dtype and widens again, so that the result is float64."""
    return np.asarray(array).astype(numpy_dtype(name)).astype(np.float64)
