import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")
x = paddle.to_tensor([[[[0.0, 10.0, 20.0]]]])

np.testing.assert_allclose(functional.interpolate(x, (1, 2), mode="bilinear").numpy().ravel(), [2.5, 17.5])
assert functional.interpolate(x, (1, 1), mode="bilinear").item() == 0
assert functional.interpolate(x, (1, 1), mode="bicubic").item() < 0
