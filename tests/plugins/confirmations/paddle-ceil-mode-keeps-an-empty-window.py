import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")
x = paddle.ones([1, 1, 5, 5])
x.stop_gradient = False
largest = functional.max_pool2d(x, 2, 2, padding=1, ceil_mode=True)
mean = functional.avg_pool2d(x, 2, 2, padding=1, ceil_mode=True)

# The fourth window starts at pixel 5, and the image ends with pixel 4.
assert largest.shape == mean.shape == [1, 1, 4, 4]
assert (largest.numpy()[0, 0, 3] == np.finfo(np.float32).min).all()
