import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")

x = np.array([0.0, 1.0]).reshape(1, 1, 1, 2)
result = functional.interpolate(paddle.to_tensor(x), (1, 4), mode="bilinear", align_corners=True).numpy().ravel()

assert result.dtype == np.float64
assert 1e-9 < abs(result[1] - 1 / 3) < 1e-7
