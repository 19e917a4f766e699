"""Keeps some submodules of a float16 module in float32, with casts at their inputs and outputs."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


def advice(names: Sequence[str]) -> str:
    if "" in names:
        return "No submodule holds those steps, so compute them in float32 in the model's own code, or use bfloat16"
    return "Keep these modules in float32, casting their inputs up and their outputs down: {names}"


def holders(module: nn.Module, runs: Sequence[Sequence[str]]) -> list[str]:
    """For each run of layers, the smallest submodule that holds them all. None of them lies inside another."""
    names = set()
    for layers in runs:
        path = layers[0].split(".")
        while any(layer.split(".")[: len(path)] != path for layer in layers):
            path.pop()
        while path and type(module.get_submodule(".".join(path))).forward is nn.Module.forward:  # a mere container
            path.pop()
        names.add(".".join(path))
    if "" in names:
        return [""]
    return sorted(name for name in names if not any(name.startswith(f"{other}.") for other in names))


@contextlib.contextmanager
def in_float32(module: nn.Module, names: Sequence[str]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for part in map(module.get_submodule, names):
            for tensor in itertools.chain(part.parameters(), part.buffers()):
                if tensor.dtype == torch.float16:
                    undo.callback(setattr, tensor, "data", tensor.data)
                    tensor.data = tensor.data.float()
            undo.enter_context(part.register_forward_pre_hook(_widen, with_kwargs=True))
            if part is not module:
                undo.enter_context(part.register_forward_hook(_narrow))
        yield


def _widen(part: nn.Module, args: Any, kwargs: Any) -> Any:
    return tree_map_only(Tensor, lambda t: t.float() if t.dtype == torch.float16 else t, (args, kwargs))


def _narrow(part: nn.Module, args: Any, result: Any) -> Any:
    return tree_map_only(Tensor, lambda t: t.half() if t.dtype == torch.float32 else t, result)
