"""The error function of an array, which NumPy lacks."""

import math
from functools import cache

import numpy as np

from tensorparity_core.dtypes import Array

_STEPS = 4096  # in the table, for each unit of x
_END = 6  # from here on erf is 1 in float64
_CHUNK = 2**14  # elements that stay in the processor's cache
_FEW = 100_000


def erf(x: Array) -> Array:
    if np.size(x) < _FEW:
        return np.asarray(np.vectorize(math.erf, otypes=[np.result_type(x)])(x))
    flat = x.ravel()
    return np.concatenate([_from_table(flat[at : at + _CHUNK]) for at in range(0, x.size, _CHUNK)]).reshape(x.shape)


def _from_table(x: Array) -> Array:
    """Taylor's series around the nearest entry, to as many terms as the dtype can hold."""
    values, slopes = _table(x.dtype.name)
    x = np.clip(x, -_END, _END)
    steps = np.rint(x * _STEPS)
    near = steps / _STEPS
    d = x - near
    series = 1 - d * near
    if x.dtype == np.float64:
        series += d * d * ((2 * near * near - 1) / 3 - d * near * (2 * near * near - 3) / 6)
    index = steps.astype(np.intp) + _END * _STEPS  # NaN's is out of range, and its d keeps it NaN
    return np.asarray(values.take(index, mode="clip") + slopes.take(index, mode="clip") * d * series)


@cache
def _table(dtype: str) -> tuple[Array, Array]:
    x = np.arange(-_END * _STEPS, _END * _STEPS + 1) / _STEPS
    return erf(x).astype(dtype), (2 / math.sqrt(math.pi) * np.exp(-x * x)).astype(dtype)
