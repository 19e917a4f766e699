"""The arithmetic that references are written in: exact, with injected noise, or really rounded.

Each operation is an autograd primitive whose backward pass uses the same arithmetic, so gradients carry noise too.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive
from autograd.tracer import isbox

from tensorparity_core.dtypes import round_to, smallest_normal, unit_roundoff
from tensorparity_specs._erf import erf

Value = Any  # a float64 array, or autograd's box around one


class Arithmetic:
    """Exact float64 arithmetic. Wrap each operation that a real kernel would round: `fp(a * b)`."""

    _carrier: Any = np.float64  # the dtype that holds the values
    _edits: Mapping[tuple[str, str], Any] = MappingProxyType({})  # what a suspected port does for each of _steps.py

    def __call__(self, x: Value) -> Value:
        return _round(x, self) if isbox(x) else self._rounded(x)  # the commonest call by far, so it skips autograd

    def matmul(self, a: Value, b: Value) -> Value:
        """Of arrays with two or more axes each."""
        return _matmul(a, b, self)

    def linear(self, x: Value, weight: Value, bias: Value) -> Value:
        """x weightᵀ + bias, over the last axis."""
        return _linear(x, weight, bias, self)

    def sum(self, x: Value) -> Value:
        """Over the last axis, which stays with size 1."""
        return _sum(x, self)

    def broadcast(self, x: Value, shape: tuple[int, ...]) -> Value:
        """Spelled out, because the gradient of a broadcast is a sum, which has noise."""
        return _broadcast(x, shape, self)

    def sigmoid(self, x: Value) -> Value:
        return _sigmoid(x, self)

    def tanh(self, x: Value) -> Value:
        return _tanh(x, self)

    def erf(self, x: Value) -> Value:
        return _erf(x, self)

    def _rounded(self, x: Value) -> Value:
        return x

    def _saturated(self, x: Value) -> Value:
        """The result of a function that is bounded by 1."""
        return self._rounded(x)

    def _summed(self, total: Value, squares: Callable[[], Value], terms: int, fused: bool = False) -> Value:
        """A sum of `terms` terms, whose squares add up to `squares()`. A `fused` one may run on tensor cores."""
        return self._rounded(total)

    def _float32_error(self, size: Value, or_wider: bool = False) -> Value:
        """The error of a number of this size that kernels keep in float32 whatever the dtype, such as an angle.

        With `or_wider`, float64 kernels are expected to keep it in float64.
        """
        return 0.0


class Rounded(Arithmetic):
    """What a straightforward kernel in this dtype computes."""

    def __init__(self, dtype: str) -> None:
        self._dtype = dtype

    def _rounded(self, x: Value) -> Value:
        return round_to(self._dtype, x)


class Noisy(Arithmetic):
    """Adds a random error of the dtype's unit roundoff, times `gain`, to every result."""

    def __init__(self, dtype: str, rng: np.random.Generator, tensor_cores: bool = False) -> None:
        self._tensor_cores = tensor_cores
        # float64 cannot carry errors of its own roundoff. Noise is linear in it, so measure more and scale back.
        self.gain = 2.0**12 if dtype == "float64" else 1.0
        self._roundoff = unit_roundoff(dtype) * self.gain
        self._smallest = smallest_normal(dtype)
        self._rng = rng

    def begin_sample(self) -> None:
        """The same computation is about to run again."""

    def _rounded(self, x: Value) -> Value:
        return self._jitter(x, self._roundoff * x + self._flushed(x))

    def _flushed(self, x: Value) -> Value:
        """A kernel may flush a subnormal to zero, which is four of these errors."""
        return (np.abs(x) < self._smallest) * x / 4

    def _saturated(self, x: Value) -> Value:
        # Kernels derive sigmoid and tanh from each other, which makes the error absolute in the tails and near 0.
        return self._jitter(x, self._roundoff)

    def _summed(self, total: Value, squares: Callable[[], Value], terms: int, fused: bool = False) -> Value:
        # The error follows the terms' size, however much they cancel, and grows as the root of their number when
        # they are added one by one, which is the worst order that correct kernels use.
        growth = (1 + terms / 16) / 2
        if fused and self._tensor_cores:
            # They truncate, so their errors have one sign and grow as the number itself. The 2 is for making each
            # float32 product of three TF32 ones.
            growth += (2 + terms / 16) ** 2
        return self._jitter(total, self._deviation_of_sum(total, squares, growth))

    def _deviation_of_sum(self, total: Value, squares: Callable[[], Value], growth: float) -> Value:
        variance = growth * squares() + (1 + growth) * total * total
        return self._roundoff * np.sqrt(variance) + self._flushed(total)

    def _float32_error(self, size: Value, or_wider: bool = False) -> Value:
        single = unit_roundoff("float32") * self.gain
        return self._jitter(np.zeros(np.shape(size)), size * (min(single, self._roundoff) if or_wider else single))

    def _jitter(self, x: Value, deviation: Value) -> Value:
        error = deviation * self._rng.uniform(-math.sqrt(3), math.sqrt(3), np.shape(x))
        return x + np.where(np.isfinite(error), error, 0.0)


