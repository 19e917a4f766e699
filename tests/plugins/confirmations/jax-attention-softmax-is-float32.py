import jax
import numpy as np

jax.config.update("jax_enable_x64", True)
q, v = np.zeros((1, 3, 1, 1)), np.array([1.0, 0, 0]).reshape(1, 3, 1, 1)
result = jax.nn.dot_product_attention(q, q, v)

assert result.dtype == np.float64
assert (result == float(np.float32(1 / 3))).all()
