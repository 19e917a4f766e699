from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .masking import softmax


def rms_norm(x: NDArray[Any], weight: NDArray[Any], eps: float) -> NDArray[Any]:
    wide = x.astype(np.promote_types(x.dtype, np.float32))  # squares overflow float16 from 256 on
    return np.asarray((wide / np.sqrt(np.square(wide).mean(axis=-1, keepdims=True) + eps)).astype(x.dtype) * weight)


def rope(x: NDArray[Any], positions: NDArray[Any], base: float, rotary_dim: int, interleaved: bool) -> NDArray[Any]:
    angles = positions[:, None, :, None] * base ** (-np.arange(0, rotary_dim, 2) / rotary_dim)
    cos, sin = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
    first = slice(0, rotary_dim, 2) if interleaved else slice(0, rotary_dim // 2)
    second = slice(1, rotary_dim, 2) if interleaved else slice(rotary_dim // 2, rotary_dim)
    y = x.copy()
    y[..., first] = x[..., first] * cos - x[..., second] * sin
    y[..., second] = x[..., second] * cos + x[..., first] * sin
    return y


def causal_attention(
    q: NDArray[Any],
    k: NDArray[Any],
    v: NDArray[Any],
    lengths: NDArray[Any] | None,
    window: int | None,
    scale: float | None,
    softcap: float | None,
) -> NDArray[Any]:
    (batch, heads, queries, depth), (_, key_heads, keys, _) = q.shape, k.shape
    k, v = (np.repeat(cache, heads // key_heads, axis=1) for cache in (k, v))
    scores = (q * (1 / math.sqrt(depth) if scale is None else scale)) @ k.swapaxes(-1, -2)
    if softcap is not None:
        scores = softcap * np.tanh(scores / softcap)
    ends = np.full(batch, keys) if lengths is None else lengths
    behind = ends[:, None, None, None] - queries + np.arange(queries)[:, None] - np.arange(keys)
    visible = (behind >= 0) & (behind < (keys if window is None else window))
    return np.asarray(softmax(np.where(visible, scores, -math.inf)) @ v)
