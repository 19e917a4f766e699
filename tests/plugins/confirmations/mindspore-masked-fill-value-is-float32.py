import mindspore
import numpy as np
from mindspore import Tensor

mindspore.set_device("CPU")
everywhere = Tensor([True])

for value, dtype in [(2**24 + 1, np.int64), (0.1, np.float64)]:
    zero = Tensor(np.zeros(1, dtype))
    assert zero.masked_fill(everywhere, Tensor(value, zero.dtype)).asnumpy().item() == value
    assert zero.masked_fill(everywhere, value).asnumpy().item() == float(np.float32(value)) != value
