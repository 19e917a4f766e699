"""The model loader for Flax: a bound linen module, a (module, variables) pair, or an NNX module."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import jax
import numpy as np
from jax import numpy as jnp

from ..hardware import devices, disable_tf32
from . import tracing as traces
from . import widening
from .tensors import gradients, in_float64, pulled_back, tapped, to_native

__all__ = ["devices", "disable_tf32", "gradients", "in_float64", "tapped", "to_native"]

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes 75% of the GPU's memory


def versions() -> dict[str, str]:
    return {name: sys.modules[name].__version__ for name in ("jax", "flax") if name in sys.modules}


def setup(device: str) -> None:
    jax.config.update("jax_default_device", jax.devices(device)[0])


def is_tensor(value: Any) -> bool:
    if not isinstance(value, jax.Array) or isinstance(value, jax.core.Tracer):
        return False
    return not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def from_native(tensor: Any) -> Any:
    return np.asarray(tensor)


def tracing(recorder: Any) -> Any:
    return traces.tracing(recorder)


def wrap(value: Any, device: str | None) -> Flax | None:
    linen, nnx = (sys.modules.get(f"flax.{name}") for name in ("linen", "nnx"))
    if nnx and isinstance(value, nnx.Module):
        graph, state = nnx.split(value)
        return Flax(value, state, nnx.state(value, nnx.Param), functools.partial(_apply_nnx, graph), device)
    if linen and isinstance(value, linen.Module) and value.scope is not None:
        value = value.unbind()
    if linen and isinstance(value, linen.Module) and device:
        raise NotImplementedError("The Flax module has no weights. Return module.bind(variables) in its place.")
    if linen and isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], linen.Module):
        module, variables = value
        return Flax(
            module, variables, {"params": variables.get("params", {})}, functools.partial(_apply_linen, module), device
        )
    return None


def _apply_nnx(graph: Any, state: Any, inputs: dict[str, Any], wide: bool = False) -> Any:
    module = sys.modules["flax.nnx"].merge(graph, state)
    if wide:
        widening.widen_nnx(module)
    return traces.call_nnx(module, inputs)


def _apply_linen(module: Any, variables: Any, inputs: dict[str, Any], wide: bool = False) -> Any:
    with widening.widened_linen() if wide else contextlib.nullcontext():
        return module.apply(variables, **inputs)


class Flax:
    def __init__(
        self, module: Any, variables: Any, trained: Any, apply: Callable[..., Any], device: str | None
    ) -> None:
        self.function = module.__call__
        self.device: str | None = None
        self._apply = self._running = apply
        self._dtype: Any = None
        leaves, self._tree = jax.tree_util.tree_flatten_with_path(variables)
        self._leaves = {
            _name(path): jnp.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf for path, leaf in leaves
        }
        self._trained = [_name(path) for path, _ in jax.tree_util.tree_flatten_with_path(trained)[0]]
        if device:
            self._leaves = jax.device_put(self._leaves, jax.devices(device)[0])

    @property
    def dtype(self) -> str | None:
        return next((leaf.dtype.name for leaf in self.weights().values() if "float" in leaf.dtype.name), None)

    def __call__(self, inputs: dict[str, Any]) -> Any:
        arrays = {name: self._cast(jnp.asarray(array)) for name, array in inputs.items()}
        result = self._running(self._tree.unflatten(self._leaves.values()), arrays)
        places = {place.platform for leaf in jax.tree.leaves(result) if is_tensor(leaf) for place in leaf.devices()}
        self.device = ("cpu" if "cpu" in places else "cuda") if places else None
        return result

    def gradients(self, inputs: dict[str, Any], wanted: Sequence[str], upstream: Any) -> Any:
        arrays = {name: self._cast(jnp.asarray(array)) for name, array in inputs.items()}

        def call(own: dict[str, Any], weights: dict[str, Any]) -> Any:
            return self._apply(self._tree.unflatten((self._leaves | weights).values()), arrays | own)

        weights = {name: self._leaves[name] for name in self._trained}
        return pulled_back(call, {name: arrays[name] for name in wanted}, weights, upstream)

    def as_source(self) -> None:
        self._apply = self._running = functools.partial(self._apply, wide=True)

    def convert(self, dtype: str) -> None:
        if dtype == "float64" and not jax.config.jax_enable_x64:
            jax.config.update("jax_enable_x64", True)
        self._dtype = jnp.dtype(dtype)
        self._leaves.update({name: self._cast(leaf) for name, leaf in self.weights().items()})

    def compile(self, wanted: bool) -> None:
        self._running = jax.jit(self._apply) if wanted else self._apply

    def weights(self) -> dict[str, Any]:
        return {name: leaf for name, leaf in self._leaves.items() if is_tensor(leaf)}

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        self._leaves.update({name: jnp.array(array, self._leaves[name].dtype) for name, array in arrays.items()})

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        with traces.tracing(recorder):
            yield

    def _cast(self, array: Any) -> Any:
        return array.astype(self._dtype) if self._dtype and "float" in array.dtype.name else array


def _name(path: Any) -> str:
    return str(jax.tree_util.keystr(path, simple=True, separator=".")).removeprefix("params.").removesuffix(".value")
