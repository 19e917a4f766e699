import mindspore
from mindspore import Tensor, ops

mindspore.set_device("CPU")
x, y = Tensor([1], mindspore.int64), Tensor([2**32 + 1], mindspore.int64)

assert not ops.equal(x, y).item()
assert ops.EqualCount()(x, y + 1).item() == 0  # these differ in their low bits too
assert ops.EqualCount()(x, y).item() == 1
