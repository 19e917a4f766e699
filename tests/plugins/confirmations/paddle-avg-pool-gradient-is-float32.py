import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")
x = paddle.to_tensor(np.ones((1, 1, 3, 3)), stop_gradient=False)
(gradient,) = paddle.grad(functional.avg_pool2d(x, 3), x)

assert gradient.dtype == paddle.float64
assert (gradient.numpy() == float(np.float32(1 / 9))).all()
