import mindspore
import numpy as np
from mindspore import Tensor, nn

mindspore.set_device("CPU")


def output_and_gradient(dtype):
    rng, layer = np.random.default_rng(0), nn.LSTM(5, 7, dtype=dtype)
    for parameter in layer.get_parameters():
        parameter.set_data(Tensor(0.4 * rng.normal(size=parameter.shape), dtype))
    y, gradient = mindspore.value_and_grad(lambda x: layer(x)[0])(Tensor(rng.normal(size=(6, 4, 5)), dtype))
    return y.asnumpy(), gradient.asnumpy()


y, gradient = output_and_gradient(mindspore.float32)
for dtype in (mindspore.float16, mindspore.float64):
    other_y, other_gradient = output_and_gradient(dtype)
    assert np.abs(other_y - y).max() < 0.01
    assert not np.abs(other_gradient - gradient).max() < 0.3
