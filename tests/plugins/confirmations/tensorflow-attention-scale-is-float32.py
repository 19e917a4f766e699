import keras
import numpy as np

q, k, v = np.random.default_rng(0).standard_normal((3, 5, 8))


def attention(scale):
    weights = np.exp(q @ k.T * scale)
    return weights / weights.sum(axis=-1, keepdims=True) @ v


result = keras.ops.dot_product_attention(*(x[None, :, None] for x in (q, k, v))).numpy()[0, :, 0]

assert result.dtype == np.float64
assert np.abs(result - attention(8**-0.5)).max() > 1e-9
assert np.abs(result - attention(float(np.float32(8**-0.5)))).max() < 1e-14
