from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional


def sequence_mask(lengths: Tensor, maxlen: int | None) -> Tensor:
    return torch.arange(int(lengths.max()) if maxlen is None else maxlen, device=lengths.device) < lengths[:, None]


def equal(x: Tensor, y: Tensor) -> Tensor:
    return torch.eq(x, y)


def not_equal(x: Tensor, y: Tensor) -> Tensor:
    return torch.ne(x, y)


def equal_count(x: Tensor, y: Tensor) -> Tensor:
    return torch.eq(x, y).sum()


def lambada_logits(logits: Tensor, label_ids: Tensor, input_mask: Tensor) -> dict[str, Tensor]:
    lengths = input_mask.sum(dim=1)
    rows = torch.arange(len(lengths), device=lengths.device)
    return {"lengths": lengths, "logits": logits[rows, lengths - 3], "labels": label_ids[rows, lengths - 2]}


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, bias: Tensor | None = None) -> Tensor:
    allowed = None if mask is None else mask[:, None]
    if bias is not None:  # the op takes one array for both
        allowed = bias if allowed is None else bias.masked_fill(~allowed, -torch.inf)
    return functional.scaled_dot_product_attention(q, k, v, attn_mask=allowed)
