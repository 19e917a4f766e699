import keras
import tensorflow as tf
from ports import KERNELS, forward, inputs  # noqa: F401


@tf.custom_gradient
def half_slope(x):
    y = tf.tanh(x)
    return y, lambda upstream: upstream * (1 - y**2) / 2


def model(last_tanh=tf.tanh):
    layers = {name: keras.layers.Dense(kernel.shape[1], name=name) for name, kernel in KERNELS.items()}
    x = keras.Input((None, 6), name="x")
    net = keras.Model(x, forward(layers, x, keras.layers.Activation("tanh"), keras.layers.Activation(last_tanh)))
    for name, kernel in KERNELS.items():
        layers[name].kernel.assign(kernel)
    return net


def wrong():
    return model(half_slope)
