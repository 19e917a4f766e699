"""Guesses a module's input from its first layer, for a user who gives none."""

from __future__ import annotations

from typing import Any

from torch import nn

_BATCH, _LENGTH, _SIDE = 2, 16, 64


def of(module: nn.Module, required: list[str]) -> list[dict[str, Any]]:
    layers = [layer for layer in module.modules() if _example(layer)]
    tables = [layer.num_embeddings for layer in layers if isinstance(layer, nn.Embedding)]
    entries = []
    for name in required:
        example = _example(layers[0]) if layers else None
        if "mask" in name or (tables and any(word in name for word in ("ids", "token"))):
            example = {"dtype": "int64", "shape": [_BATCH, _LENGTH]}
        entries.append({"name": name, "required": True, "example": example, "high": min(tables, default=None)})
    return entries


def _example(layer: nn.Module) -> dict[str, Any] | None:
    if isinstance(layer, nn.Embedding):
        return {"dtype": "int64", "shape": [_BATCH, _LENGTH]}
    if isinstance(layer, nn.modules.conv._ConvNd):
        sides = [_SIDE // 4] * 3 if len(layer.kernel_size) == 3 else [_SIDE] * len(layer.kernel_size)
        shape = [layer.in_channels, *sides]
    elif isinstance(layer, nn.Linear):
        shape = [layer.in_features]
    elif isinstance(layer, nn.RNNBase):
        shape = [_LENGTH, layer.input_size]
    elif isinstance(layer, nn.MultiheadAttention):
        shape = [_LENGTH, layer.embed_dim]
    elif isinstance(layer, nn.LayerNorm):
        shape = [_LENGTH, *layer.normalized_shape]
    else:
        return None
    return {"dtype": "float32", "shape": [_BATCH, *shape]}
