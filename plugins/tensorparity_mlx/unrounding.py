"""Turns each quantised layer into the plain one that it was made from, with its dequantised weight."""

from __future__ import annotations

import sys
from typing import Any

import mlx.core as mx
import numpy as np
from mlx import nn

_ROUNDOFFS = {mx.bfloat16: 2.0**-8, mx.float16: 2.0**-11}
_LEAST = 2.0**-24  # of a scale in float16


def is_quantised(layer: Any) -> bool:
    return "scales" in layer and hasattr(layer, "bits")


def dequantise(module: Any) -> dict[str, dict[str, Any]]:
    """Returns the groups of each such weight, as `unround` does."""
    groups = {}
    for path, layer in module.named_modules():
        if is_quantised(layer):
            plain = _plain_class(path, layer)
            scales, biases = layer.pop("scales"), layer.pop("biases")
            wide = scales.astype(mx.float32), biases.astype(mx.float32)
            layer.weight = mx.dequantize(layer.weight, *wide, group_size=layer.group_size, bits=layer.bits)
            groups[f"{path}.weight".lstrip(".")] = _groups(wide, layer.bits, scales.dtype)
            object.__setattr__(layer, "__class__", plain)
    return groups


def _plain_class(path: str, layer: Any) -> Any:
    kind, mode = type(layer), getattr(layer, "mode", "affine")
    name = kind.__name__.removeprefix("Quantized")
    plain = getattr(sys.modules[kind.__module__], name, None) or getattr(nn, name, None)
    if mode != "affine" or plain in (None, kind):
        raise NotImplementedError(f"the format of its {path}, a {kind.__name__} in {mode} mode, is not known")
    return plain


def _groups(wide: Any, bits: int, dtype: Any) -> dict[str, Any]:
    """The codes are chosen before a scale and a bias are rounded to their dtype, which then moves every level."""
    scales, biases = (np.array(own).ravel() for own in wide)
    span = scales * (2**bits - 1)
    moved = _ROUNDOFFS.get(dtype, 2.0**-23) * (np.abs(span) + np.abs(biases)) + 2**bits * _LEAST * (dtype == mx.float16)
    low, high, step = np.minimum(biases, biases + span), np.maximum(biases, biases + span), np.abs(scales) + 2 * moved
    # The scale is changed so that 0 is a level, which may leave the far end of the group beyond the last one.
    return {"low": low, "high": high, "step": step, "clipped": 1.5 * step, "weighted": False}
