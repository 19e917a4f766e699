from __future__ import annotations

import paddle
from paddle import Tensor, nn
from paddle.nn import functional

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
        layer = _encoder_layer(weights, f"encoder.layer.{number}", num_heads, eps, activation)
        with paddle.no_grad():
            hidden = outputs[f"layer_{number}"] = layer(hidden, keys)
    pooled = paddle.tanh(functional.linear(hidden[:, 0], *_pair(weights, "pooler.dense")))
    logits = functional.linear(pooled, *_pair(weights, "classifier"))
    return {**outputs, "sequence": hidden, "pooled": pooled, "logits": logits, "probs": functional.softmax(logits)}


def _pair(weights: dict[str, Tensor], name: str) -> tuple[Tensor, Tensor]:
    # Paddle's matrices are [in, out]; t() leaves a vector as it is.
    return weights[f"{name}.weight"].t().contiguous(), weights[f"{name}.bias"]


def _encoder_layer(weights: dict[str, Tensor], prefix: str, heads: int, eps: float, activation: str) -> nn.Layer:
    first = weights[f"{prefix}.intermediate.dense.weight"]
    paddle.set_default_dtype(first.dtype)  # layers take no dtype
    layer = nn.TransformerEncoderLayer(
        d_model=first.shape[1], nhead=heads, dim_feedforward=first.shape[0], dropout=0.0, layer_norm_eps=eps
    )
    # The constructor takes only a function's name, which cannot ask for the tanh form.
    layer.activation = nn.GELU(approximate=activation == "gelu_tanh")
    state = {}
    for part, name in _LAYER_PARTS.items():
        state[f"{part}.weight"], state[f"{part}.bias"] = _pair(weights, f"{prefix}.{name}")
    layer.set_state_dict(state)
    layer.eval()
    return layer
