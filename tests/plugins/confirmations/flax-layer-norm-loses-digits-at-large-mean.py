import jax
import numpy as np
from flax import linen

jax.config.update("jax_enable_x64", True)
x = np.random.default_rng(0).normal(10_000, 1, size=(5, 24))
expected = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6)


def error(**options):
    layer = linen.LayerNorm(use_scale=False, use_bias=False, **options)
    return np.abs(np.asarray(jax.jit(layer.apply)({}, x)) - expected).max()


assert error() > 1e-9
assert error(use_fast_variance=False) < 1e-11
