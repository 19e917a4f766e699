from __future__ import annotations

from functools import lru_cache
from operator import attrgetter

import paddle
from paddle import Tensor, nn
from paddle.nn import functional

from .layers import building

_LAYER_PARTS = {
    "self_attn.q_proj": "attention.self.query",
    "self_attn.k_proj": "attention.self.key",
    "self_attn.v_proj": "attention.self.value",
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


def gelu(x: Tensor) -> Tensor:
    return functional.gelu(x)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return functional.layer_norm(x, x.shape[-1], weight, bias, eps)


def bert(
    input_ids: Tensor,
    input_mask: Tensor,
    segment_ids: Tensor,
    weights: dict[str, Tensor],
    num_heads: int,
    eps: float,
    activation: str,
) -> dict[str, Tensor]:
    embedded = (
        functional.embedding(input_ids, weights["embeddings.word_embeddings.weight"])
        + functional.embedding(segment_ids, weights["embeddings.token_type_embeddings.weight"])
        + weights["embeddings.position_embeddings.weight"][: input_ids.shape[1]]
    )
    hidden = layer_norm(embedded, *_pair(weights, "embeddings.LayerNorm"), eps)
    outputs = {"embedding": hidden}
    keys = input_mask.astype("bool")[:, None, None]
    for number in range(sum(name.endswith("intermediate.dense.bias") for name in weights)):
        inner, width = weights[f"encoder.layer.{number}.intermediate.dense.weight"].shape
        layer = _encoder_layer(width, inner, hidden.dtype, num_heads, eps, activation)
        for part, name in _LAYER_PARTS.items():
            sublayer = attrgetter(part)(layer)
            weight, bias = _pair(weights, f"encoder.layer.{number}.{name}")
            sublayer.weight.set_value(weight)
            sublayer.bias.set_value(bias)
        with paddle.no_grad():
            hidden = outputs[f"layer_{number}"] = layer(hidden, keys)
    pooled = paddle.tanh(functional.linear(hidden[:, 0], *_pair(weights, "pooler.dense")))
    logits = functional.linear(pooled, *_pair(weights, "classifier"))
    return {**outputs, "sequence": hidden, "pooled": pooled, "logits": logits, "probs": functional.softmax(logits)}


def _pair(weights: dict[str, Tensor], name: str) -> tuple[Tensor, Tensor]:
    weight = weights[f"{name}.weight"]
    # Paddle's matrices are [in, out]. A checkpoint's tensors come again with each call, so each keeps its transpose.
    if weight.ndim == 2 and not hasattr(weight, "transposed"):
        weight.transposed = weight.t().contiguous()
    return getattr(weight, "transposed", weight), weights[f"{name}.bias"]


@lru_cache(maxsize=1)
def _encoder_layer(width: int, inner: int, dtype: paddle.dtype, heads: int, eps: float, activation: str) -> nn.Layer:
    """Its parameters are its only state, and each use sets them all."""
    with building(dtype), paddle.LazyGuard():
        layer = nn.TransformerEncoderLayer(width, heads, inner, dropout=0.0, activation="gelu", layer_norm_eps=eps)
    if activation == "gelu_tanh":  # the constructor takes only a function's name, which cannot ask for this form
        layer.activation = nn.GELU(approximate=True)
    layer.eval()
    return layer
