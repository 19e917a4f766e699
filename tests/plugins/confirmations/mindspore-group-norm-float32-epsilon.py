import mindspore
import numpy as np
from mindspore import Tensor, ops

mindspore.set_device("CPU")
x, eps = np.array([[[-0.01, 0.01]]]), 1e-3
result = ops.group_norm(Tensor(x), 1, Tensor(np.ones(1)), Tensor(np.zeros(1)), eps).asnumpy()

assert result.dtype == np.float64
assert np.abs(result - x / np.sqrt(x.var() + eps)).max() > 1e-9
assert np.abs(result - x / np.sqrt(x.var() + float(np.float32(eps)))).max() < 1e-15
