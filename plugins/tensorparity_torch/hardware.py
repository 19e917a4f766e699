"""Devices, the TF32 switch and reading tensors, which the backend and the model loader share."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


def devices() -> list[str]:
    return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def disable_tf32() -> None:
    # The older switches come first. If they disagree with the newer ones, reading them raises, as torch.export does.
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    if hasattr(torch.backends.cudnn, "rnn") and hasattr(torch.backends, "fp32_precision"):
        torch.backends.cudnn.rnn.fp32_precision = "ieee"
        torch.backends.cudnn.conv.fp32_precision = "ieee"
        torch.backends.cuda.matmul.fp32_precision = "ieee"


def from_native(tensor: Tensor) -> Any:
    tensor = tensor.detach().cpu()
    dtype = str(tensor.dtype).removeprefix("torch.")
    return (tensor.float().numpy(), dtype) if dtype.startswith(("bfloat16", "float8")) else tensor.numpy()
