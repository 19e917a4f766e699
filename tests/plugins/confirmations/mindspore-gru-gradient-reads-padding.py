import mindspore
import numpy as np
from mindspore import Tensor, nn

mindspore.set_device("CPU")
layer = nn.GRU(2, 3)


def final_state(x):
    return layer(x, None, Tensor([1]))[1]


def state_and_gradient(padding):
    """The gradient is that of the one valid step."""
    x = np.ones((2, 1, 2), np.float32)
    x[1] = padding
    state, gradient = mindspore.value_and_grad(final_state)(Tensor(x))
    return state.asnumpy(), gradient.asnumpy()[0]


state, gradient = state_and_gradient(7.0)
nan_state, nan_gradient = state_and_gradient(np.nan)

assert np.array_equal(state, nan_state)
assert np.isfinite(gradient).all()
assert np.isnan(nan_gradient).all()
