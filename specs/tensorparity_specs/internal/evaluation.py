"""Runs a reference: forward, backward, and repeatedly to measure its rounding noise."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import autograd
import autograd.builtins
import numpy as np

from tensorparity_core.dtypes import FLOATS, Array, smallest_normal, unit_roundoff
from tensorparity_specs._arithmetic import Arithmetic, Noisy, QuicklyNoisy
from tensorparity_specs._draw import generator
from tensorparity_specs._spec import Arguments, Reference, Spec

SINGLE = "output"  # the name of a spec's only output
SAMPLES = 6
# Kernels clamp the argument of exp, which leaves 1e-28 or so where a whole row should be 0. An error this far below
# the rounding of the rest of its tensor vanishes in any sum, so it is noise.
_NEGLIGIBLE = 1e-6

Outputs = dict[str, Array]
Computation = Callable[[Arithmetic], Outputs]


class Resident(dict[str, Array]):
    """An argument too large to copy for each call: a checkpoint's weights. It is converted as it is read."""


class _Converted(Mapping[str, Array]):
    def __init__(self, arrays: Resident, dtype: Any) -> None:
        self._arrays = arrays
        self._dtype = dtype

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name].astype(self._dtype, copy=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


def resident(arguments: Arguments) -> str | None:
    """The name of the argument that is Resident."""
    return next((name for name, value in arguments.items() if isinstance(value, Resident)), None)


def named(result: Any) -> dict[str, Any]:
    return dict(result) if isinstance(result, Mapping) else {SINGLE: result}


def map_floats(function: Callable[[Array], Array], value: Any) -> Any:
    """Applies a function to every floating array in some arguments."""
    if isinstance(value, Mapping):
        return {name: map_floats(function, item) for name, item in value.items()}
    return function(value) if isinstance(value, np.ndarray) and value.dtype.name in FLOATS else value


def differentiable(spec: Spec, arguments: Arguments) -> list[str]:
    """The arguments of this call that get a gradient."""
    return [name for name in (spec.gradients(**arguments) if spec.gradients else ()) if arguments[name] is not None]


def forward(reference: Reference, arguments: Arguments) -> Computation:
    large = resident(arguments)
    wide = map_floats(lambda array: array.astype(np.float64), {n: a for n, a in arguments.items() if n != large})

    def compute(fp: Arithmetic) -> Outputs:
        lazy = {large: _Converted(arguments[large], fp._carrier)} if large else {}
        with np.errstate(all="ignore"):
            return {name: np.asarray(value) for name, value in named(reference(fp, **wide, **lazy)).items()}

    return compute


def backward(reference: Reference, arguments: Arguments, wrt: list[str], cotangents: Outputs) -> Computation:
    """The gradient of the sum of outputs times cotangents, for each argument in `wrt`."""
    wide = map_floats(lambda array: array.astype(np.float64), arguments)
    weights = map_floats(lambda array: array.astype(np.float64), cotangents)

    def compute(fp: Arithmetic) -> Outputs:
        def function(values: Any) -> Any:
            outputs = named(reference(fp, **{**wide, **{name: values[i] for i, name in enumerate(wrt)}}))
            return autograd.builtins.tuple([outputs[name] for name in weights])

        with np.errstate(all="ignore"):
            pull_back, _ = autograd.make_vjp(function)(tuple(wide[name] for name in wrt))
            return {name: np.asarray(g) for name, g in zip(wrt, pull_back(tuple(weights.values())), strict=True)}

    return compute


def measure_noise(compute: Computation, exact: Outputs, dtype: str, quickly: bool = False) -> Outputs:
    """For each float64 output, how far rounding in `dtype` moves each element.

    A few samples of one element are too erratic, and one figure for a tensor lets a noisy row hide the others. So an
    element's noise is the larger of its own and its row's, and never less than rounding the row's values once.
    `quickly` is for a checkpoint.
    """
    fp = (QuicklyNoisy if quickly else Noisy)(dtype, generator("noise"))
    floating = {name: value for name, value in exact.items() if value.dtype == np.float64}
    # Errors are summed as shares of the tensor's largest value, so that the squares of tiny ones do not underflow.
    scales = {n: np.abs(value).max(where=np.isfinite(value), initial=0.0) or 1.0 for n, value in floating.items()}
    squares = {name: np.zeros(value.shape) for name, value in floating.items()}
    for _ in range(SAMPLES):
        for name, sample in compute(fp).items():
            if name in floating:
                with np.errstate(all="ignore"):
                    # fmin takes NaN for the limit: where a sample left the finite numbers, anything can happen.
                    squares[name] += np.fmin(np.square((sample - floating[name]) / (fp.gain * scales[name])), 1e200)
    noise = {}
    for name, value in floating.items():
        finite = np.atleast_1d(np.isfinite(value))
        own = np.where(finite, np.sqrt(squares.pop(name) / SAMPLES) * scales[name], 0.0)
        size = np.where(finite, value, 0.0)
        negligible = _NEGLIGIBLE * _rms(size.ravel(), axis=0)
        floor = unit_roundoff(dtype) * (_rms(size, axis=-1) + negligible) + smallest_normal(dtype) / 4
        if quickly and value.ndim == 2:
            # Among thousands of rows with a logit or two, some get six small samples by chance.
            floor = np.maximum(floor, np.median(_rms(own, axis=-1)))
        noise[name] = np.maximum(own, np.maximum(_rms(own, axis=-1), floor)).reshape(value.shape)
    return noise


def _rms(values: Array, axis: int) -> Array:
    largest = np.abs(values).max(axis=axis, keepdims=True, initial=0.0)
    squares = np.square(values / np.where(largest > 0, largest, 1.0))
    rms: Array = largest * np.sqrt(squares.sum(axis=axis, keepdims=True) / max(values.shape[axis], 1))
    return rms
