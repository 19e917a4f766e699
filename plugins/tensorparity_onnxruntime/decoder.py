from __future__ import annotations

import numpy as np

from . import graphs
from .masking import ATTENTION_OPSET
from .runtime import Tensor


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return graphs.run_one(
        f"result = RMSNormalization<epsilon = {eps:.17e}>(x, weight)", ATTENTION_OPSET, x=x, weight=weight
    )


def rope(x: Tensor, positions: Tensor, base: float, rotary_dim: int, interleaved: bool) -> Tensor:
    nodes = f"""
        places = Cast<to = 1>(positions)
        column = Unsqueeze(places, third)
        angles = Mul(column, frequencies)
        wide_cos = Cos(angles)
        wide_sin = Sin(angles)
        cos = CastLike(wide_cos, x)
        sin = CastLike(wide_sin, x)
        result = RotaryEmbedding<interleaved = {interleaved:d}, rotary_embedding_dim = {rotary_dim}>(x, cos, sin)
    """
    frequencies = (base ** (-np.arange(0, rotary_dim, 2) / rotary_dim)).astype(np.float32)
    return graphs.run_one(nodes, ATTENTION_OPSET, x=x, positions=positions, frequencies=frequencies, third=[2])


def causal_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor | None,
    window: int | None,
    scale: float | None,
    softcap: float | None,
) -> Tensor:
    (batch, _, queries, _), keys = q.shape(), k.shape()[2]
    causal = queries == keys and window is None  # only then does is_causal place the queries rightly
    options = {"scale": scale, "softcap": softcap}
    attributes = [
        f"is_causal = {causal:d}",
        *(f"{name} = {value:.17e}" for name, value in options.items() if value is not None),
    ]
    if causal:
        return graphs.run_one(f"result = Attention<{', '.join(attributes)}>(q, k, v)", ATTENTION_OPSET, q=q, k=k, v=v)
    ends = np.full(batch, keys) if lengths is None else lengths.numpy()
    behind = ends[:, None, None, None] + np.arange(-queries, 0)[:, None] - np.arange(keys)
    visible = (behind >= 0) & (behind < (keys if window is None else window))
    nodes = f"result = Attention<{', '.join(attributes)}>(q, k, v, visible)"
    return graphs.run_one(nodes, ATTENTION_OPSET, q=q, k=k, v=v, visible=visible)
