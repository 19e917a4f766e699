"""A window that slides over an image, and the sums over it that convolutions and pooling are made of.

A correlation, its transpose and the gradient of its weights are the same products, added up along different axes. So
each one's backward pass is made of the other two, with the noise of one sum over all of its terms.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Output

Pair = Sequence[int]

IMAGE = Output(("batch", "channel", "row", "column"), noise_axes=(-2, -1))


@dataclass(frozen=True)
class Windows:
    """Where the windows lie. Whatever they cover beyond the image is padding."""

    size: Pair  # of the image
    count: Pair  # of windows, which is the size of the result
    kernel: Pair
    stride: Pair
    before: Pair  # the padding above and to the left
    dilation: Pair = (1, 1)

    def __post_init__(self) -> None:
        if min(*self.size, *self.count, *self.kernel, *self.stride, *self.dilation) < 1:
            raise ValueError("no window fits into the image")

    @property
    def overlap(self) -> int:
        """The most windows that read one pixel."""
        return int(np.minimum(self.kernel, np.ceil(np.divide(reach(self.kernel, self.dilation), self.stride))).prod())

    def taps(self) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...], tuple[Any, ...]]]:
        """For each place in the kernel: its index, the pixels that it reads, and the windows that read them."""
        for i, rows, of_rows in self._along(0):
            for j, columns, of_columns in self._along(1):
                yield (..., i, j), (..., rows, columns), (..., of_rows, of_columns)

    def _along(self, axis: int) -> Iterator[tuple[int, slice, slice]]:
        stride = self.stride[axis]
        for tap in range(self.kernel[axis]):
            offset = tap * self.dilation[axis] - self.before[axis]
            first, end = (
                max(-(offset // stride), 0),
                min((self.size[axis] - 1 - offset) // stride + 1, self.count[axis]),
            )
            if first < end:
                yield tap, slice(offset + first * stride, offset + (end - 1) * stride + 1, stride), slice(first, end)


def reach(kernel: Pair, dilation: Pair) -> list[int]:
    """How many pixels a window spans."""
    return [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True)]


def _by_group(images: Array, groups: int) -> Array:
    """[N, C, H, W] as [N, groups, C / groups, H * W]."""
    return images.reshape(len(images), groups, images.shape[1] // groups, images.shape[2] * images.shape[3])


def _matrices(weight: Array, tap: tuple[Any, ...], groups: int) -> Array:
    return np.reshape(weight[tap], (groups, -1, weight.shape[1]))


def _correlate(x: Array, weight: Array, windows: Windows, groups: int, fp: Arithmetic) -> Value:
    def total(x: Array, weight: Array) -> Array:
        y = np.zeros((len(x), len(weight), *windows.count))
        for tap, pixels, places in windows.taps():
            y[places] += (_matrices(weight, tap, groups) @ _by_group(x[pixels], groups)).reshape(y[places].shape)
        return y

    return fp._summed(total(x, weight), lambda: total(x * x, weight * weight), weight[0].size)


def _spread(y: Array, weight: Array, windows: Windows, groups: int, fp: Arithmetic) -> Value:
    def total(y: Array, weight: Array) -> Array:
        x = np.zeros((len(y), weight.shape[1] * groups, *windows.size))
        for tap, pixels, places in windows.taps():
            x[pixels] += (_matrices(weight, tap, groups).mT @ _by_group(y[places], groups)).reshape(x[pixels].shape)
        return x

    return fp._summed(total(y, weight), lambda: total(y * y, weight * weight), len(weight) // groups * windows.overlap)


def _weigh(x: Array, y: Array, windows: Windows, groups: int, fp: Arithmetic) -> Value:
    def total(x: Array, y: Array) -> Array:
        weight = np.zeros((y.shape[1], x.shape[1] // groups, *windows.kernel))
        for tap, pixels, places in windows.taps():
            products = _by_group(y[places], groups) @ _by_group(x[pixels], groups).mT
            weight[tap] = products.sum(axis=0).reshape(weight.shape[:2])
        return weight

    return fp._summed(total(x, y), lambda: total(x * x, y * y), y.size // y.shape[1])


def _of_shape(y: Array, windows: Windows) -> Array:
    if y.shape[2:] != tuple(windows.count):  # a mistake that changes the result's size, given the right cotangents
        raise ValueError(f"expected images of size {list(windows.count)}, got {list(y.shape[2:])}")
    return y


correlate = primitive(_correlate)  # (x, weight [O, C / groups, kH, kW], windows, groups, fp)
spread = primitive(_spread)  # its transpose: each pixel of the first argument is spread over its window
defvjp(
    correlate,
    lambda y, x, weight, windows, *rest: lambda g: _spread(_of_shape(g, windows), weight, windows, *rest),
    lambda y, x, weight, windows, *rest: lambda g: _weigh(x, _of_shape(g, windows), windows, *rest),
)
defvjp(
    spread,
    lambda x, y, weight, *rest: lambda g: _correlate(g.reshape(x.shape), weight, *rest),
    lambda x, y, weight, *rest: lambda g: _weigh(g.reshape(x.shape), y, *rest),
)

RANGES = {"unit": (0.3, 1.0), "tiny": (0.0, 1e-7), "pixels": (128.0, 60.0), "negative": (-8.0, 1.0)}  # mean and spread


def draw_image(draw: Draw, shape: Sequence[int], values: str) -> Array:
    if values == "outliers":
        return draw.cast(draw.rng.standard_normal(shape) * np.where(draw.rng.random(shape) < 0.02, 2000, 1))
    mean, scale = RANGES[values]
    return draw.normal(*shape, mean=mean, scale=scale)
