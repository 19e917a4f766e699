import paddle
from paddle import nn

paddle.set_device("cpu")
paddle.seed(0)
fused = nn.GRU(1, 1)
fused.bias_ih_l0.set_value(paddle.to_tensor([-100.0, 0.0, 0.0]))


def gradient(layer):
    x = paddle.to_tensor([[[1.0], [1.0]]], stop_gradient=False)
    y, _ = layer(x)
    assert y.isfinite().all()
    y.sum().backward()
    return x.grad


assert gradient(nn.RNN(fused[0].cell)).isfinite().all()
assert gradient(fused).isnan().any()
