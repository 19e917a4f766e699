import numpy as np
import paddle

for x, y, dtype in [(1.0, np.nextafter(1.0, 2.0), "float64"), (0.0, 9e-16, "float32")]:
    x, y = np.array([x], dtype), np.array([y], dtype)
    assert x != y
    assert paddle.equal(paddle.to_tensor(x), paddle.to_tensor(y))
    assert not paddle.not_equal(paddle.to_tensor(x), paddle.to_tensor(y))

assert not paddle.equal(paddle.to_tensor(0.0), paddle.to_tensor(1.1e-15))
