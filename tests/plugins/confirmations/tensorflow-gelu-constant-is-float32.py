import math

import numpy as np
import tensorflow as tf

x = np.linspace(-3, 3, 25)
forms = {  # by `approximate`: the constant, and GELU given that constant
    False: (math.sqrt(0.5), lambda c: x / 2 * np.vectorize(math.erfc)(-x * c)),
    True: (0.044715, lambda c: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + c * x**3)))),
}

for approximate, (constant, gelu) in forms.items():
    result = tf.nn.gelu(x, approximate).numpy()
    assert result.dtype == np.float64
    assert np.abs(result - gelu(constant)).max() > 1e-10
    assert np.abs(result - gelu(float(np.float32(constant)))).max() < 1e-14
