import jax
import numpy as np
from flax import linen


def normalised(x):
    images = x.reshape(1, 8, 8, 1)
    layers = linen.BatchNorm(use_running_average=False), linen.GroupNorm(1, epsilon=1e-5)
    batch, group = (layer.init_with_output(jax.random.key(0), images)[0] for layer in layers)
    np.testing.assert_allclose(batch, group, rtol=1e-5, atol=1e-5)
    return np.reshape(batch, x.shape)


x = np.random.default_rng(0).normal(size=(1, 1, 8, 8))


def error(mean):
    shifted = (x + mean).astype(np.float32)
    exact = shifted.astype(np.float64) - shifted.astype(np.float64).mean()
    return np.abs(normalised(shifted) - exact / np.sqrt(exact.var() + 1e-5)).max()


assert error(0) < 1e-6
assert not error(10_000) < 0.1
