import mindspore
import numpy as np
from mindspore import Tensor, nn

mindspore.set_device("CPU")
y = nn.LSTM(5, 7, dtype=mindspore.float64)(Tensor(np.random.default_rng(0).normal(size=(6, 4, 5))))[0].asnumpy()

assert y.dtype == np.float64
assert (y == y.astype(np.float32)).all()
