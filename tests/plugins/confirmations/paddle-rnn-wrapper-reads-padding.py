import numpy as np
import paddle
from paddle import nn

paddle.set_device("cpu")
layer = nn.RNN(nn.GRUCell(3, 4))


def final_state(padding):
    x = np.ones((2, 5, 3), np.float32)
    x[1, 3:] = padding
    return layer(paddle.to_tensor(x), sequence_length=paddle.to_tensor([5, 3]))[1].numpy().reshape(2, 4)


assert np.isfinite(final_state(0.0)).all()
np.testing.assert_array_equal(final_state(0.0), final_state(7.0))
assert np.isnan(final_state(np.nan)[1]).all()
