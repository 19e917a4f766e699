import jax
import numpy as np
from flax import linen

EPSILON = 1e-3
x = np.full((50, 24), 0.75, np.float32)
cotangent = np.random.default_rng(0).normal(size=x.shape).astype(np.float32)
wide = cotangent.astype(np.float64)
expected = (wide - wide.mean(axis=1, keepdims=True)) / np.sqrt(EPSILON)


def error(**options):
    layer = linen.LayerNorm(EPSILON, use_scale=False, use_bias=False, **options)
    gradient = jax.jit(lambda x, cotangent: jax.vjp(lambda x: layer.apply({}, x), x)[1](cotangent)[0])
    return np.abs(np.asarray(gradient(x, cotangent)) - expected).max()


assert error(use_fast_variance=False) < 1e-6 * np.abs(expected).max()
assert error() > 10 * error(use_fast_variance=False)
