from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf


def sequence_mask(lengths: tf.Tensor, maxlen: int | None) -> tf.Tensor:
    return tf.sequence_mask(lengths, maxlen)


def equal(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.equal(x, y)


def not_equal(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(x, y)


def equal_count(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.math.count_nonzero(tf.equal(x, y))


def lambada_logits(logits: tf.Tensor, label_ids: tf.Tensor, input_mask: tf.Tensor) -> dict[str, tf.Tensor]:
    lengths = tf.math.count_nonzero(input_mask, axis=1)
    return {
        "lengths": lengths,
        "logits": tf.gather(logits, lengths - 3, batch_dims=1),
        "labels": tf.gather(label_ids, lengths - 2, batch_dims=1),
    }


def attention(
    q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, mask: tf.Tensor | None, bias: tf.Tensor | None = None
) -> tf.Tensor:
    return attend(q, k, v, bias=bias, mask=None if mask is None else mask[:, None])


def attend(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, **options: Any) -> tf.Tensor:
    swap = [0, 2, 1, 3]  # Keras has the heads after the positions
    q, k, v = (tf.transpose(x, swap) for x in (q, k, v))
    return tf.transpose(keras.ops.dot_product_attention(q, k, v, **options), swap)
