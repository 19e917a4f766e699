"""Paddle has no op for these. They index, because scatter_nd and gather_nd have no half-precision CPU kernels."""

from __future__ import annotations

import paddle
from paddle import Tensor

from .masking import sequence_mask


def pack_rnn_sequence(values: Tensor, lengths: Tensor) -> Tensor:
    real = sequence_mask(lengths, None)
    sequence, step = real.nonzero().unbind(axis=1)
    zeros = paddle.zeros([real.shape[1], real.shape[0], *values.shape[1:]], values.dtype)
    return zeros.index_put((step, sequence), values)


def unpack_rnn_sequence(values: Tensor, lengths: Tensor) -> Tensor:
    sequence, step = sequence_mask(lengths, len(values)).nonzero().unbind(axis=1)
    return values[step, sequence]


def pad_to_max(ids: Tensor, lengths: Tensor, max_length: int, pad_id: int) -> dict[str, Tensor]:
    real = sequence_mask(lengths, max_length)
    padded = paddle.full(real.shape, pad_id, ids.dtype).index_put((real,), ids)
    return {"ids": padded, "paddings": (~real).astype("float32"), "weights": real.astype("float32")}


def apply_packing(
    values: Tensor, segment_ids: Tensor, segment_pos: Tensor, indices_in_input: Tensor, padding: float
) -> Tensor:
    empty = (segment_ids == 0).reshape([*segment_ids.shape, *[1] * (values.ndim - 2)])
    return values[indices_in_input, segment_pos].masked_fill(empty, padding)
