import numpy as np
from mindspore import Tensor, ops

x = np.array([0.0, 1.0]).reshape(1, 1, 1, 2)
result = ops.interpolate(Tensor(x), (1, 4), mode="bilinear", align_corners=True).asnumpy().ravel()

assert result.dtype == np.float64
assert 1e-9 < abs(result[1] - 1 / 3) < 1e-7
