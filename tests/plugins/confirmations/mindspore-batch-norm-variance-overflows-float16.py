import mindspore
import numpy as np
from mindspore import Tensor, ops

mindspore.set_device("CPU")


def gradient(spread):
    x = Tensor(spread * np.array([[-1], [0], [1], [3]]), mindspore.float16)
    mean, variance, weight, bias = (Tensor([value], mindspore.float16) for value in (0, 1, 1, 0))
    return mindspore.grad(lambda x: ops.batch_norm(x, mean, variance, weight, bias, training=True)[0])(x).asnumpy()


assert gradient(100).all()
assert not gradient(300).any()
