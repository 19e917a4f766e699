import numpy as np
import paddle
from paddle import nn

paddle.set_device("cpu")
paddle.set_default_dtype("float64")
paddle.seed(0)
layer = nn.GRU(3, 4, direction="bidirect")
rng = np.random.default_rng(0)
x, h0 = rng.normal(size=(1, 5, 3)), rng.normal(size=(2, 1, 4))


def wrong_steps(h0, length):
    """Where the gradient of x differs from central differences of the layer's own forward pass."""

    def loss(x):
        return layer(paddle.to_tensor(x) if isinstance(x, np.ndarray) else x, state, lengths)[1].sum()

    state, lengths = paddle.to_tensor(h0), paddle.to_tensor([length])
    leaf = paddle.to_tensor(x, stop_gradient=False)
    loss(leaf).backward()
    nudges = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = np.reshape([(loss(x + nudge) - loss(x - nudge)).item() / 2e-6 for nudge in nudges], x.shape)
    return np.flatnonzero(np.abs(leaf.grad.numpy() - slopes).max(axis=(0, 2)) > 1e-6).tolist()


assert wrong_steps(h0, length=5) == []
assert wrong_steps(0 * h0, length=3) == []
assert wrong_steps(h0, length=3) == [2]
