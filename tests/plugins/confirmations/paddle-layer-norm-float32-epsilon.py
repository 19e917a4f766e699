import numpy as np
import paddle
from paddle.nn import functional

x, eps = np.array([[-0.01, 0.01]]), 1e-3
result = functional.layer_norm(paddle.to_tensor(x), 2, epsilon=eps).numpy()

assert result.dtype == np.float64
assert np.abs(result - x / np.sqrt(x.var() + eps)).max() > 1e-9
assert np.abs(result - x / np.sqrt(x.var() + float(np.float32(eps)))).max() < 1e-15
