from __future__ import annotations

import jax
from flax import linen
from jax import Array
from jax import numpy as jnp

from .programs import Program


@Program
def rms_norm(x: Array, weight: Array, eps: float) -> Array:
    return linen.RMSNorm(epsilon=eps).apply({"params": {"scale": weight}}, x)


@Program
def rope(x: Array, positions: Array, base: float, rotary_dim: int, interleaved: bool) -> Array:
    """Composed, with the angles in float32 or wider."""
    wide = jnp.promote_types(x.dtype, jnp.float32)
    angles = positions[:, None, :, None].astype(wide) / base ** (jnp.arange(0, rotary_dim, 2, wide) / rotary_dim)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    part, rest = jnp.split(x, [rotary_dim], axis=-1)
    axis, pairs = (-1, (-1, 2)) if interleaved else (-2, (2, -1))
    a, b = jnp.unstack(part.reshape(*x.shape[:-1], *pairs), axis=axis)
    turned = jnp.stack([a * cos - b * sin, b * cos + a * sin], axis)
    return jnp.concatenate([turned.reshape(part.shape), rest], axis=-1)


@Program
def causal_attention(
    q: Array, k: Array, v: Array, lengths: Array | None, window: int | None, scale: float | None, softcap: float | None
) -> Array:
    if softcap is not None:
        raise NotImplementedError("jax.nn.dot_product_attention has no soft cap")
    queries, keys = q.shape[2], k.shape[2]
    q, k, v = (array.swapaxes(1, 2) for array in (q, k, v))
    if queries == keys:  # only then do is_causal and the window place the queries rightly
        near = None if window is None else (window - 1, 0)
        return jax.nn.dot_product_attention(q, k, v, scale=scale, is_causal=True, local_window_size=near).swapaxes(1, 2)
    ends = jnp.full(len(q), keys) if lengths is None else lengths
    behind = ends[:, None, None, None] + jnp.arange(-queries, 0)[:, None] - jnp.arange(keys)
    visible = (behind >= 0) & (behind < (keys if window is None else window))
    return jax.nn.dot_product_attention(q, k, v, mask=visible, scale=scale).swapaxes(1, 2)
