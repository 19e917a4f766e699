from __future__ import annotations

from typing import Any

import numpy as np
from flax import linen
from jax import Array
from jax import numpy as jnp

from .programs import Program, sized


def longest(lengths: Array, **_: Any) -> int:
    return int(np.asarray(lengths).max(initial=0))


@sized(maxlen=lambda lengths, maxlen: longest(lengths) if maxlen is None else maxlen)
def sequence_mask(lengths: Array, maxlen: int) -> Array:
    return jnp.arange(maxlen) < lengths[:, None]


@Program
def equal(x: Array, y: Array) -> Array:
    return jnp.equal(x, y)


@Program
def not_equal(x: Array, y: Array) -> Array:
    return jnp.not_equal(x, y)


@Program
def equal_count(x: Array, y: Array) -> Array:
    return jnp.equal(x, y).sum()


@Program
def lambada_logits(logits: Array, label_ids: Array, input_mask: Array) -> dict[str, Array]:
    lengths = input_mask.sum(axis=1)
    rows = jnp.arange(len(lengths))
    return {"lengths": lengths, "logits": logits[rows, lengths - 3], "labels": label_ids[rows, lengths - 2]}


@Program
def attention(q: Array, k: Array, v: Array, mask: Array | None, bias: Array | None = None) -> Array:
    q, k, v = (array.swapaxes(1, 2) for array in (q, k, v))
    return linen.dot_product_attention(q, k, v, bias, None if mask is None else mask[:, None]).swapaxes(1, 2)
