import mindspore
import numpy as np
from mindspore import Tensor, ops

mindspore.set_device("CPU")
rng = np.random.default_rng(0)
hidden, weight = rng.normal(size=(64, 16)).astype(np.float32), rng.normal(size=(16, 16)).astype(np.float32)
dense = ops.dense(Tensor(hidden), Tensor(weight))
exact = np.tanh(hidden.astype(np.float64) @ weight.T)

assert np.abs(np.tanh(dense.asnumpy()) - exact).max() < 3e-6
assert np.abs(ops.tanh(dense).asnumpy() - exact).max() > 5e-5
