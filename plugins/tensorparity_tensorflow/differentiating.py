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
    found = tape.gradient(result, leaves, cotangents)
    if missing := [name for name in found if found[name] is None]:
        raise ValueError(f"the tape has no gradient for {', '.join(missing)}")
    return {name: tf.convert_to_tensor(found[name]) for name in found}  # a gather's comes as IndexedSlices
