import numpy as np
import paddle
from paddle import nn

paddle.set_device("cpu")


def final_state(layer, padding):
    x = np.ones((2, 5, 3), np.float32)
    x[1, 3:] = padding
    state = layer(paddle.to_tensor(x), sequence_length=paddle.to_tensor([5, 3]))[1]
    return (state[0] if isinstance(state, (tuple, list)) else state).numpy().reshape(2, 4)


for layer in (nn.RNN(nn.GRUCell(3, 4)), nn.RNN(nn.LSTMCell(3, 4))):
    assert np.isfinite(final_state(layer, 0.0)).all()
    np.testing.assert_array_equal(final_state(layer, 0.0), final_state(layer, 7.0))
    assert np.isnan(final_state(layer, np.nan)[1]).all()
