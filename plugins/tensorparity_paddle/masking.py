from __future__ import annotations

from typing import Any

import paddle
from paddle import Tensor
from paddle.nn import functional


def sequence_mask(lengths: Tensor, maxlen: int | None) -> Tensor:
    return functional.sequence_mask(lengths, maxlen, dtype="bool")


def equal(x: Tensor, y: Tensor) -> Tensor:
    return paddle.equal(x, y)


def not_equal(x: Tensor, y: Tensor) -> Tensor:
    return paddle.not_equal(x, y)


def equal_count(x: Tensor, y: Tensor) -> Tensor:
    return paddle.equal(x, y).sum()


def lambada_logits(logits: Tensor, label_ids: Tensor, input_mask: Tensor) -> dict[str, Tensor]:
    lengths = input_mask.sum(axis=1)
    rows = paddle.arange(len(lengths))
    return {"lengths": lengths, "logits": logits[rows, lengths - 3], "labels": label_ids[rows, lengths - 2]}


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, bias: Tensor | None = None) -> Tensor:
    allowed = None if mask is None else mask[:, None]
    if bias is not None:  # the op takes one array for both
        allowed = bias if allowed is None else paddle.where(allowed, bias, paddle.full_like(bias, -float("inf")))
    return attend(q, k, v, attn_mask=allowed)


def attend(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    swap = [0, 2, 1, 3]  # Paddle's layout is [B, S, heads, D]
    q, k, v = (tensor.transpose(swap) for tensor in (q, k, v))
    return functional.scaled_dot_product_attention(q, k, v, **options).transpose(swap)
