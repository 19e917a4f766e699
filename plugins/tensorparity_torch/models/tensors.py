"""Makes torch's tensors from arrays, and sends gradients back through them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable

import torch
from torch import Tensor


def tensor(array: Any, dtype: torch.dtype | None, device: Any) -> Tensor:
    """It has the array's strides, and memory enough for a kernel that takes it to be contiguous."""
    if array.flags.c_contiguous:
        return torch.from_numpy(array).to(device, dtype)
    values = torch.from_numpy(array.copy()).to(device, dtype)
    strides = [stride // array.itemsize for stride in array.strides]
    span = sum(size * stride for size, stride in zip(array.shape, strides))
    strided = values.new_full([max(span, array.size)], 7 * values.is_floating_point()).as_strided(array.shape, strides)
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    strided[distinct] = values[distinct]
    return strided


def to_native(array: Any, dtype: str, like: Tensor | None) -> Tensor:
    return tensor(array, getattr(torch, dtype), None if like is None else like.device)


def wants_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def gradients(
    call: Callable[[dict[str, Any]], Any],
    tensors: dict[str, Any],
    wanted: Sequence[str],
    weights: Mapping[str, Any],
    upstream: Callable[[Any], list[tuple[Any, Any]]],
) -> tuple[dict[str, Any], dict[str, Any]]:
    """No `.grad` is written."""
    trained = {name: weight for name, weight in weights.items() if wants_gradient(weight)}
    leaves = [*(tensors[name].requires_grad_() for name in wanted), *trained.values()]
    with torch.enable_grad():
        sent = [(output, array) for output, array in upstream(call(tensors)) if wants_gradient(output)]
    if not (sent and leaves):
        return {}, {}
    with torch._C.DisableTorchFunction():
        given = [tensor(array, output.dtype, output.device) for output, array in sent]
        found = torch.autograd.grad([output for output, _ in sent], leaves, given, allow_unused=True)
    return dict(zip(wanted, found)), dict(zip(trained, found[len(wanted) :]))


def tapped(value: Any, watch: Callable[[Any], Callable[[Any], Any]]) -> Any:
    if not wants_gradient(value) or value.is_leaf:
        return value
    on_gradient = watch(value)

    def hook(gradient: Tensor | None) -> Tensor | None:
        if gradient is None or (array := on_gradient(gradient)) is None:
            return None
        return to_native(array, str(gradient.dtype).removeprefix("torch."), gradient)

    value.register_hook(hook)
    return value


@contextlib.contextmanager
def poisoning() -> Iterator[None]:
    """In its deterministic mode torch fills new memory with NaN. The public switch would import the compiler."""
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(before[0], warn_only=before[1])


def keeping_random_state() -> Any:
    return torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else [])
