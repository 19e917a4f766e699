"""A port with a tanh GELU, an exception, and every optional name that a CPU needs."""

import numpy as np

NATIVE_OPS = {"equal": "numpy.equal"}


def devices():
    return ["cpu"]


def setup(device):
    assert device == "cpu"


def versions():
    return {"acme": "1.0"}


def supports(spec, dtype, device):
    return dtype != "bfloat16"


def to_native(array, dtype, device):
    return array


def from_native(tensor):
    return tensor


def gelu(x):
    return (x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))).astype(x.dtype)


def equal(x, y):
    return x == y


def sequence_mask(lengths, maxlen):
    if maxlen == 8:
        raise ValueError("too wide")
    return np.arange(lengths.max(initial=0) if maxlen is None else maxlen) < lengths[:, None]
