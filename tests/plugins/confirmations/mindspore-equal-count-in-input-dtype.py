import mindspore
from mindspore import ops

mindspore.set_device("CPU")


def count(dtype):
    x = ops.ones(2049, dtype)
    return ops.EqualCount()(x, x).asnumpy().tolist()


assert count(mindspore.float32) == [2049]
assert count(mindspore.float16) == [2048]
