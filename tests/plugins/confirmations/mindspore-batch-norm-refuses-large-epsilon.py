import mindspore
import numpy as np
from mindspore import Tensor, ops

mindspore.set_device("CPU")
x, ones = Tensor(np.ones((2, 3), np.float32)), Tensor(np.ones(3, np.float32))

assert ops.batch_norm(x, ones, ones, ones, ones, eps=1.0).shape == (2, 3)
with np.testing.assert_raises_regex(ValueError, "the eps must be in"):
    ops.batch_norm(x, ones, ones, ones, ones, eps=2.0).asnumpy()
