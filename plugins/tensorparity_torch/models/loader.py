"""The model loader for torch modules and exported programs."""

from __future__ import annotations

from typing import Any

import torch

from ..hardware import devices, disable_tf32, from_native
from .modules import Exported, Module
from .tensors import gradients, keeping_random_state, poisoning, tapped, to_native, wants_gradient
from .tracing import of_functions as tracing

__all__ = [
    "devices",
    "disable_tf32",
    "from_native",
    "gradients",
    "keeping_random_state",
    "poisoning",
    "tapped",
    "to_native",
    "tracing",
    "wants_gradient",
]


def versions() -> dict[str, str]:
    return {"torch": torch.__version__}


def seed(number: int) -> None:
    torch.manual_seed(number)


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not (value.is_nested or value.is_meta)


def unshare(tensor: torch.Tensor) -> None:
    tensor.data = tensor.detach().clone()


def wrap(value: Any, device: str | None) -> Module | None:
    if isinstance(value, torch.export.ExportedProgram):
        return Exported(value, device)
    return Module(value, device) if isinstance(value, torch.nn.Module) else None


def load(path: str, device: str) -> Module:
    return Exported(torch.export.load(path), device)
