from __future__ import annotations

import tensorflow as tf


def pack_rnn_sequence(values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    return swap_batch_and_time(tf.RaggedTensor.from_row_lengths(values, lengths).to_tensor())


def unpack_rnn_sequence(values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    return tf.RaggedTensor.from_tensor(swap_batch_and_time(values), lengths).values


def pad_to_max(ids: tf.Tensor, lengths: tf.Tensor, max_length: int, pad_id: int) -> dict[str, tf.Tensor]:
    padded = tf.RaggedTensor.from_row_lengths(ids, lengths).to_tensor(pad_id, shape=[None, max_length])
    weights = tf.sequence_mask(lengths, max_length, tf.float32)
    return {"ids": padded, "paddings": 1 - weights, "weights": weights}


def apply_packing(
    values: tf.Tensor, segment_ids: tf.Tensor, segment_pos: tf.Tensor, indices_in_input: tf.Tensor, padding: float
) -> tf.Tensor:
    tokens = tf.gather_nd(values, tf.stack([indices_in_input, segment_pos], axis=-1))
    empty = tf.reshape(segment_ids == 0, [*segment_ids.shape, *[1] * (values.ndim - 2)])
    return tf.where(empty, tf.constant(padding, values.dtype), tokens)


def swap_batch_and_time(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [1, 0, *range(2, x.ndim)])
