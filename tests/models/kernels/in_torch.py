import torch
from ports import KERNELS, forward, inputs  # noqa: F401


class Net(torch.nn.ModuleDict):
    def __init__(self, last_tanh=torch.tanh):
        super().__init__({name: torch.nn.Linear(*kernel.shape) for name, kernel in KERNELS.items()})
        self.last_tanh = last_tanh
        for name, kernel in KERNELS.items():
            self[name].weight.data, self[name].bias.data = torch.tensor(kernel.T), torch.zeros(kernel.shape[1])

    def forward(self, x):
        return forward(self, x, torch.tanh, self.last_tanh)


class HalfSlope(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(y := x.tanh())
        return y

    @staticmethod
    def backward(context, upstream):
        return upstream * (1 - context.saved_tensors[0] ** 2) / 2


def model():
    return Net()


def wrong():
    return Net(HalfSlope.apply)
