"""Makes Flax modules compute in float32 where a setting, such as `dtype`, asks for half precision."""

from __future__ import annotations

import copy
import dataclasses
import sys
from typing import Any

import numpy as np
from jax import numpy as jnp

_HALVES = ("float16", "bfloat16")


def widen_nnx(module: Any) -> None:
    nnx = sys.modules["flax.nnx"]
    for _, part in nnx.iter_graph(module):
        if isinstance(part, nnx.Module):
            vars(part).update(_wider(part))


def widened_linen() -> Any:
    """A context manager. A linen module makes its parts while it runs, so each is changed as it is called."""

    def intercept(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        vars(context.module).update(_wider(context.module))
        return method(*args, **kwargs)

    return sys.modules["flax.linen"].intercept_methods(intercept)


def _wider(owner: Any) -> dict[str, Any]:
    """New values for its attributes that name a half dtype, and for its configs that hold one."""
    found: dict[str, Any] = {}
    for name, value in vars(owner).items():
        if _is_half(value) and name != "name":
            found[name] = jnp.float32
        elif halves := _half_fields(value):
            found[name] = copy.copy(value)
            vars(found[name]).update(dict.fromkeys(halves, jnp.float32))
    return found


def _half_fields(value: Any) -> list[str]:
    is_config = dataclasses.is_dataclass(value) and not callable(value)
    return [name for name, item in getattr(value, "__dict__", {}).items() if _is_half(item)] if is_config else []


def _is_half(value: Any) -> bool:
    return isinstance(value, (type, np.dtype, str)) and getattr(value, "__name__", str(value)) in _HALVES
