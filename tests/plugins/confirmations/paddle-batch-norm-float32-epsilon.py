import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")
x, eps = np.array([[-0.01], [0.01]]), 1e-3
mean, variance, weight, bias = (paddle.to_tensor(np.array([value])) for value in (0.0, x.var(), 1.0, 0.0))
result = functional.batch_norm(paddle.to_tensor(x), mean, variance, weight, bias, epsilon=eps).numpy()

assert result.dtype == np.float64
assert np.abs(result - x / np.sqrt(x.var() + eps)).max() > 1e-9
assert np.abs(result - x / np.sqrt(x.var() + float(np.float32(eps)))).max() < 1e-15
