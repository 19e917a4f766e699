from __future__ import annotations

import paddle
from paddle import Tensor
from paddle.nn import functional

from .masking import attend


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    if paddle.get_device() != "cpu":
        return functional.rms_norm(x, x.shape[-1:], weight, eps)[0]
    # The op has no CPU kernel, so this is composed as in PaddleNLP.
    return x * paddle.rsqrt(x.square().mean(axis=-1, keepdim=True) + paddle.full([], eps, x.dtype)) * weight


def rope(x: Tensor, positions: Tensor, base: float, rotary_dim: int, interleaved: bool) -> Tensor:
    """As PaddleNLP composes it, with the angles in float32 or wider."""
    wide = "float64" if x.dtype == paddle.float64 else "float32"
    exponents = paddle.arange(0, rotary_dim, 2, dtype=wide) / paddle.full([], rotary_dim, wide)
    angles = positions.astype(wide)[:, None, :, None] / paddle.pow(paddle.full([], base, wide), exponents)
    cos, sin = angles.cos().astype(x.dtype), angles.sin().astype(x.dtype)
    axis, pairs = (-1, [-1, 2]) if interleaved else (-2, [2, -1])
    a, b = x[..., :rotary_dim].reshape([*x.shape[:-1], *pairs]).unbind(axis)
    turned = paddle.stack([a * cos - b * sin, b * cos + a * sin], axis).flatten(-2)
    return turned if rotary_dim == x.shape[-1] else paddle.concat([turned, x[..., rotary_dim:]], axis=-1)


def causal_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor | None,
    window: int | None,
    scale: float | None,
    softcap: float | None,
) -> Tensor:
    if softcap is not None:
        raise NotImplementedError("scaled_dot_product_attention has no soft cap")
    queries, keys = q.shape[2], k.shape[2]
    if queries == keys and window is None:  # only then does is_causal place the queries rightly
        return attend(q, k, v, is_causal=True, scale=scale)
    ends = paddle.full([len(q)], keys, "int64") if lengths is None else lengths
    behind = ends[:, None, None, None] + paddle.arange(-queries, 0)[:, None] - paddle.arange(keys)
    return attend(q, k, v, attn_mask=(behind >= 0) & (behind < (keys if window is None else window)), scale=scale)
