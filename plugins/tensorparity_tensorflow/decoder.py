from __future__ import annotations

import keras
import tensorflow as tf

from .masking import attend


def rms_norm(x: tf.Tensor, weight: tf.Tensor, eps: float) -> tf.Tensor:
    return keras.ops.rms_normalization(x, weight, epsilon=eps)


def rope(x: tf.Tensor, positions: tf.Tensor, base: float, rotary_dim: int, interleaved: bool) -> tf.Tensor:
    """As KerasHub composes it, with the angles in float32 or wider."""
    wide = tf.float64 if x.dtype == tf.float64 else tf.float32
    frequencies = 1 / tf.constant(base, wide) ** (tf.range(0, rotary_dim, 2, dtype=wide) / rotary_dim)
    angles = tf.cast(positions, wide)[:, None, :, None] * frequencies
    cos, sin = tf.cast(tf.cos(angles), x.dtype), tf.cast(tf.sin(angles), x.dtype)
    part, rest = tf.split(x, [rotary_dim, -1], axis=-1)
    axis, pairs = (-1, [-1, 2]) if interleaved else (-2, [2, -1])
    a, b = tf.unstack(tf.reshape(part, [*x.shape[:-1], *pairs]), axis=axis)
    turned = tf.stack([a * cos - b * sin, b * cos + a * sin], axis)
    return tf.concat([tf.reshape(turned, part.shape), rest], axis=-1)


def causal_attention(
    q: tf.Tensor,
    k: tf.Tensor,
    v: tf.Tensor,
    lengths: tf.Tensor | None,
    window: int | None,
    scale: float | None,
    softcap: float | None,
) -> tf.Tensor:
    if softcap is not None:
        raise NotImplementedError("keras.ops.dot_product_attention has a soft cap only for JAX on a TPU")
    (batch, heads, queries, _), (_, key_heads, keys, _) = q.shape, k.shape
    if key_heads != heads:
        k, v = (tf.repeat(cache, heads // key_heads, axis=1) for cache in (k, v))
    ends = tf.fill([batch], tf.constant(keys, tf.int64)) if lengths is None else lengths
    places = tf.reshape(ends, [-1, 1, 1, 1]) + tf.range(-queries, 0, dtype=tf.int64)[:, None]
    behind = places - tf.range(keys, dtype=tf.int64)
    return attend(q, k, v, mask=(behind >= 0) & (behind < (keys if window is None else window)), scale=scale)
