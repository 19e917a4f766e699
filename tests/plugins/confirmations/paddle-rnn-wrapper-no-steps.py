import paddle
from paddle import nn

paddle.set_device("cpu")
layer = nn.RNN(nn.GRUCell(3, 4))
layer(paddle.zeros([2, 1, 3]))

try:
    layer(paddle.zeros([2, 0, 3]))
except UnboundLocalError as error:
    message = str(error)
assert "new_states" in message
