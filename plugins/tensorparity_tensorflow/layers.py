"""Keras layers that own no weights: every call brings its own, so one built layer serves all of its size."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any, Callable

import keras
import tensorflow as tf


def weightless() -> keras.StatelessScope:
    """A layer that is built in this scope knows the shapes of its weights, but never allocates or initialises them."""
    return keras.StatelessScope(initialize_variables=False)


@cache
def built(kind: Callable[..., keras.Layer], *input_shapes: tuple[int | None, ...], **options: Any) -> keras.Layer:
    with weightless():
        layer = kind(**options)
        layer.build(*input_shapes)
    return layer


def normalization(kind: Callable[..., keras.Layer], x: tf.Tensor, **options: Any) -> keras.Layer:
    """A layer whose weights are for the last axis of x."""
    shape = (*[None] * (x.ndim - 1), x.shape[-1])
    return built(kind, shape, dtype=x.dtype.name, **options)


def call(layer: keras.Layer, weights: Iterable[tf.Tensor], *inputs: Any, **options: Any) -> Any:
    with keras.StatelessScope(list(zip(layer.weights, weights)), initialize_variables=False):
        return layer(*inputs, **options)
