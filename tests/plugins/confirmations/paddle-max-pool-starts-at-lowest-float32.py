import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")
x = paddle.to_tensor(np.full((1, 1, 2, 2), -1e300))

assert functional.max_pool2d(x, 2).item() == np.finfo(np.float32).min
