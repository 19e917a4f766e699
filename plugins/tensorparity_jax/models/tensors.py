"""Makes JAX's arrays from NumPy's, and sends gradients back through them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Callable

import jax
import numpy as np
from jax import numpy as jnp

Upstream = Callable[[Any], list[tuple[Any, Any]]]


def to_native(array: Any, dtype: Any, like: Any) -> Any:
    return jax.device_put(np.array(array, jnp.dtype(dtype), order="C"), getattr(like, "sharding", None))


def gradients(
    call: Callable[[dict[str, Any]], Any],
    tensors: dict[str, Any],
    wanted: Sequence[str],
    weights: Mapping[str, Any],
    upstream: Upstream,
) -> Any:
    """The arrays that a function only refers to are constants to JAX."""
    return pulled_back(lambda own, _: call(tensors | own), {name: tensors[name] for name in wanted}, {}, upstream)


def pulled_back(call: Callable[..., Any], inputs: Any, weights: Any, upstream: Upstream) -> Any:
    """The gradients of the call's two arguments."""
    arrays: list[Any] = []

    def outputs(*arguments: Any) -> list[Any]:
        sent = upstream(call(*arguments))
        arrays.extend(array for _, array in sent)
        return [output for output, _ in sent]

    results, pull = jax.vjp(outputs, inputs, weights)
    return pull([to_native(array, result.dtype, result) for array, result in zip(arrays, results)])


def tapped(value: Any, watch: Callable[[Any], Callable[[Any], Any]]) -> Any:
    """Inside a function that JAX compiles or maps, no values are known."""
    if not (isinstance(value, jax.core.Tracer) and jnp.issubdtype(value.dtype, jnp.floating)):
        return value
    if (known := value.to_concrete_value()) is None:
        return value
    on_gradient = watch(known)

    def backward(_: None, gradient: Any) -> tuple[Any]:
        array = None if isinstance(gradient, jax.core.Tracer) else on_gradient(gradient)
        return (gradient if array is None else to_native(array, gradient.dtype, None),)

    tap = jax.custom_vjp(lambda own: own)
    tap.defvjp(lambda own: (own, None), backward)
    return tap(value)


def in_float64() -> Any:
    return jax.enable_x64(True)
