"""The dtypes that cases run in."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FLOATS = ("float64", "float32", "float16", "bfloat16")
WIDE = ("float64", "float32")
INTEGERS = ("int64", "int32")


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


@cache
def unit_roundoff(name: str) -> float:
    return float(ml_dtypes.finfo(numpy_dtype(name)).eps) / 2


def smallest_normal(name: str) -> float:
    return float(ml_dtypes.finfo(numpy_dtype(name)).smallest_normal)


def narrower(name: str) -> list[str]:
    """The floating dtypes of far less precision."""
    return [other for other in FLOATS if name in FLOATS and unit_roundoff(other) > 100 * unit_roundoff(name)]


def round_to(name: str, array: Any) -> Array:
    """Rounds to a dtype and widens again, so that the result is float64."""
    return np.asarray(array).astype(numpy_dtype(name)).astype(np.float64)
