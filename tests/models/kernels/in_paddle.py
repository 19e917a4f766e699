import paddle
from ports import KERNELS, forward, inputs  # noqa: F401


class HalfSlope(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(y := paddle.tanh(x))
        return y

    @staticmethod
    def backward(context, upstream):
        return upstream * (1 - context.saved_tensor()[0] ** 2) / 2


class Net(paddle.nn.LayerDict):
    def __init__(self, last_tanh):
        super().__init__({name: paddle.nn.Linear(*kernel.shape) for name, kernel in KERNELS.items()})
        self.last_tanh = last_tanh
        for name, kernel in KERNELS.items():
            self[name].weight.set_value(kernel)

    def forward(self, x):
        return forward(self, x, paddle.tanh, self.last_tanh)


def model():
    return Net(paddle.tanh)


def wrong():
    return Net(HalfSlope.apply)
