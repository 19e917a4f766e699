import numpy as np
from mindspore import Tensor, ops

x = np.arange(26, dtype=np.float32).reshape(1, 1, 1, 26)
read = ops.interpolate(Tensor(x), (1, 22), mode="nearest").asnumpy()

assert np.flatnonzero(read.ravel() != np.arange(22) * 26 // 22).tolist() == [11]
assert read.ravel()[11] == 12
