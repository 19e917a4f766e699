from __future__ import annotations

from torch import Tensor
from torch.nn import functional


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> Tensor:
    if isinstance(padding, str):
        if stride == [1, 1]:  # torch refuses "same" with any other
            return functional.conv2d(x, weight, bias, stride, padding, dilation, groups)
        sizes = zip(x.shape[2:], weight.shape[2:], stride, dilation)
        totals = [max((taps - 1) * gap - (size - 1) % step, 0) for size, taps, step, gap in sizes]
        padding = [*(total // 2 for total in totals), *(total - total // 2 for total in totals)]
    top, left, bottom, right = padding
    if (top, left) == (bottom, right):
        return functional.conv2d(x, weight, bias, stride, (top, left), dilation, groups)
    return functional.conv2d(functional.pad(x, (left, right, top, bottom)), weight, bias, stride, 0, dilation, groups)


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
    return functional.conv_transpose2d(x, weight, bias, stride, padding, output_padding, groups, dilation)


def max_pool2d(x: Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool) -> Tensor:
    return functional.max_pool2d(x, kernel, stride, padding, ceil_mode=ceil_mode)


def avg_pool2d(
    x: Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool, count_include_pad: bool
) -> Tensor:
    return functional.avg_pool2d(x, kernel, stride, padding, ceil_mode, count_include_pad)


def batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor | None, variance: Tensor | None, eps: float
) -> Tensor:
    return functional.batch_norm(x, mean, variance, weight, bias, training=mean is None, eps=eps)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float) -> Tensor:
    return functional.group_norm(x, groups, weight, bias, eps)


def resize(x: Tensor, size: list[int], mode: str, align_corners: bool, antialias: bool) -> Tensor:
    corners = None if mode == "nearest" else align_corners
    return functional.interpolate(x, size, mode=mode, align_corners=corners, antialias=antialias)
