import jax
import numpy as np
from flax import linen

x = np.random.default_rng(0).normal(30, 1, size=(5, 24)).astype(np.float32)
wide = x.astype(np.float64)
expected = (wide - wide.mean(axis=1, keepdims=True)) / np.sqrt(wide.var(axis=1, keepdims=True) + 1e-6)


def error(**options):
    layer = linen.LayerNorm(use_scale=False, use_bias=False, **options)
    return np.abs(np.asarray(jax.jit(layer.apply)({}, x)) - expected).max()


assert error(use_fast_variance=False) < 1e-5
assert error() > 10 * error(use_fast_variance=False)
