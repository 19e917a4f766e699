"""Lets a large model compute in float32 while its matrices stay in their files, by widening a few rows at a time."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

_AT_ONCE = 2**22  # values, which then stay in the CPU's cache
_STORED = {"BF16": "bfloat16", "F16": "float16", "F32": "float32"}
_OF_POSITIONS = re.compile(r"pos|wpe")  # such a table is small, and the search for causes changes its rows in place


def stored_dtype(folder: Path) -> str | None:
    """That of a model's weights, if it is too large to hold in float32. Loading a mixture in one would round some."""
    from safetensors import safe_open

    dtypes, size = set(), 0
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as opened:
            for part in map(opened.get_slice, opened.keys()):
                dtypes |= {part.get_dtype()} if "F" in part.get_dtype() else set()
                size += 4 * math.prod(part.get_shape())
    is_large = size > float(os.environ.get("TENSORPARITY_HELD_MB", "1024")) * 2**20
    return _STORED.get(dtypes.pop()) if is_large and len(dtypes) == 1 else None


def widened(module: nn.Module) -> dict[str, Tensor]:
    """Its state in float32. Tied weights stay tied."""
    made: dict[int, Tensor] = {}
    state = module.state_dict(keep_vars=True)
    for name, tensor in state.items():
        is_weight, own = isinstance(tensor, nn.Parameter), tensor.detach()
        if id(tensor) in made or not own.is_floating_point():
            made.setdefault(id(tensor), tensor)
        elif is_weight and own.ndim > 1 and min(own.shape) > 1 and not _OF_POSITIONS.search(name):
            made[id(tensor)] = DeferredTensor(own)
        else:
            own = own.to(torch.float32, copy=True)
            made[id(tensor)] = nn.Parameter(own, tensor.requires_grad) if is_weight else own
    return {name: made[id(tensor)] for name, tensor in state.items()}


def hold(module: nn.Module, dtype: torch.dtype, kept: set[int]) -> None:
    """Gives it plain weights of this dtype, and of float32 for the ids that are kept."""
    made: dict[int, Tensor] = {}
    for part, name, tensor in list(of(module)):
        if id(tensor) not in made:
            made[id(tensor)] = nn.Parameter(
                tensor.narrow_tensor.to(torch.float32 if id(tensor) in kept else dtype, copy=True)
            )
        setattr(part, name, made[id(tensor)])


def of(module: nn.Module) -> Iterator[tuple[nn.Module, str, DeferredTensor]]:
    for part in module.modules():
        yield from ((part, name, own) for name, own in part._parameters.items() if isinstance(own, DeferredTensor))


class DeferredTensor(Tensor):  # type: ignore[misc]
    """To the model it is a weight in float32. To the server it is a deferred weight."""

    def __new__(cls, narrow: Tensor) -> Any:
        return Tensor._make_wrapper_subclass(cls, narrow.shape, dtype=torch.float32)

    def __init__(self, narrow: Tensor) -> None:
        self._is_param = True
        self.narrow_tensor = narrow
        self.stored = narrow.view(torch.int16 if narrow.dtype == torch.bfloat16 else narrow.dtype).numpy()
        self.values: Any = self.widened

    def widened(self, index: Any) -> Any:
        part = self.stored[index]
        values = np.empty(part.shape, np.float32)
        with torch._C.DisableTorchFunction():
            torch.from_numpy(values).copy_(torch.from_numpy(part).view(self.narrow_tensor.dtype))
        return values

    def __repr__(self) -> str:
        return f"DeferredTensor({list(self.shape)})"

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """These ops would otherwise widen a whole vocabulary, or all experts."""
        kwargs, deferred = kwargs or {}, [isinstance(value, cls) for value in args[:2]]
        with torch._C.DisableTorchFunctionSubclass():
            if function is Tensor.detach:  # as a state_dict does with every weight
                return args[0]
            if function is nn.functional.linear and deferred == [False, True]:
                return _linear(*args, **kwargs)
            if function is nn.functional.embedding and deferred == [False, True] and not kwargs.get("max_norm"):
                return _rows(args[1], args[0])
            if function is Tensor.__getitem__ and deferred[0] and isinstance(args[1], (int, Tensor)):
                return torch.from_numpy(args[0].values(torch.as_tensor(args[1]).numpy()))
            return function(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function._schema.is_mutable and isinstance(args[0], cls):
            raise NotImplementedError(
                "it writes into its weights, so hold them in memory with a larger TENSORPARITY_HELD_MB"
            )
        args, kwargs = tree_map_only(cls, lambda weight: torch.from_numpy(weight.values(...)), (args, kwargs or {}))
        return function(*args, **kwargs)


def _linear(x: Tensor, weight: DeferredTensor, bias: Tensor | None = None) -> Tensor:
    columns, step = x.reshape(-1, x.shape[-1]).T, max(_AT_ONCE // weight.shape[1], 1)
    turned = x.new_empty((len(weight), columns.shape[1]))
    for rows in (slice(start, start + step) for start in range(0, len(weight), step)):
        torch.mm(torch.from_numpy(weight.values(rows)), columns, out=turned[rows])
    result = turned.T.contiguous().reshape(*x.shape[:-1], len(weight))
    return result if bias is None else result.add_(bias)


def _rows(weight: DeferredTensor, ids: Tensor) -> Tensor:
    if ids.numel() and ids.min() < 0:
        raise IndexError("index out of range in self")
    return torch.from_numpy(weight.values(ids.numpy()))
