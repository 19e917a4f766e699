import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")
x, weight = paddle.ones([1, 1, 4, 4]), paddle.ones([1, 1, 3, 3])

assert functional.conv2d_transpose(x, weight, stride=2, dilation=2, output_padding=1).shape == [1, 1, 12, 12]
with np.testing.assert_raises_regex(ValueError, "are inconsistent"):
    functional.conv2d_transpose(x, weight, dilation=2, output_padding=1)
