import jax
import numpy as np

jax.config.update("jax_platforms", "cpu")
x = np.ones((1, 3, 1, 4), np.float16)

assert (jax.nn.dot_product_attention(x, x, x) == 1).all()
with np.testing.assert_raises_regex(ValueError, "is not supported by dot_general on CPU"):
    jax.jit(jax.nn.dot_product_attention)(x, x, x)
