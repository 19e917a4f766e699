from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from . import layers

_NONE = [0, 0]


def conv2d(
    x: tf.Tensor,
    weight: tf.Tensor,
    bias: tf.Tensor | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> tf.Tensor:
    sides = padding.upper() if isinstance(padding, str) else [_NONE, padding[0::2], padding[1::2], _NONE]
    if _is_depthwise(x, stride, dilation, groups):
        filters = tf.reshape(_filters(weight), [*weight.shape[2:], groups, -1])
        y = tf.nn.depthwise_conv2d(_channels_last(x), filters, [1, *stride, 1], sides)
    else:  # the number of groups follows from the shapes
        y = tf.nn.conv2d(_channels_last(x), _filters(weight), stride, sides, dilations=dilation)
    return _channels_first(y if bias is None else tf.nn.bias_add(y, bias))


def _is_depthwise(x: tf.Tensor, stride: list[int], dilation: list[int], groups: int) -> bool:
    return 1 < groups == x.shape[1] and stride[0] == stride[1] and dilation == [1, 1]


def check_conv2d_gradient(x: tf.Tensor, stride: list[int], dilation: list[int], groups: int, **_: Any) -> None:
    grouped = groups > 1 and not _is_depthwise(x, stride, dilation, groups)
    if "GPU" not in x.device and (grouped or dilation != [1, 1]):
        raise NotImplementedError("the CPU has no backward kernel for a grouped or dilated tf.nn.conv2d")


def conv_transpose2d(
    x: tf.Tensor,
    weight: tf.Tensor,
    bias: tf.Tensor | None,
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    dilation: list[int],
    groups: int,
) -> tf.Tensor:
    if tf.executing_eagerly() and "GPU" not in x.device and dilation != [1, 1]:
        raise NotImplementedError("the CPU has no kernel for a dilated tf.nn.conv2d_transpose")
    shapes = zip(x.shape[2:], weight.shape[2:], stride, padding, output_padding, dilation)
    size = [(old - 1) * step - 2 * cut + (taps - 1) * gap + 1 + more for old, taps, step, cut, more, gap in shapes]
    if any(more >= step for more, step in zip(output_padding, stride)):
        raise NotImplementedError("tf.nn.conv2d_transpose gives less than a stride of output padding")
    shape, sides = [x.shape[0], *size, weight.shape[1]], [_NONE, *([cut, cut] for cut in padding), _NONE]
    parts = zip(tf.split(_channels_last(x), groups, axis=-1), tf.split(_filters(weight), groups, axis=-1))
    y = tf.concat([tf.nn.conv2d_transpose(*part, shape, stride, sides, dilations=dilation) for part in parts], axis=-1)
    return _channels_first(y if bias is None else tf.nn.bias_add(y, bias))


def max_pool2d(x: tf.Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool) -> tf.Tensor:
    sides = _pooling_sides(x, kernel, stride, padding, ceil_mode)
    explicit = [_NONE, *sides, _NONE] if any(map(any, sides)) else "VALID"
    return _channels_first(tf.nn.max_pool2d(_channels_last(x), kernel, stride, explicit))


def avg_pool2d(
    x: tf.Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool, count_include_pad: bool
) -> tf.Tensor:
    """The op takes no padding but "same", so the zeros go in first, and those that must not count are divided out."""
    sides = _pooling_sides(x, kernel, stride, padding, ceil_mode)

    def pooled(images: tf.Tensor, sides: list[list[int]]) -> tf.Tensor:
        return tf.nn.avg_pool2d(tf.pad(images, [_NONE, *sides, _NONE]), kernel, stride, "VALID")

    y = pooled(_channels_last(x), sides)
    uncounted = [[0, after - before] for before, after in sides] if count_include_pad else sides
    if any(map(any, uncounted)):
        size = [old + 2 * side * count_include_pad for old, side in zip(x.shape[2:], padding)]
        y = y / pooled(tf.ones([1, *size, 1], x.dtype), uncounted)
    return _channels_first(y)


def _pooling_sides(
    x: tf.Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool
) -> list[list[int]]:
    """ceil_mode pads the end for one more window, if pixels are left over and it starts within the image."""
    sides = []
    for size, taps, step, side in zip(x.shape[2:], kernel, stride, padding):
        extra = -(size + 2 * side - taps) % step if ceil_mode else 0
        sides.append([side, side + extra if side + extra < taps else side])
    return sides


def batch_norm(
    x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor, mean: tf.Tensor | None, variance: tf.Tensor | None, eps: float
) -> tf.Tensor:
    images = _channels_last(x)
    layer = layers.normalization(keras.layers.BatchNormalization, images, epsilon=eps)
    statistics = [tf.zeros_like(weight), tf.ones_like(weight)] if mean is None else [mean, variance]
    return _channels_first(layers.call(layer, [weight, bias, *statistics], images, training=mean is None))


def group_norm(x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor, groups: int, eps: float) -> tf.Tensor:
    images = _channels_last(x)
    layer = layers.normalization(keras.layers.GroupNormalization, images, groups=groups, epsilon=eps)
    return _channels_first(layers.call(layer, [weight, bias], images))


def resize(x: tf.Tensor, size: list[int], mode: str, align_corners: bool, antialias: bool) -> tf.Tensor:
    images = _channels_last(x)
    if mode == "nearest":  # tf.image.resize goes by the pixels' centres
        return _channels_first(tf.compat.v1.image.resize_nearest_neighbor(images, size))
    if x.dtype == tf.float64:
        raise NotImplementedError("tf.image interpolates in float32")
    if align_corners:
        y = tf.compat.v1.image.resize(images, size, mode, align_corners=True)
    elif mode == "bicubic" and not antialias:
        raise NotImplementedError("tf.image.resize has only the cubic with a = -0.5")
    else:
        y = tf.image.resize(images, size, mode, antialias=antialias)
    return _channels_first(tf.cast(y, x.dtype))


def _channels_last(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [0, *range(2, x.ndim), 1])


def _channels_first(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [0, x.ndim - 1, *range(1, x.ndim - 1)])


def _filters(weight: tf.Tensor) -> tf.Tensor:
    return tf.transpose(weight, [2, 3, 1, 0])
