from __future__ import annotations

from collections.abc import Sequence

import jax
from flax import linen
from jax import Array, lax
from jax import numpy as jnp

from .programs import Program

Pair = Sequence[int]


@Program
def conv2d(
    x: Array, weight: Array, bias: Array | None, stride: Pair, padding: Pair | str, dilation: Pair, groups: int
) -> Array:
    sides = padding.upper() if isinstance(padding, str) else list(zip(padding[:2], padding[2:]))
    y = lax.conv_general_dilated(x, weight, stride, sides, rhs_dilation=dilation, feature_group_count=groups)
    return y if bias is None else y + bias[:, None, None]


@Program
def conv_transpose2d(
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Pair,
    padding: Pair,
    output_padding: Pair,
    dilation: Pair,
    groups: int,
) -> Array:
    # The op that lax.conv_transpose calls, which itself has no groups.
    channels, outputs, *kernel = weight.shape
    flipped = weight[..., ::-1, ::-1].reshape(groups, channels // groups, outputs, *kernel).swapaxes(1, 2)
    before = [(taps - 1) * gap - cut for taps, gap, cut in zip(kernel, dilation, padding)]
    sides = [(side, side + more) for side, more in zip(before, output_padding)]
    filters = flipped.reshape(groups * outputs, -1, *kernel)
    y = lax.conv_general_dilated(x, filters, (1, 1), sides, stride, dilation, feature_group_count=groups)
    return y if bias is None else y + bias[:, None, None]


@Program
def max_pool2d(x: Array, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool) -> Array:
    sides = _pooling_sides(x, kernel, stride, padding, ceil_mode)
    return jnp.moveaxis(linen.max_pool(jnp.moveaxis(x, 1, -1), kernel, stride, sides), -1, 1)


@Program
def avg_pool2d(x: Array, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, count_include_pad: bool) -> Array:
    sides = _pooling_sides(x, kernel, stride, padding, ceil_mode)
    overhang = [(0, after - before) for before, after in sides]
    if count_include_pad and any(after for _, after in overhang):  # Flax counts all of its padding, or none
        x, sides, count_include_pad = jnp.pad(x, [(0, 0), (0, 0), *zip(padding, padding)]), overhang, False
    y = linen.avg_pool(jnp.moveaxis(x, 1, -1), kernel, stride, sides, count_include_pad)
    return jnp.moveaxis(y, -1, 1).astype(x.dtype)  # it divides by counts of the default dtype


def _pooling_sides(x: Array, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool) -> list[tuple[int, int]]:
    """ceil_mode pads the end for one more window, if pixels are left over and it starts within the image."""
    sides = []
    for size, taps, step, side in zip(x.shape[2:], kernel, stride, padding):
        extra = -(size + 2 * side - taps) % step if ceil_mode else 0
        sides.append((side, side + extra if side + extra < taps else side))
    return sides


@Program
def batch_norm(x: Array, weight: Array, bias: Array, mean: Array | None, variance: Array | None, eps: float) -> Array:
    layer = linen.BatchNorm(use_running_average=mean is not None, axis=1, epsilon=eps)
    statistics = {} if mean is None else {"batch_stats": {"mean": mean, "var": variance}}
    return layer.apply({"params": {"scale": weight, "bias": bias}, **statistics}, x, mutable=["batch_stats"])[0]


@Program
def group_norm(x: Array, weight: Array, bias: Array, groups: int, eps: float) -> Array:
    layer = linen.GroupNorm(groups, epsilon=eps)
    return jnp.moveaxis(layer.apply({"params": {"scale": weight, "bias": bias}}, jnp.moveaxis(x, 1, -1)), -1, 1)


@Program
def resize(x: Array, size: Pair, mode: str, align_corners: bool, antialias: bool) -> Array:
    if mode == "nearest":
        raise NotImplementedError("jax.image.resize takes the nearest pixel by the pixels' centres")
    if mode == "bicubic" and not antialias:
        raise NotImplementedError("jax.image.resize has only the cubic with a = -0.5")
    if align_corners:
        raise NotImplementedError("jax.image.resize does not align corners")
    return jax.image.resize(x, (*x.shape[:2], *size), mode, antialias=antialias)
