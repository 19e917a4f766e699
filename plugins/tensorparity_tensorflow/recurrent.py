from __future__ import annotations

from functools import cache
from typing import Any

import keras
import tensorflow as tf

from . import layers
from .packing import swap_batch_and_time


def gru_cell(
    x: tf.Tensor, h: tf.Tensor, w_ih: tf.Tensor, w_hh: tf.Tensor, b_ih: tf.Tensor, b_hh: tf.Tensor
) -> tf.Tensor:
    cell = layers.built(keras.layers.GRUCell, (None, w_ih.shape[-1]), units=w_hh.shape[-1], dtype=x.dtype.name)
    return layers.call(cell, _keras_weights(w_ih, w_hh, b_ih, b_hh), x, [h])[0]


def gru(
    x: tf.Tensor,
    h0: tf.Tensor | None,
    lengths: tf.Tensor | None,
    w_ih: tf.Tensor,
    w_hh: tf.Tensor,
    b_ih: tf.Tensor,
    b_hh: tf.Tensor,
    direction: str,
    time_major: bool,
) -> dict[str, tf.Tensor]:
    weights = [part for one in zip(*map(tf.unstack, (w_ih, w_hh, b_ih, b_hh))) for part in _keras_weights(*one)]
    y, *h = _run("GRU", x, None if h0 is None else tf.unstack(h0), lengths, weights, direction, time_major)
    return {"y": y, "h": tf.stack(h)}


def lstm(
    x: tf.Tensor,
    h0: tf.Tensor | None,
    c0: tf.Tensor | None,
    lengths: tf.Tensor | None,
    w_ih: tf.Tensor,
    w_hh: tf.Tensor,
    b_ih: tf.Tensor,
    b_hh: tf.Tensor,
    direction: str,
    time_major: bool,
) -> dict[str, tf.Tensor]:
    matrices = (tf.transpose(w, [0, 2, 1]) for w in (w_ih, w_hh))
    weights = [part for one in zip(*map(tf.unstack, (*matrices, b_ih + b_hh))) for part in one]  # Keras has one bias
    state = None if h0 is None else [part for pair in zip(tf.unstack(h0), tf.unstack(c0)) for part in pair]
    y, *ends = _run("LSTM", x, state, lengths, weights, direction, time_major)
    return {"y": y, "h": tf.stack(ends[0::2]), "c": tf.stack(ends[1::2])}


def _run(
    kind: str,
    x: tf.Tensor,
    state: list[tf.Tensor] | None,
    lengths: tf.Tensor | None,
    weights: list[tf.Tensor],
    direction: str,
    time_major: bool,
) -> list[tf.Tensor]:
    """y, and then each direction's final states."""
    layer = _layer(kind, weights[0].shape[0], weights[1].shape[0], x.dtype.name, direction)
    x = swap_batch_and_time(x) if time_major else x
    mask = None if lengths is None else tf.sequence_mask(lengths, x.shape[1])
    y, *ends = layers.call(layer, weights, x, initial_state=state, mask=mask)
    if direction == "reverse":
        y = tf.reverse(y, [1])  # go_backwards leaves it in the order of computing
    return [swap_batch_and_time(y) if time_major else y, *ends]


def _keras_weights(w_ih: tf.Tensor, w_hh: tf.Tensor, b_ih: tf.Tensor, b_hh: tf.Tensor) -> list[tf.Tensor]:
    def reorder(gates: tf.Tensor) -> tf.Tensor:
        r, z, n = tf.split(gates, 3, axis=1)
        return tf.concat([z, r, n], axis=1)

    return [reorder(tf.transpose(w_ih)), reorder(tf.transpose(w_hh)), reorder(tf.stack([b_ih, b_hh]))]


@cache
def _layer(kind: str, features: int, hidden: int, dtype: str, direction: str) -> keras.Layer:
    with layers.weightless():
        # On a GPU Keras takes cuDNN, but its own loop when a sequence is empty or cuDNN refuses. The trace tells which.
        layer = getattr(keras.layers, kind)(
            hidden, return_sequences=True, return_state=True, go_backwards=direction == "reverse", dtype=dtype
        )
        if direction == "bidirectional":
            layer = keras.layers.Bidirectional(layer, dtype=dtype)
        # With a GPU the steps stay eager, because only an eager op tells where it ran.
        if not tf.config.get_visible_devices("GPU"):
            for one in (layer.forward_layer, layer.backward_layer) if direction == "bidirectional" else (layer,):
                one.cell.__class__ = _traced(f"{kind}Cell")
        layer.build((None, None, features))
    return layer


@cache
def _traced(kind: str) -> type[keras.Layer]:
    """A cell that takes each step as one graph. An eager step is mostly Python, and whole layers trace too slowly."""

    def call(cell: keras.Layer, x: tf.Tensor, states: list[tf.Tensor], training: bool) -> Any:
        if not tf.executing_eagerly():  # XLA needs the sizes that the shared trace leaves open
            return cell.call(x, states, training=training)
        tensors = [x, *states, cell.kernel.value, cell.recurrent_kernel.value, cell.bias.value]
        new = _traced_step(kind, cell.dtype)._call_flat(tensors, [])  # binding the arguments would double the time
        return new[0], new

    return type(kind, (getattr(keras.layers, kind),), {"__call__": call})


@cache
def _traced_step(kind: str, dtype: str) -> tf.types.experimental.ConcreteFunction:
    """The cell's own code, with every size left open so that one trace serves all."""

    def step(x: tf.Tensor, *others: tf.Tensor) -> list[tf.Tensor]:
        *states, cell.kernel, cell.recurrent_kernel, cell.bias = others
        cell.units = tf.shape(states[0])[1]
        return list(cell.call(x, states)[1])

    with layers.weightless():
        cell = getattr(keras.layers, kind)(1, dtype=dtype)
    states, bias = (2, [None]) if kind == "LSTMCell" else (1, [2, None])
    matrices = [tf.TensorSpec([None, None], dtype)] * (states + 3)
    return tf.function(step, autograph=False).get_concrete_function(*matrices, tf.TensorSpec(bias, dtype))
