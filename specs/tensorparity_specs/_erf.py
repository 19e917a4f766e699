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
    flat, found, tables = x.ravel(), np.empty(x.size, x.dtype), _table(x.dtype.name)
    for at in range(0, x.size, _CHUNK):
        found[at : at + _CHUNK] = _from_table(flat[at : at + _CHUNK], *tables)
    return found.reshape(x.shape)


def _from_table(x: Array, values: Array, slopes: Array) -> Array:
    """Taylor's series around the nearest entry, to as many terms as the dtype can hold."""
    x = x.clip(-_END, _END)
    steps = np.rint(x * _STEPS)
    near = steps * (1 / _STEPS)
    d = x - near
    series = 1 - d * near
    if x.dtype == np.float64:
        square = 2 * near * near
        series += d * d * ((square - 1) * (1 / 3) - d * near * (square - 3) * (1 / 6))
    index = (steps + _END * _STEPS).astype(np.intp)  # NaN's is out of range, and its d keeps it NaN
    return np.asarray(values.take(index, mode="clip") + slopes.take(index, mode="clip") * d * series)


@cache
def _table(dtype: str) -> tuple[Array, Array]:
    x = np.arange(-_END * _STEPS, _END * _STEPS + 1) / _STEPS
    return erf(x).astype(dtype), (2 / math.sqrt(math.pi) * np.exp(-x * x)).astype(dtype)
