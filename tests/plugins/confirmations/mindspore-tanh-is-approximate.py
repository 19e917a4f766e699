import mindspore
import numpy as np
from mindspore import Tensor, ops

mindspore.set_device("CPU")
x = np.linspace(0, 6, 6001, dtype=np.float32)
exact = np.tanh(x.astype(np.float64))

assert np.abs(np.tanh(x) - exact).max() < 2e-7
assert 9e-5 < np.abs(ops.tanh(Tensor(x)).asnumpy() - exact).max() < 2e-4
