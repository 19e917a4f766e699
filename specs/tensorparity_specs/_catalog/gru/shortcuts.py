"""Shortcuts that recurrent kernels take, for the known mistakes."""

import numpy as np
from autograd.extend import defvjp, primitive
from autograd.tracer import getval

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic, Value


def fast_tanh(fp: Arithmetic, x: Value) -> Value:
    """Lambert's continued fraction to seven terms, as in MindSpore. Its gradient is 1 - result²."""
    return fp.tanh(x) + _tanh_error(x)


def _continued_fraction(x: Array) -> Array:
    numerator = x * np.polyval([1, 378, 17325, 135135], x**2)
    denominator = np.polyval([28, 3150, 62370, 135135], x**2)
    return np.where(np.abs(x) > 5, np.sign(x), numerator / denominator)


_tanh_error = primitive(lambda x: _continued_fraction(x) - np.tanh(x))
defvjp(_tanh_error, lambda error, x: lambda g: g * (np.tanh(x) ** 2 - _continued_fraction(x) ** 2))


def divided_by_in_backward(gate_input: Value, weight: Value) -> Value:
    """The input of a gate that the backward pass divides by, which gives 0 / 0 where the gate is closed."""
    # A reference gets every dtype as float64, so only the values tell which one the kernel has.
    single = np.array_equal(getval(weight), getval(weight).astype(np.float32))
    largest = np.finfo(np.float32 if single else np.float64).max
    closed = -getval(gate_input) > np.log(float(largest))  # the exp in 1 / (1 + exp(-x)) overflows
    return _nan_in_backward(gate_input, closed)


_nan_in_backward = primitive(lambda x, where: x)
defvjp(_nan_in_backward, lambda result, x, where: lambda g: np.where(where, np.nan, g))
