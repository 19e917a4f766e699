"""Devices, the TF32 switch and reading tensors, which the backend and the model loader share."""

from __future__ import annotations

import os
from typing import Any

import paddle
from paddle import Tensor

PLACES = {"cpu": "cpu", "cuda": "gpu"}


def devices() -> list[str]:
    return ["cpu", "cuda"] if paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() else ["cpu"]


def disable_tf32() -> None:
    # cuDNN's RNN uses TF32 unless told otherwise. The variable also reaches kernels that ignore Paddle's switches.
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    paddle.base.core.set_cublas_switch(False)
    paddle.base.core.set_cudnn_switch(False)


def setup(device: str) -> None:
    # After a heap corruption, Paddle's own handler can hang instead of letting the process die.
    paddle.disable_signal_handler()
    if device == "cuda":
        # A missing GPU kernel would silently run on the CPU.
        paddle.set_flags({"FLAGS_enable_api_kernel_fallback": False, "FLAGS_allocator_strategy": "auto_growth"})
    paddle.set_device(PLACES[device])


def from_native(tensor: Tensor) -> Any:
    return (tensor.astype("float32").numpy(), "bfloat16") if tensor.dtype == paddle.bfloat16 else tensor.numpy()