class QuicklyNoisy(Noisy):
    """The same noise, for a checkpoint's millions of values: carried in float32, and read from a table."""

    _carrier = np.float32

    def __init__(self, dtype: str, rng: np.random.Generator, tensor_cores: bool = False) -> None:
        super().__init__(dtype, rng, tensor_cores)
        self._roundoff = max(unit_roundoff(dtype), 2.0**-17)  # float32's own rounding is then under 1% of it
        self.gain = self._roundoff / unit_roundoff(dtype)
        self._underflows = self._smallest > 1e-30
        self._deviations: dict[tuple[int, ...], Value] = {}  # by each sum's number and shape
        self._sums = 0

    def begin_sample(self) -> None:
        self._sums = 0

    def _deviation_of_sum(self, total: Value, squares: Callable[[], Value], growth: float) -> Value:
        """Noise hardly changes the size of a sum's terms, so the first sample's serves them all."""
        self._sums += 1
        key = (self._sums, *total.shape)
        if key not in self._deviations:
            self._deviations[key] = super()._deviation_of_sum(total, squares, growth)
        return self._deviations[key]

    def _flushed(self, x: Value) -> Value:
        return super()._flushed(x) if self._underflows else 0.0

    def _rounded(self, x: Value) -> Value:
        return super()._rounded(x) if self._underflows else x * self._drawn(_factor_table(self._roundoff), x)

    def _drawn(self, table: Value, like: Value) -> Value:
        start, size = self._rng.integers(len(table) // 2), like.size
        part = table[start : start + size] if start + size <= len(table) else np.resize(table[start:], size)
        return part.reshape(like.shape)

    def _jitter(self, x: Value, deviation: Value) -> Value:
        error = deviation * self._drawn(_uniform_table(), x)
        if not np.isfinite(error).all():
            error[~np.isfinite(error)] = 0
        error += x
        return error


@cache
def _uniform_table() -> Value:
    return np.random.default_rng(0).uniform(-math.sqrt(3), math.sqrt(3), 2**22).astype(np.float32)


@cache
def _factor_table(roundoff: float) -> Value:
    return 1 + roundoff * _uniform_table()


def _product(a: Value, b: Value, fp: Arithmetic, fused: bool = False) -> Value:
    return fp._summed(a @ b, lambda: (a * a) @ (b * b), a.shape[-1], fused)


def _fused_product(a: Value, b: Value, fp: Arithmetic) -> Value:
    """As in attention. A linear layer gets no such allowance: with TF32 off, cuBLAS keeps it off the tensor cores."""
    return _product(a, b, fp, fused=True)


def _total(x: Value, axes: tuple[int, ...], fp: Arithmetic) -> Value:
    terms = math.prod(x.shape[axis] for axis in axes)
    return fp._summed(x.sum(axes, keepdims=True), lambda: (x * x).sum(axes, keepdims=True), terms)


def _sum_to(x: Value, shape: tuple[int, ...], fp: Arithmetic) -> Value:
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != x.shape[axis])
    return (_total(x, axes, fp) if axes else x).reshape(shape)


def _rows(x: Value) -> Value:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _dense(x: Value, weight: Value, bias: Value, fp: Arithmetic) -> Value:
    """As one product: NumPy takes three times as long over a stack of small ones."""
    return fp._rounded(_product(_rows(x), weight.T, fp).reshape(*x.shape[:-1], len(weight)) + bias)


_round = primitive(lambda x, fp: fp._rounded(x))
_matmul = primitive(_fused_product)
_linear = primitive(_dense)
_sum = primitive(lambda x, fp: _total(x, (-1,), fp))
_broadcast = primitive(lambda x, shape, fp: np.broadcast_to(x, shape))
_sigmoid = primitive(lambda x, fp: fp._saturated(np.exp(-np.logaddexp(0.0, -x))))
_tanh = primitive(lambda x, fp: fp._saturated(np.tanh(x)))
_erf = primitive(lambda x, fp: fp._saturated(erf(x)))

defvjp(_round, lambda y, x, fp: fp._rounded)
defvjp(
    _matmul,
    lambda y, a, b, fp: lambda g: _sum_to(_fused_product(g, b.mT, fp), a.shape, fp),
    lambda y, a, b, fp: lambda g: _sum_to(_fused_product(a.mT, g, fp), b.shape, fp),
)
defvjp(
    _linear,
    lambda y, x, weight, bias, fp: lambda g: _product(g, weight, fp),
    lambda y, x, weight, bias, fp: lambda g: _product(_rows(g).T, _rows(x), fp),
    lambda y, x, weight, bias, fp: lambda g: _sum_to(g, bias.shape, fp),
)
defvjp(_sum, lambda y, x, fp: lambda g: np.broadcast_to(g, x.shape).copy())
defvjp(_broadcast, lambda y, x, shape, fp: lambda g: _sum_to(g, x.shape, fp))
defvjp(_sigmoid, lambda y, x, fp: lambda g: fp._rounded(g * y * (1 - y)))
defvjp(_tanh, lambda y, x, fp: lambda g: fp._rounded(g * (1 - y * y)))
defvjp(_erf, lambda y, x, fp: lambda g: fp._rounded(g * 2 / math.sqrt(math.pi) * np.exp(-fp._rounded(x * x))))
