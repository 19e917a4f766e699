import numpy as np
from caffe2.python import model_helper, rnn_cell, workspace

model = model_helper.ModelHelper(name="model")
x, lengths, h0, c0 = model.net.AddExternalInputs("x", "lengths", "h0", "c0")
y = rnn_cell.LSTM(model, x, lengths, (h0, c0), 3, 4, scope="lstm")[0]
gradients = model.AddGradientOperators([y])
workspace.RunNetOnce(model.param_init_net)


def run(padding):
    steps = np.ones((3, 1, 3), np.float32)
    steps[2] = padding
    workspace.FeedBlob(x, steps)
    workspace.FeedBlob(lengths, np.array([2], np.int32))
    for state in (h0, c0):
        workspace.FeedBlob(state, np.ones((1, 1, 4), np.float32))
    workspace.RunNetOnce(model.net)
    return workspace.FetchBlob(y), workspace.FetchBlob(gradients["lstm/i2h_w"])


clean_y, clean_gradient = run(1.0)
nan_y, nan_gradient = run(np.nan)

assert (nan_y == clean_y).all()
assert np.isfinite(clean_gradient).all()
assert np.isnan(nan_gradient).all()
