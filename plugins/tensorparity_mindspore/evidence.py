"""What ran, and where. A dispatch mode sees every tensor op, but not the inside of mindspore.dataset."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import mindspore
from mindspore import Tensor

NATIVE_KERNELS = {
    "equal": ["Equal"],
    "not_equal": ["NotEqual"],
    "equal_count": ["EqualCount"],
    "gru": ["CudnnGRU"],
    "layer_norm": ["LayerNorm"],
    "lstm": ["LSTM"],
    "conv2d": ["Conv2D"],
    "conv_transpose2d": ["Conv2DTranspose"],
    "max_pool2d": ["MaxPool*"],
    "avg_pool2d": ["AvgPool*"],
    "batch_norm": ["BatchNorm"],
    "group_norm": ["GroupNorm"],
    "resize": ["Resize*", "Upsample*"],
}

# A tensor stays on the host until a kernel reads it, and these may hand back a view of it or the tensor itself.
_VIEWS = {
    "BroadcastTo", "Cast", "ExpandDims", "Reshape", "Split", "SplitWithSize", "Squeeze", "StridedSlice", "Tile",
    "Transpose",
}  # fmt: skip

_recording = ExitStack()


def device_of_output(tensor: Any) -> str:
    return "cuda" if isinstance(tensor, Tensor) and tensor.device.startswith("GPU") else "cpu"


@contextmanager
def trace_kernels() -> Iterator[list[tuple[str, str]]]:
    kernels: list[tuple[str, str]] = []

    class KernelListener(mindspore.MsDispatchMode):  # type: ignore[misc]
        def __ms_dispatch__(self, func: Any, args: Any, kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            first = result[0] if isinstance(result, (tuple, list)) and result else result
            if isinstance(first, Tensor) and (name := func.name) not in _VIEWS:
                kernels.append((name, device_of_output(first)))
            return result

    with _recording:
        _recording.enter_context(KernelListener())
        yield kernels


def end_trace() -> None:
    """Call this before a backward pass: its float64 constants would pass through the mode as float32."""
    _recording.close()
