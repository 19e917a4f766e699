from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

_LAYER_PARTS = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


def gelu(x: Tensor) -> Tensor:
    return functional.gelu(x)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


def bert(
    input_ids: Tensor,
    input_mask: Tensor,
    segment_ids: Tensor,
    weights: dict[str, Tensor],
    num_heads: int,
    eps: float,
    activation: str,
) -> dict[str, Tensor]:
    def pair(name: str) -> tuple[Tensor, Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    embedded = (
        functional.embedding(input_ids, weights["embeddings.word_embeddings.weight"])
        + functional.embedding(segment_ids, weights["embeddings.token_type_embeddings.weight"])
        + weights["embeddings.position_embeddings.weight"][: input_ids.shape[1]]
    )
    hidden = layer_norm(embedded, *pair("embeddings.LayerNorm"), eps)
    outputs = {"embedding": hidden}
    for number in range(sum(name.endswith("intermediate.dense.bias") for name in weights)):
        layer = _encoder_layer(weights, f"encoder.layer.{number}", num_heads, eps, activation)
        with torch.no_grad():  # with eval(), this selects the fused kernel
            hidden = outputs[f"layer_{number}"] = layer(hidden, src_key_padding_mask=input_mask == 0)
    pooled = torch.tanh(functional.linear(hidden[:, 0], *pair("pooler.dense")))
    logits = functional.linear(pooled, *pair("classifier"))
    return {**outputs, "sequence": hidden, "pooled": pooled, "logits": logits, "probs": logits.softmax(dim=-1)}


def _encoder_layer(weights: dict[str, Tensor], prefix: str, heads: int, eps: float, activation: str) -> nn.Module:
    first = weights[f"{prefix}.intermediate.dense.weight"]
    layer = nn.TransformerEncoderLayer(
        d_model=first.shape[1],
        nhead=heads,
        dim_feedforward=first.shape[0],
        dropout=0.0,
        activation=nn.GELU(approximate="tanh" if activation == "gelu_tanh" else "none"),
        layer_norm_eps=eps,
        batch_first=True,
        device=first.device,
        dtype=first.dtype,
    )
    state = {}
    for kind in ("weight", "bias"):
        projections = [weights[f"{prefix}.attention.self.{name}.{kind}"] for name in ("query", "key", "value")]
        state[f"self_attn.in_proj_{kind}"] = torch.cat(projections)
        state.update({f"{part}.{kind}": weights[f"{prefix}.{name}.{kind}"] for part, name in _LAYER_PARTS.items()})
    layer.load_state_dict(state)
    return layer.eval()
