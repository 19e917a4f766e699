from __future__ import annotations

from functools import cache, partial

import keras
import tensorflow as tf

from .packing import swap_batch_and_time

# Every call brings its own weights, and the default orthogonal initialiser is slow.
_OPTIONS = {"reset_after": True, "kernel_initializer": "zeros", "recurrent_initializer": "zeros"}


def gru_cell(
    x: tf.Tensor, h: tf.Tensor, w_ih: tf.Tensor, w_hh: tf.Tensor, b_ih: tf.Tensor, b_hh: tf.Tensor
) -> tf.Tensor:
    cell = _cell(w_ih.shape[-1], w_hh.shape[-1], x.dtype.name)
    return _step(cell, x, h, *_keras_weights(w_ih, w_hh, b_ih, b_hh))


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
    layer = _layer(w_ih.shape[-1], w_hh.shape[-1], x.dtype.name, direction)
    weights = [part for one in zip(*map(tf.unstack, (w_ih, w_hh, b_ih, b_hh))) for part in _keras_weights(*one)]
    x = swap_batch_and_time(x) if time_major else x
    mask = None if lengths is None else tf.sequence_mask(lengths, x.shape[1])
    with keras.StatelessScope(list(zip(layer.weights, weights))):
        y, *h = layer(x, initial_state=None if h0 is None else tf.unstack(h0), mask=mask)
    if direction == "reverse":
        y = tf.reverse(y, [1])  # go_backwards leaves it in the order of computing
    return {"y": swap_batch_and_time(y) if time_major else y, "h": tf.stack(h)}


def _keras_weights(w_ih: tf.Tensor, w_hh: tf.Tensor, b_ih: tf.Tensor, b_hh: tf.Tensor) -> list[tf.Tensor]:
    def reorder(gates: tf.Tensor) -> tf.Tensor:
        r, z, n = tf.split(gates, 3, axis=1)
        return tf.concat([z, r, n], axis=1)

    return [reorder(tf.transpose(w_ih)), reorder(tf.transpose(w_hh)), reorder(tf.stack([b_ih, b_hh]))]


def _step(cell: keras.Layer, x: tf.Tensor, h: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
    with keras.StatelessScope(list(zip(cell.weights, weights))):
        return cell(x, [h])[0]


@cache
def _cell(features: int, hidden: int, dtype: str) -> keras.Layer:
    cell = keras.layers.GRUCell(hidden, dtype=dtype, **_OPTIONS)
    cell.build((None, features))
    return cell


@cache
def _layer(features: int, hidden: int, dtype: str, direction: str) -> keras.Layer:
    layer = keras.layers.GRU(
        hidden,
        return_sequences=True,
        return_state=True,
        go_backwards=direction == "reverse",
        use_cudnn=bool(tf.config.get_visible_devices("GPU")),  # "auto" would fall back to the loop without a word
        dtype=dtype,
        **_OPTIONS,
    )
    if direction == "bidirectional":
        layer = keras.layers.Bidirectional(layer, dtype=dtype)
    layer.build((None, None, features))
    # An eager step is mostly Python, and tracing each variant of the whole layer costs more than it saves.
    for one in (layer.forward_layer, layer.backward_layer) if direction == "bidirectional" else (layer,):
        one.cell.call = partial(_call_as_graph, one.cell)
    return layer


def _call_as_graph(
    cell: keras.Layer, x: tf.Tensor, states: list[tf.Tensor], training: bool
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    step = _traced_step(cell.kernel.shape[0], cell.units, cell.dtype)
    h = step(x, *states, *(weight.value for weight in cell.weights))
    return h, [h]


@cache
def _traced_step(features: int, hidden: int, dtype: str) -> tf.types.experimental.ConcreteFunction:
    cell = _cell(features, hidden, dtype)
    shapes = [(None, features), (None, hidden), *(weight.shape for weight in cell.weights)]
    step = tf.function(lambda *tensors: _step(cell, *tensors), autograph=False)
    return step.get_concrete_function(*(tf.TensorSpec(shape, dtype) for shape in shapes))
