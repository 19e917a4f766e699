import mindspore
import numpy as np
from mindspore import Tensor, nn

mindspore.set_device("CPU")


def final_state(x, layer):
    state = layer(x, None, Tensor([1]))[1]
    return state[0] if isinstance(state, tuple) else state


def state_and_gradient(layer, padding):
    """The gradient is that of the one valid step."""
    x = np.ones((2, 1, 2), np.float32)
    x[1] = padding
    state, gradient = mindspore.value_and_grad(lambda x: final_state(x, layer))(Tensor(x))
    return state.asnumpy(), gradient.asnumpy()[0]


for layer in (nn.GRU(2, 3), nn.LSTM(2, 3)):
    state, gradient = state_and_gradient(layer, 7.0)
    nan_state, nan_gradient = state_and_gradient(layer, np.nan)

    assert np.array_equal(state, nan_state)
    assert np.isfinite(gradient).all()
    assert np.isnan(nan_gradient).all()
