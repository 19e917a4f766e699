import math

import mindspore
import numpy as np
from mindspore import Tensor, ops

mindspore.set_device("CPU")
scores = np.linspace([0, 0], [-2, 0], 2001, dtype=np.float32)


def error(weights):
    exact = np.exp(scores.astype(np.float64))
    return np.abs(weights * exact.sum(axis=1, keepdims=True) / exact - 1).max()


assert error(np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)) < 4e-7
assert 2e-6 < error(ops.softmax(Tensor(scores)).asnumpy()) < 1e-5

x = np.linspace(-2, 0, 2001, dtype=np.float32)
wide = x.astype(np.float64)
slope = (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2 + wide * np.exp(-wide * wide / 2) / math.sqrt(2 * math.pi)
assert np.abs(ops.exp(Tensor(x)).asnumpy() / np.exp(wide) - 1).max() > 2e-6
assert np.abs(mindspore.grad(lambda t: ops.gelu(t).sum())(Tensor(x)).asnumpy() - slope).max() > 5e-7
