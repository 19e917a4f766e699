"""A call of a torch function as text: short for a reader, or as code that makes it again."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch import Tensor
from torch.utils._pytree import tree_map


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def shown(args: Any, kwargs: dict[str, Any]) -> str:
    """A tensor shows as its shape."""

    def written(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return _Text("<nested>" if value.is_nested else f"<{'x'.join(map(str, value.shape))}>")

    return _arguments(written, args, kwargs)


def code(function: Any, args: Any, kwargs: dict[str, Any], inputs: list[Tensor]) -> str:
    """Empty where the function has no public name, or takes a tensor that is not among the inputs."""
    numbers = {id(tensor): number for number, tensor in enumerate(inputs)}

    def written(value: Any) -> Any:
        if isinstance(value, Tensor):
            return _Text(f"torch.tensor(arguments[{numbers[id(value)]}])")
        if isinstance(value, float) and not math.isfinite(value):
            return _Text(f"float('{value}')")
        return "cpu" if isinstance(value, torch.device) else value

    name = torch.overrides.resolve_name(function) or ""
    try:
        return f"{name}({_arguments(written, args, kwargs)})" if name.startswith("torch.") else ""
    except KeyError:
        return ""


def _arguments(written: Callable[[Any], Any], args: Any, kwargs: dict[str, Any]) -> str:
    args, kwargs = tree_map(written, (args, kwargs))
    return ", ".join([*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())])
