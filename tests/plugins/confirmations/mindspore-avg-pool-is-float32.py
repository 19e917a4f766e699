import mindspore
import numpy as np
from mindspore import Tensor, ops

mindspore.set_device("CPU")
result = ops.avg_pool2d(Tensor(np.full((1, 1, 2, 2), 1 / 3)), 2, 2).asnumpy()

assert result.dtype == np.float64
assert result.item() == float(np.float32(1 / 3))
