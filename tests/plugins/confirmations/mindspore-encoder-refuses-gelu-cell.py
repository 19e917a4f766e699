from mindspore import nn

assert "mindspore.nn.GELU" in nn.TransformerEncoderLayer.__doc__
nn.TransformerEncoderLayer(4, 2, 8, activation="gelu")  # the same layer builds with the name
message = ""
try:
    nn.TransformerEncoderLayer(4, 2, 8, activation=nn.GELU())
except ValueError as error:
    message = str(error)
assert "must be ops.relu or ops.gelu instance" in message
