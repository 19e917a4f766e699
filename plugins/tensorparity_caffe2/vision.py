from __future__ import annotations

from typing import Any

import numpy as np
from caffe2.proto import caffe2_legacy_pb2

from .eager import Blob, feed, fetch, new_name, run, shape


def conv2d(
    x: Blob,
    weight: Blob,
    bias: Blob | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> Blob:
    sides: dict[str, Any] = {"legacy_pad": caffe2_legacy_pb2.SAME} if isinstance(padding, str) else {"pads": padding}
    options: dict[str, Any] = {"kernels": shape(weight)[2:], "strides": stride, "dilations": dilation, "group": groups}
    return run("Conv", x, weight, *([] if bias is None else [bias]), **options, **sides)


def conv_transpose2d(
    x: Blob,
    weight: Blob,
    bias: Blob | None,
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    dilation: list[int],
    groups: int,
) -> Blob:
    if dilation != [1, 1]:
        raise NotImplementedError("ConvTranspose has no dilation")
    options: dict[str, Any] = {
        "kernels": shape(weight)[2:],
        "strides": stride,
        "pads": padding * 2,
        "adjs": output_padding,
    }
    return run("ConvTranspose", x, weight, *([] if bias is None else [bias]), **options, group=groups)


def max_pool2d(x: Blob, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool) -> Blob:
    return run("MaxPool", x, kernels=kernel, strides=stride, pads=_pads(x, kernel, stride, padding, ceil_mode))


def avg_pool2d(
    x: Blob, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool, count_include_pad: bool
) -> Blob:
    pads = _pads(x, kernel, stride, padding, ceil_mode)
    if count_include_pad and pads != padding * 2:
        raise NotImplementedError("AveragePool counts all of its padding or none, and has no ceil mode")
    return run("AveragePool", x, kernels=kernel, strides=stride, pads=pads, count_include_pad=count_include_pad)


def _pads(x: Blob, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool) -> list[int]:
    """ceil_mode pads the end for one more window, if pixels are left over and it starts within the image."""
    after = []
    for size, taps, step, side in zip(shape(x)[2:], kernel, stride, padding):
        extra = -(size + 2 * side - taps) % step if ceil_mode else 0
        after.append(side + extra if side + extra < taps else side)
    return [*padding, *after]


def batch_norm(x: Blob, weight: Blob, bias: Blob, mean: Blob | None, variance: Blob | None, eps: float) -> Blob:
    if mean is not None:
        return run("SpatialBN", x, weight, bias, mean, variance, is_test=True, epsilon=float(eps))
    # Training updates its running statistics in place.
    running = [feed(np.ones(shape(weight), fetch(weight).dtype)) for _ in range(2)]
    outputs = [new_name(), *map(str, running), new_name(), new_name()]
    return run("SpatialBN", x, weight, bias, *running, outputs=outputs, is_test=False, epsilon=float(eps))[0]


def group_norm(x: Blob, weight: Blob, bias: Blob, groups: int, eps: float) -> Blob:
    return run("GroupNorm", x, weight, bias, outputs=3, group=groups, epsilon=float(eps), is_test=False)[0]


def resize(x: Blob, size: list[int], mode: str, align_corners: bool, antialias: bool) -> Blob:
    if mode != "nearest" and (mode, align_corners) != ("bilinear", True):
        raise NotImplementedError("there are only ResizeNearest and UpsampleBilinear, which aligns the corners")
    # Both take factors, and truncate their products with the old sizes.
    olds = np.array(shape(x)[2:], np.float32)
    factors = np.array(size, np.float32) / olds
    factors = np.where(olds * factors < size, np.nextafter(factors, np.float32(np.inf)), factors)
    kind = "ResizeNearest" if mode == "nearest" else "UpsampleBilinear"
    return run(kind, x, height_scale=float(factors[0]), width_scale=float(factors[1]))
