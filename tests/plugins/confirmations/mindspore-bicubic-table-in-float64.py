import numpy as np
from mindspore import Tensor, ops


def cubic(d):
    return 1.25 * d**3 - 2.25 * d**2 + 1


# From 4 pixels to 10, pixel 4 lies a third of the way from pixel 1 to pixel 2.
x = np.array([0, 1, 0, 0], np.float64)
weight = (
    ops.interpolate(Tensor(x.reshape(1, 1, 1, 4)), (1, 10), mode="bicubic", align_corners=True).asnumpy().ravel()[4]
)

assert abs(weight - cubic(1 / 3)) > 1e-4
assert abs(weight - cubic(round(1024 / 3) / 1024)) < 1e-6
