import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")
x, weight = paddle.randn([1, 2, 8, 8]), paddle.randn([3, 2, 3, 3])
same = functional.conv2d(x, weight, padding="SAME", dilation=2).numpy()

np.testing.assert_array_equal(same, functional.conv2d(x, weight, padding=1).numpy())
assert not np.allclose(same, functional.conv2d(x, weight, padding=2, dilation=2).numpy(), atol=0.1)
