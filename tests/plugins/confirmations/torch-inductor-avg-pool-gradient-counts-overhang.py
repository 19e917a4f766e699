import torch


def pooled(x):
    return torch.nn.functional.avg_pool2d(x, 2, ceil_mode=True)


def corners_gradient(function):
    x = torch.ones(1, 1, 3, 3, requires_grad=True)
    y = function(x)
    assert (y == 1).all()  # so the last window, which holds the corner alone, was divided by 1
    y.sum().backward()
    return x.grad[0, 0, 2, 2]


assert corners_gradient(pooled) == 1
assert corners_gradient(torch.compile(pooled)) == 0.25
