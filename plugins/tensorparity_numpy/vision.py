from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Sides = list[tuple[int, int]]  # the padding before and after, for the rows and for the columns


def conv2d(
    x: NDArray[Any],
    weight: NDArray[Any],
    bias: NDArray[Any] | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> NDArray[Any]:
    outputs, channels, *kernel = weight.shape
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation)]
    if isinstance(padding, str):
        totals = [max(span - 1 - (size - 1) % step, 0) for size, span, step in zip(x.shape[2:], spans, stride)]
        sides = [(total // 2, total - total // 2) for total in totals]
    else:
        sides = list(zip(padding[:2], padding[2:]))
    windows = _windows(_padded(x, sides), spans, stride)[..., :: dilation[0], :: dilation[1]]
    batch, _, height, width = windows.shape[:4]
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(
        batch, groups, channels * kernel[0] * kernel[1], height * width
    )
    y = (weight.reshape(groups, outputs // groups, -1) @ columns).reshape(batch, outputs, height, width)
    return np.asarray(y if bias is None else y + bias[:, None, None])


def conv_transpose2d(
    x: NDArray[Any],
    weight: NDArray[Any],
    bias: NDArray[Any] | None,
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    dilation: list[int],
    groups: int,
) -> NDArray[Any]:
    """A convolution of the input, with zeros between its pixels, by the flipped kernel."""
    channels, outputs, *kernel = weight.shape
    apart = np.zeros((*x.shape[:2], *((size - 1) * step + 1 for size, step in zip(x.shape[2:], stride))), x.dtype)
    apart[..., :: stride[0], :: stride[1]] = x
    flipped = weight[..., ::-1, ::-1].reshape(groups, channels // groups, outputs, *kernel).swapaxes(1, 2)
    before = [(taps - 1) * gap for taps, gap in zip(kernel, dilation)]
    after = [side + extra for side, extra in zip(before, output_padding)]
    y = conv2d(apart, flipped.reshape(groups * outputs, -1, *kernel), bias, [1, 1], [*before, *after], dilation, groups)
    return y[..., padding[0] : y.shape[2] - padding[0], padding[1] : y.shape[3] - padding[1]]


def max_pool2d(
    x: NDArray[Any], kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool
) -> NDArray[Any]:
    padded = _padded(x, _pooling_sides(x, kernel, stride, padding, ceil_mode), -np.inf)
    return np.asarray(_windows(padded, kernel, stride).max(axis=(4, 5)))


def avg_pool2d(
    x: NDArray[Any], kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool, count_include_pad: bool
) -> NDArray[Any]:
    sides = _pooling_sides(x, kernel, stride, padding, ceil_mode)
    wide = np.promote_types(x.dtype, np.float32)
    totals = _windows(_padded(x, sides), kernel, stride).sum(axis=(4, 5), dtype=wide)
    counted = _padded(np.ones((1, 1, *x.shape[2:]), wide), list(zip(padding, padding)), count_include_pad)
    counted = _padded(counted, [(0, after - before) for before, after in sides])
    return np.asarray(totals / _windows(counted, kernel, stride).sum(axis=(4, 5)), x.dtype)


def _pooling_sides(x: NDArray[Any], kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool) -> Sides:
    """ceil_mode pads the end for one more window, if pixels are left over and it starts within the image."""
    sides = []
    for size, taps, step, side in zip(x.shape[2:], kernel, stride, padding):
        extra = -(size + 2 * side - taps) % step
        sides.append((side, side + extra if ceil_mode and side + extra < taps else side))
    return sides


def _padded(x: NDArray[Any], sides: Sides, value: float = 0) -> NDArray[Any]:
    return np.pad(x, [(0, 0), (0, 0), *sides], constant_values=value)


def _windows(x: NDArray[Any], spans: list[int], stride: list[int]) -> NDArray[Any]:
    return sliding_window_view(x, (spans[0], spans[1]), axis=(2, 3))[:, :, :: stride[0], :: stride[1]]


def batch_norm(
    x: NDArray[Any],
    weight: NDArray[Any],
    bias: NDArray[Any],
    mean: NDArray[Any] | None,
    variance: NDArray[Any] | None,
    eps: float,
) -> NDArray[Any]:
    rows = x.swapaxes(0, 1)
    if mean is None or variance is None:
        normal = _normalised(rows.reshape(len(rows), -1), eps)
    else:
        normal = (rows.reshape(len(rows), -1) - mean[:, None]) / np.sqrt(variance[:, None] + eps)
    return np.asarray(normal * weight[:, None] + bias[:, None]).reshape(rows.shape).swapaxes(0, 1)


def group_norm(x: NDArray[Any], weight: NDArray[Any], bias: NDArray[Any], groups: int, eps: float) -> NDArray[Any]:
    batch, channels = x.shape[:2]
    normal = _normalised(x.reshape(batch, groups, channels // groups, -1).reshape(batch, groups, -1), eps)
    return np.asarray(normal.reshape(batch, channels, -1) * weight[:, None] + bias[:, None]).reshape(x.shape)


def _normalised(x: NDArray[Any], eps: float) -> NDArray[Any]:
    wide = x.astype(np.promote_types(x.dtype, np.float32))  # squares overflow float16 from 256 on
    centred = wide - wide.mean(axis=-1, keepdims=True)
    return np.asarray(centred / np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + eps), x.dtype)


def resize(x: NDArray[Any], size: list[int], mode: str, align_corners: bool, antialias: bool) -> NDArray[Any]:
    if mode == "nearest":
        rows, columns = (np.arange(new) * old // max(new, 1) for old, new in zip(x.shape[2:], size))
        return np.asarray(x[:, :, rows][..., columns])
    rows, columns = (_resampling(old, new, mode, align_corners, antialias) for old, new in zip(x.shape[2:], size))
    return np.asarray(rows.astype(x.dtype) @ x @ columns.T.astype(x.dtype))


def _resampling(old: int, new: int, mode: str, align_corners: bool, antialias: bool) -> NDArray[Any]:
    """The weight of each old pixel in each new one."""
    centres = np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * (old / new) - 0.5
    pixels = np.arange(old) if antialias else np.arange(-2, old + 2)
    d = np.abs(pixels - centres[:, None]) / (max(old / new, 1) if antialias else 1)
    a = -0.5 if antialias else -0.75
    cubic = np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4) * (d < 2))
    weights = cubic if mode == "bicubic" else np.maximum(1 - d, 0)
    by_pixel = weights @ (np.clip(pixels, 0, old - 1)[:, None] == np.arange(old))
    return np.asarray(by_pixel / by_pixel.sum(axis=1, keepdims=True))
