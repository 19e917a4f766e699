from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, eps)


def rope(x: Tensor, positions: Tensor, base: float, rotary_dim: int, interleaved: bool) -> Tensor:
    """As transformers composes it, with the angles in float32 or wider."""
    wide = torch.promote_types(x.dtype, torch.float32)
    frequencies = 1 / base ** (torch.arange(0, rotary_dim, 2, dtype=wide, device=x.device) / rotary_dim)
    angles = positions[:, None, :, None] * frequencies
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    axis = -1 if interleaved else -2
    a, b = x[..., :rotary_dim].unflatten(-1, (-1, 2) if interleaved else (2, -1)).unbind(axis)
    turned = torch.stack([a * cos - b * sin, b * cos + a * sin], axis).flatten(-2)
    return torch.cat([turned, x[..., rotary_dim:]], dim=-1)


def causal_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor | None,
    window: int | None,
    scale: float | None,
    softcap: float | None,
) -> Tensor:
    queries, keys = q.shape[2], k.shape[2]
    options = {"scale": scale, "enable_gqa": q.shape[1] != k.shape[1]}
    if queries == keys and window is None and softcap is None:  # only then does is_causal place the queries rightly
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True, **options)
    ends = keys if lengths is None else lengths[:, None, None, None]
    behind = ends + torch.arange(-queries, 0, device=q.device)[:, None] - torch.arange(keys, device=q.device)
    visible = (behind >= 0) & (behind < (keys if window is None else window))
    if softcap is None:
        return functional.scaled_dot_product_attention(q, k, v, visible, **options)
    # The op has no cap, so this is composed as in the eager attention of transformers.
    k, v = (cache.repeat_interleave(q.shape[1] // k.shape[1], dim=1) for cache in (k, v))
    scores = softcap * torch.tanh(q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale) / softcap)
    return scores.masked_fill(~visible, -torch.inf).softmax(dim=-1) @ v
