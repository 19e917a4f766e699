import numpy as np
import paddle

paddle.set_device("cpu")
paddle.set_default_dtype("float64")
paddle.seed(0)
layer = paddle.nn.LSTM(3, 4, direction="bidirect")
weight = layer.weight_hh_l0_reverse
x, h0, c0 = paddle.randn([1, 5, 3]), paddle.randn([2, 1, 4]), paddle.randn([2, 1, 4])


def error(h0, length):
    """Of the gradient, against a central difference of the layer's own forward pass."""

    def loss(nudge):
        weight.set_value(own + nudge * direction)
        return layer(x, (h0, c0), paddle.to_tensor([length]))[0].sum()

    own, direction = weight.numpy().copy(), np.random.default_rng(0).normal(size=weight.shape)
    slope = (loss(1e-6) - loss(-1e-6)).item() / 2e-6
    layer.clear_gradients()
    loss(0).backward()
    return abs((weight.grad.numpy() * direction).sum() - slope)


assert error(h0, length=5) < 1e-6
assert error(0 * h0, length=3) < 1e-6
assert error(h0, length=3) > 1e-2
