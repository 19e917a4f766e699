import keras
import numpy as np
import tensorflow as tf


def state_and_gradients(layer, padding):
    x = tf.constant([[[0.5], [-1.0], [padding]]])
    with tf.GradientTape() as tape:
        state = layer(x, mask=tf.constant([[True, True, False]]))
    return state, tape.gradient(state, layer.trainable_weights)


for layer in (keras.layers.GRU(3, use_cudnn=False), keras.layers.LSTM(3, use_cudnn=False)):
    state, gradients = state_and_gradients(layer, 7.0)
    nan_state, nan_gradients = state_and_gradients(layer, np.nan)

    assert np.array_equal(state, nan_state)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    assert all(np.isnan(gradient).any() for gradient in nan_gradients)
