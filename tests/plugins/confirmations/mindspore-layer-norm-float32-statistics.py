import mindspore
import numpy as np
from mindspore import Tensor, nn

mindspore.set_device("CPU")
x, cotangent = np.random.default_rng(0).normal(size=(2, 8, 16))
layer = nn.LayerNorm([16], epsilon=0.25, dtype=mindspore.float64)  # an epsilon that float32 holds exactly
exact = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 0.25)
y = layer(Tensor(x)).asnumpy()
gradient = mindspore.grad(lambda x: layer(x) * Tensor(cotangent))(Tensor(x)).asnumpy()

assert y.dtype == gradient.dtype == np.float64
assert 1e-9 < np.abs(y - exact).max() < 1e-6
assert (gradient == gradient.astype(np.float32)).all()

projected = cotangent - cotangent.mean(axis=1, keepdims=True) - exact * (cotangent * exact).mean(axis=1, keepdims=True)
exact_gradient = projected / np.sqrt(x.var(axis=1, keepdims=True) + 0.25)
assert 1e-9 < np.abs(gradient - exact_gradient).max() < 1e-5
