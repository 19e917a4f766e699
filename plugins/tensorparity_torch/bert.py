from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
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
    layer: nn.Module | None = None,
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
    layer = layer or encoder_layer(weights, num_heads, eps, activation)
    padding = {"src_key_padding_mask": input_mask == 0}
    for number in range(sum(name.endswith("intermediate.dense.bias") for name in weights)):
        state = _layer_state(weights, f"encoder.layer.{number}")
        with torch.no_grad():  # with eval(), this selects the fused kernel
            hidden = outputs[f"layer_{number}"] = functional_call(layer, state, hidden, padding)
    pooled = torch.tanh(functional.linear(hidden[:, 0], *pair("pooler.dense")))
    logits = functional.linear(pooled, *pair("classifier"))
    return {**outputs, "sequence": hidden, "pooled": pooled, "logits": logits, "probs": logits.softmax(dim=-1)}


def encoder_layer(weights: dict[str, Tensor], num_heads: int, eps: float, activation: str, **_: Any) -> nn.Module:
    return nn.TransformerEncoderLayer(
        d_model=len(weights["embeddings.LayerNorm.weight"]),
        nhead=num_heads,
        dropout=0.0,
        activation=nn.GELU(approximate="tanh" if activation == "gelu_tanh" else "none"),
        layer_norm_eps=eps,
        batch_first=True,
        device="meta",  # so that it has no weights of its own to initialise
    ).eval()


def _layer_state(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    state = {}
    for kind in ("weight", "bias"):
        projections = [weights[f"{prefix}.attention.self.{name}.{kind}"] for name in ("query", "key", "value")]
        state[f"self_attn.in_proj_{kind}"] = torch.cat(projections)
        state.update({f"{part}.{kind}": weights[f"{prefix}.{name}.{kind}"] for part, name in _LAYER_PARTS.items()})
    # Plain tensors would take another path through matmul than a layer's own weights do.
    return state if torch.compiler.is_compiling() else {name: nn.Parameter(tensor) for name, tensor in state.items()}
