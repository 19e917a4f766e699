"""Runs a reference, forward or backward."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import autograd
import autograd.builtins
import numpy as np

from tensorparity_core.dtypes import FLOATS, Array
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._spec import Arguments, Reference, Spec

SINGLE = "output"  # the name of a spec's only output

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
