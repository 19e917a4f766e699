from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .masking import attention, softmax

_STEPS, _END = 4096, 4  # entries of a table for each unit of x, up to where erf is 1 in float32
_CHUNK = 2**15  # elements that stay in the processor's cache


def gelu(x: NDArray[Any]) -> NDArray[Any]:
    scaled = np.ravel(x / math.sqrt(2))
    if x.dtype == np.float32 and x.size > 4 * _CHUNK:
        erf = np.concatenate([_erf_from_table(scaled[at : at + _CHUNK]) for at in range(0, x.size, _CHUNK)])
    else:
        erf = _erf(scaled).astype(x.dtype)
    return np.asarray(x / 2 * (1 + erf.reshape(x.shape)))


def _erf(x: NDArray[Any]) -> NDArray[Any]:
    """NumPy has none, so each element goes through the standard library's."""
    return np.fromiter(map(math.erf, x.astype(np.float64).data), np.float64, x.size)


def _erf_from_table(x: NDArray[Any]) -> NDArray[Any]:
    """For a checkpoint's millions of elements. Between two entries, erf is a straight line in float32."""
    values, rises = _erf_table()
    steps = np.minimum(np.abs(x), _END) * _STEPS
    whole = np.floor(steps)
    with np.errstate(invalid="ignore"):
        index = whole.astype(np.intp)
    return np.asarray(
        np.copysign(values.take(index, mode="clip") + rises.take(index, mode="clip") * (steps - whole), x)
    )


@cache
def _erf_table() -> tuple[NDArray[Any], NDArray[Any]]:
    values = _erf(np.arange(_END * _STEPS + 2) / _STEPS)
    return values.astype(np.float32), np.diff(values).astype(np.float32)


def _gelu_tanh(x: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))


def layer_norm(x: NDArray[Any], weight: NDArray[Any], bias: NDArray[Any], eps: float) -> NDArray[Any]:
    centred = x - x.mean(axis=-1, keepdims=True)
    # Squares overflow float16 from 256 on, so every framework keeps this one statistic in float32 or wider.
    variance = np.square(centred, dtype=np.promote_types(x.dtype, np.float32)).mean(axis=-1, keepdims=True)
    return np.asarray(centred / np.sqrt(variance + eps).astype(x.dtype) * weight + bias)


def bert(
    input_ids: NDArray[Any],
    input_mask: NDArray[Any],
    segment_ids: NDArray[Any],
    weights: dict[str, NDArray[Any]],
    num_heads: int,
    eps: float,
    activation: str,
) -> dict[str, NDArray[Any]]:
    batch, length = input_ids.shape
    activate = gelu if activation == "gelu" else _gelu_tanh

    def dense(name: str, x: NDArray[Any]) -> NDArray[Any]:
        # NumPy adds float16 products up in float32 anyway, but without BLAS, which is 100 times slower.
        rows = x.reshape(-1, x.shape[-1]).astype(np.promote_types(x.dtype, np.float32), copy=False)
        product = (rows @ weights[name + ".weight"].T).astype(x.dtype, copy=False)
        return np.asarray(product.reshape(*x.shape[:-1], -1) + weights[name + ".bias"])

    def norm(name: str, x: NDArray[Any]) -> NDArray[Any]:
        return layer_norm(x, weights[name + ".LayerNorm.weight"], weights[name + ".LayerNorm.bias"], eps)

    def heads(name: str, x: NDArray[Any]) -> NDArray[Any]:
        return dense(name, x).reshape(batch, length, num_heads, -1).transpose(0, 2, 1, 3)

    hidden = norm(
        "embeddings",
        weights["embeddings.word_embeddings.weight"][input_ids]
        + weights["embeddings.position_embeddings.weight"][:length]
        + weights["embeddings.token_type_embeddings.weight"][segment_ids],
    )
    outputs = {"embedding": hidden}
    keys = input_mask[:, None, :] == 1

    number = 0
    while f"encoder.layer.{number}.output.dense.weight" in weights:
        layer = f"encoder.layer.{number}."
        q, k, v = (heads(layer + "attention.self." + name, hidden) for name in ("query", "key", "value"))
        context = attention(q, k, v, keys).transpose(0, 2, 1, 3).reshape(hidden.shape)
        hidden = norm(layer + "attention.output", hidden + dense(layer + "attention.output.dense", context))
        inner = activate(dense(layer + "intermediate.dense", hidden))
        hidden = norm(layer + "output", hidden + dense(layer + "output.dense", inner))
        outputs[f"layer_{number}"] = hidden
        number += 1

    pooled = np.tanh(dense("pooler.dense", hidden[:, 0]))
    logits = dense("classifier", pooled)
    return {**outputs, "sequence": hidden, "pooled": pooled, "logits": logits, "probs": softmax(logits)}
