"""Runs a reference, forward or backward."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import autograd
import autograd.builtins
import numpy as np

from tensorparity_core.argument_files import holds_arrays
from tensorparity_core.dtypes import FLOATS, Array
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._spec import Arguments, Output, Reference, Spec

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
    if holds_arrays(value):
        items = [map_floats(function, item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return function(value) if isinstance(value, np.ndarray) and value.dtype.name in FLOATS else value


def differentiable(spec: Spec, arguments: Arguments) -> dict[str, Output]:
    """The arrays of this call that get a gradient, by name. The items of a list `xs` are "xs/0", "xs/1" and so on."""
    leaves: dict[str, Output] = {}
    for name, layout in (spec.gradients(**arguments) if spec.gradients else {}).items():
        if holds_arrays(arguments.get(name)):
            leaves |= {f"{name}/{index}": layout for index in range(len(arguments[name]))}
        elif arguments.get(name) is not None:
            leaves[name] = layout
    return leaves


def _leaf(arguments: Arguments, leaf: str) -> Any:
    name, _, index = leaf.partition("/")
    return arguments[name][int(index)] if index else arguments[name]


def _with_leaves(arguments: Arguments, leaves: Mapping[str, Any]) -> Arguments:
    replaced = {}
    for name, value in arguments.items():
        if f"{name}/0" in leaves:
            replaced[name] = type(value)(leaves[f"{name}/{index}"] for index in range(len(value)))
        else:
            replaced[name] = leaves.get(name, value)
    return replaced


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
            outputs = named(reference(fp, **_with_leaves(wide, {name: values[i] for i, name in enumerate(wrt)})))
            return autograd.builtins.tuple([outputs[name] for name in weights])

        with np.errstate(all="ignore"):
            pull_back, _ = autograd.make_vjp(function)(tuple(_leaf(wide, name) for name in wrt))
            return {name: np.asarray(g) for name, g in zip(wrt, pull_back(tuple(weights.values())), strict=True)}

    return compute
