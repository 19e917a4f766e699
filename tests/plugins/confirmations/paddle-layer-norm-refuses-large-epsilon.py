import numpy as np
import paddle
from paddle.nn import functional

x = paddle.to_tensor([[1.0, 2.0, 4.0]])
functional.layer_norm(x, 3, epsilon=0.001)
with np.testing.assert_raises_regex(ValueError, "'epsilon' in Op"):
    functional.layer_norm(x, 3, epsilon=0.002)
