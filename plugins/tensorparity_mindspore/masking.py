from __future__ import annotations

from mindspore import Tensor, ops
from mindspore.ops.function.nn_func import _scaled_dot_product_attention


def sequence_mask(lengths: Tensor, maxlen: int | None) -> Tensor:
    return ops.sequence_mask(lengths, maxlen)


def equal(x: Tensor, y: Tensor) -> Tensor:
    return ops.Equal()(x, y)


def not_equal(x: Tensor, y: Tensor) -> Tensor:
    return ops.NotEqual()(x, y)


def equal_count(x: Tensor, y: Tensor) -> Tensor:
    # The op answers with shape (1,), in the dtype of its inputs.
    return ops.EqualCount()(x, y).reshape(()).long()


def lambada_logits(logits: Tensor, label_ids: Tensor, input_mask: Tensor) -> dict[str, Tensor]:
    lengths = input_mask.sum(axis=1)
    rows = ops.arange(len(lengths))
    return {"lengths": lengths, "logits": logits[rows, lengths - 3], "labels": label_ids[rows, lengths - 2]}


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, bias: Tensor | None = None) -> Tensor:
    # The public fused op is for Ascend only. This is the core of nn.MultiheadAttention, with the mask that it builds.
    if mask is not None:
        hidden = ops.zeros(mask.shape, q.dtype).masked_fill(~mask, float("-inf")).expand_dims(1)
        bias = hidden if bias is None else hidden + bias
    return _scaled_dot_product_attention(q, k, v, bias, 0.0, is_causal=False, is_training=False, dtype=q.dtype)[0]
