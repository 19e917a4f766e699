"""Runs a reference: forward, backward, and repeatedly to measure its rounding noise."""

from collections.abc import Callable, Mapping
from typing import Any

import autograd
import autograd.builtins
import numpy as np

from tensorparity_specs._arithmetic import Arithmetic, Noisy
from tensorparity_specs._draw import generator
from tensorparity_specs._dtypes import FLOATS, Array, smallest_normal, unit_roundoff
from tensorparity_specs._spec import Arguments, Reference, Spec

SINGLE = "output"  # the name of a spec's only output
SAMPLES = 6
# Kernels clamp the argument of exp, which leaves 1e-28 or so where a whole row should be 0. An error this far below
# the rounding of the rest of its tensor vanishes in any sum, so it is noise.
_NEGLIGIBLE = 1e-6

Outputs = dict[str, Array]
Computation = Callable[[Arithmetic], Outputs]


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
    wide = map_floats(lambda array: array.astype(np.float64), arguments)

    def compute(fp: Arithmetic) -> Outputs:
        with np.errstate(all="ignore"):
            return {name: np.asarray(value) for name, value in named(reference(fp, **wide)).items()}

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


def measure_noise(compute: Computation, exact: Outputs, dtype: str) -> Outputs:
    """For each float64 output, how far rounding in `dtype` moves each element.

    A few samples of one element are too erratic, and one figure for a tensor lets a noisy row hide the others. So an
    element's noise is the larger of its own and its row's, and never less than rounding the row's values once.
    """
    fp = Noisy(dtype, generator("noise"))
    samples = [compute(fp) for _ in range(SAMPLES)]
    noise = {}
    for name, value in exact.items():
        if value.dtype != np.float64:
            continue
        with np.errstate(all="ignore"):
            errors = np.stack([np.atleast_1d(sample[name] - value) for sample in samples]) / fp.gain
            finite = np.atleast_1d(np.isfinite(value))
            # A sample that left the finite numbers says that anything can happen there.
            own = _rms(np.where(finite, np.nan_to_num(errors, nan=1e100).clip(-1e100, 1e100), 0.0), axis=0)[0]
        size = np.where(finite, value, 0.0)
        negligible = _NEGLIGIBLE * _rms(size.ravel(), axis=0)
        floor = unit_roundoff(dtype) * (_rms(size, axis=-1) + negligible) + smallest_normal(dtype) / 4
        noise[name] = np.maximum(own, np.maximum(_rms(own, axis=-1), floor)).reshape(value.shape)
    return noise


def _rms(values: Array, axis: int) -> Array:
    # hypot does not underflow on the way, as squares of tiny values would.
    total: Array = np.hypot.reduce(values, axis=axis, keepdims=True, initial=0.0)
    return total / max(values.shape[axis], 1) ** 0.5
