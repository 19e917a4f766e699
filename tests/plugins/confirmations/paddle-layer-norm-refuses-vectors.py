import numpy as np
import paddle
from paddle.nn import functional

x = paddle.to_tensor([1.0, 2.0, 4.0])
functional.layer_norm(x[None], 3)
with np.testing.assert_raises_regex(ValueError, "'begin_norm_axis' in Op"):
    functional.layer_norm(x, 3)
