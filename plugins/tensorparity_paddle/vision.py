from __future__ import annotations

import paddle
from paddle import Tensor
from paddle.nn import functional


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> Tensor:
    sides = padding.upper() if isinstance(padding, str) else [*padding[0::2], *padding[1::2]]
    return functional.conv2d(x, weight, bias, stride, sides, dilation, groups)


def conv_transpose2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    dilation: list[int],
    groups: int,
) -> Tensor:
    return functional.conv2d_transpose(x, weight, bias, stride, padding, output_padding, dilation, groups)


def max_pool2d(x: Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool) -> Tensor:
    return functional.max_pool2d(x, kernel, stride, padding, ceil_mode=ceil_mode)


def avg_pool2d(
    x: Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool, count_include_pad: bool
) -> Tensor:
    return functional.avg_pool2d(x, kernel, stride, padding, ceil_mode, exclusive=not count_include_pad)


def batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor | None, variance: Tensor | None, eps: float
) -> Tensor:
    # On a GPU, half-precision images go with parameters in float32.
    wide = "float64" if x.dtype == paddle.float64 else "float32"
    statistics: list[Tensor] = (
        [paddle.zeros_like(weight), paddle.ones_like(weight)] if mean is None else [mean, variance]
    )
    parameters = (tensor.astype(wide) for tensor in (*statistics, weight, bias))
    return functional.batch_norm(x, *parameters, training=mean is None, epsilon=eps)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float) -> Tensor:
    return functional.group_norm(x, groups, eps, weight, bias)


def resize(x: Tensor, size: list[int], mode: str, align_corners: bool, antialias: bool) -> Tensor:
    return functional.interpolate(x, size, mode=mode, align_corners=align_corners, antialias=antialias)
