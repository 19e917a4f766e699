"""Makes TensorFlow's tensors from arrays, and sends gradients back through them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Callable

import tensorflow as tf


def to_native(array: Any, dtype: str, like: Any) -> Any:
    with tf.device(getattr(like, "device", None)):
        return tf.constant(array.astype(tf.as_dtype(dtype).as_numpy_dtype))


def wants_gradient(value: Any) -> bool:
    return isinstance(value, tf.Variable) and bool(value.trainable)


def gradients(
    call: Callable[[dict[str, Any]], Any],
    tensors: dict[str, Any],
    wanted: Sequence[str],
    weights: Mapping[str, Any],
    upstream: Callable[[Any], list[tuple[Any, Any]]],
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A Keras variable holds TensorFlow's."""
    trained = {name: getattr(own, "_value", own) for name, own in weights.items() if getattr(own, "trainable", False)}
    leaves = [*(tensors[name] for name in wanted), *trained.values()]
    with tf.GradientTape() as tape:
        tape.watch(leaves)
        sent = upstream(call(tensors))
    given = [to_native(array, output.dtype.name, output) for output, array in sent]
    found = tape.gradient([output for output, _ in sent], leaves, given)
    found = [None if own is None else tf.convert_to_tensor(own) for own in found]  # a table's is sparse
    return dict(zip(wanted, found)), dict(zip(trained, found[len(wanted) :]))


def tapped(value: Any, watch: Callable[[Any], Callable[[Any], Any]]) -> Any:
    if not (isinstance(value, tf.Tensor) and hasattr(value, "_numpy") and value.dtype.is_floating):
        return value
    on_gradient = watch(value)

    def hook(gradient: Any) -> Any:
        array = on_gradient(gradient := tf.convert_to_tensor(gradient))
        return gradient if array is None else to_native(array, gradient.dtype.name, gradient)

    result = tf.custom_gradient(lambda own: (tf.identity(own), hook))(value)
    vars(result).update({name: own for name, own in vars(value).items() if name == "_keras_mask"})
    return result
