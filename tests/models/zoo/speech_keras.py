"""speech.py as a subclassed Keras model."""

import keras
import numpy as np
from keras import layers, ops
from speech_weights import BLOCKS, MELS, TOKENS, UNITS, WIDTH, weights


class CMVN(layers.Layer):
    def __init__(self, unbiased):
        super().__init__()
        self.unbiased = unbiased

    def call(self, x):
        mean, variance = ops.moments(x, axes=[1], keepdims=True)
        if self.unbiased:
            frames = ops.cast(ops.shape(x)[1], x.dtype)
            variance = variance * frames / (frames - 1)
        return (x - mean) / (ops.sqrt(variance) + 1e-5)


class Recognizer(keras.Model):
    def __init__(self, bug):
        super().__init__()
        self.cmvn = CMVN(unbiased=bug != "biased_deviation")
        self.pad = layers.ZeroPadding1D(2)
        self.subsample = layers.Conv1D(WIDTH, 5, strides=2)
        self.subsample_act = layers.LeakyReLU(0.01)
        self.context = layers.Conv1D(WIDTH, 3, padding="same", dilation_rate=1 if bug == "dilation_dropped" else 2)
        self.context_act = layers.LeakyReLU() if bug == "default_slope" else layers.LeakyReLU(0.01)
        self.norms = [layers.LayerNormalization(epsilon=1e-5) for _ in range(BLOCKS)]
        self.rnns = [layers.Bidirectional(layers.LSTM(UNITS, return_sequences=True)) for _ in range(BLOCKS)]
        self.dense = layers.Dense(TOKENS)
        self.softmax_axis = 1 if bug == "softmax_over_time" else -1

    def call(self, features):
        x = self.cmvn(ops.transpose(features, (0, 2, 1)))
        x = self.subsample_act(self.subsample(self.pad(x)))
        x = self.context_act(self.context(x))
        for norm, rnn in zip(self.norms, self.rnns, strict=True):
            x = x + rnn(norm(x))
        return ops.log_softmax(self.dense(x), axis=self.softmax_axis)


def build(bug=None):
    w = weights()
    net = Recognizer(bug)
    net(np.zeros((1, MELS, 8), np.float32))
    named = {"frontend.conv1": net.subsample, "frontend.conv2": net.context, "classifier": net.dense}
    named.update({f"blocks.{i}.norm": norm for i, norm in enumerate(net.norms)})
    for name, layer in named.items():
        layer.set_weights([w[f"{name}.weight"].T, w[f"{name}.bias"]])
    for i, rnn in enumerate(net.rnns):
        p = f"blocks.{i}.lstm"
        for layer, suffix in [(rnn.forward_layer, "l0"), (rnn.backward_layer, "l0_reverse")]:
            bias = w[f"{p}.bias_ih_{suffix}"]
            if (bug, i) != ("recurrent_bias_dropped", 0):
                bias = bias + w[f"{p}.bias_hh_{suffix}"]
            arrays = [w[f"{p}.weight_ih_{suffix}"].T, w[f"{p}.weight_hh_{suffix}"].T, bias]
            if (bug, i, suffix) == ("backward_gates_reordered", 1, "l0_reverse"):
                order = np.arange(4 * UNITS).reshape(4, UNITS)[[0, 2, 1, 3]].ravel()
                arrays = [array[..., order] for array in arrays]
            layer.set_weights(arrays)
    return net


def model():
    return build()


def biased_deviation():
    """The deviation divides by n, where torch.std divides by n - 1."""
    return build("biased_deviation")


def dilation_dropped():
    """The second convolution is not dilated."""
    return build("dilation_dropped")


def default_slope():
    """One leaky ReLU keeps Keras's slope of 0.3."""
    return build("default_slope")


def recurrent_bias_dropped():
    """One LSTM gets bias_ih alone instead of the sum of both biases."""
    return build("recurrent_bias_dropped")


def backward_gates_reordered():
    """One backward LSTM has its gates in TensorFlow 1's order: input, cell, forget, output."""
    return build("backward_gates_reordered")


def softmax_over_time():
    """The log-softmax runs over the frames instead of the tokens."""
    return build("softmax_over_time")
