import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")


def normalised(x):
    return functional.group_norm(paddle.to_tensor(x), 1).numpy()


x = np.random.default_rng(0).normal(size=(1, 1, 8, 8))


def error(mean):
    shifted = (x + mean).astype(np.float32)
    exact = shifted.astype(np.float64) - shifted.astype(np.float64).mean()
    return np.abs(normalised(shifted) - exact / np.sqrt(exact.var() + 1e-5)).max()


assert error(0) < 1e-6
assert error(30) > 2e-5
