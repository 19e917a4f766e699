"""The backward pass, eager or inside a graph."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf


def taped(
    function: Callable[..., Any], arguments: dict[str, Any], wrt: list[str], cotangents: Any
) -> dict[str, tf.Tensor]:
    leaves = {name: arguments[name] for name in wrt}
    with tf.GradientTape() as tape:
        tape.watch(leaves)
        result = function(**arguments)
        if isinstance(result, dict):
            result = {name: result[name] for name in cotangents}
        result = tf.nest.map_structure(_sized_like, result, cotangents)
    found = tape.gradient(result, leaves, cotangents)
    if missing := [name for name in found if found[name] is None]:
        raise ValueError(f"the tape has no gradient for {', '.join(missing)}")
    return {name: tf.convert_to_tensor(found[name]) for name in found}  # a gather's comes as IndexedSlices


def _sized_like(result: tf.Tensor, cotangent: tf.Tensor) -> tf.Tensor:
    """XLA pads a result whose size depends on the data, and would want its cotangent padded alike."""
    return result if result.shape.is_fully_defined() else tf.slice(result, [0] * cotangent.ndim, cotangent.shape)
