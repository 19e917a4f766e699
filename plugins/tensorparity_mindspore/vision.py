from __future__ import annotations

from mindspore import Tensor, ops


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> Tensor:
    same = isinstance(padding, str)
    sides = {"pad_mode": "same"} if same else {"pad_mode": "pad", "pad": (*padding[0::2], *padding[1::2])}
    op = ops.Conv2D(
        len(weight), weight.shape[2:], stride=tuple(stride), dilation=tuple(dilation), group=groups, **sides
    )
    return op(x, weight) if bias is None else ops.bias_add(op(x, weight), bias)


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
    shapes = zip(x.shape[2:], weight.shape[2:], stride, padding, output_padding, dilation)
    size = [(old - 1) * step - 2 * cut + (taps - 1) * gap + 1 + more for old, taps, step, cut, more, gap in shapes]
    if any(more >= step for more, step in zip(output_padding, stride)):
        raise NotImplementedError("ops.Conv2DTranspose gives less than a stride of output padding")
    options = {"stride": tuple(stride), "dilation": tuple(dilation), "group": groups}
    op = ops.Conv2DTranspose(len(weight), weight.shape[2:], "pad", (*padding[:1] * 2, *padding[1:] * 2), **options)
    y = op(x, weight, (len(x), weight.shape[1] * groups, *size))
    return y if bias is None else ops.bias_add(y, bias)


def max_pool2d(x: Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool) -> Tensor:
    return ops.max_pool2d(x, tuple(kernel), tuple(stride), tuple(padding), ceil_mode=ceil_mode)


def avg_pool2d(
    x: Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool, count_include_pad: bool
) -> Tensor:
    sides = (*padding[:1] * 2, *padding[1:] * 2)
    return ops.avg_pool2d(x, tuple(kernel), tuple(stride), sides, ceil_mode, count_include_pad)


def batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor | None, variance: Tensor | None, eps: float
) -> Tensor:
    statistics = (ops.zeros_like(weight), ops.ones_like(weight)) if mean is None else (mean, variance)
    images = x if x.ndim in (2, 4) else x.reshape(*x.shape[:2], -1, 1)  # as nn.BatchNorm3d does
    return ops.batch_norm(images, *statistics, weight, bias, training=mean is None, eps=eps).reshape(x.shape)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float) -> Tensor:
    return ops.group_norm(x, groups, weight, bias, eps)


def resize(x: Tensor, size: list[int], mode: str, align_corners: bool, antialias: bool) -> Tensor:
    if antialias:
        raise NotImplementedError("ops.interpolate does not antialias")
    if mode == "bicubic" and not align_corners:
        raise NotImplementedError("unless it aligns the corners, ops.interpolate has only the cubic with a = -0.5")
    return ops.interpolate(x, tuple(size), mode=mode, align_corners=None if mode == "nearest" else align_corners)
