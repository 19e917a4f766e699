import mindspore
import numpy as np
from mindspore import Tensor, ops

mindspore.set_device("CPU")
mindspore.device_context.cpu.op_tuning.threads_num(1)  # each thread takes rows of its own, and stops alone
rng = np.random.default_rng(0)


def right_rows(middle, dtype):
    """Whether the rows before and after a constant one are right. They are new, so no old memory holds the answer."""
    scores = rng.normal(size=(3, 4)).astype(dtype)
    scores[1] = middle
    weights = ops.softmax(Tensor(scores)).asnumpy()
    return [np.allclose(weights[row], np.exp(scores[row]) / np.exp(scores[row]).sum(), atol=1e-4) for row in (0, 2)]


assert right_rows(-1e9, np.float32) == [True, True]
assert right_rows(-np.inf, np.float64) == [True, True]
assert right_rows(-np.inf, np.float32) == [True, False]
