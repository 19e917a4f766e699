import numpy as np
from caffe2.python import gru_cell, model_helper, workspace

model = model_helper.ModelHelper(name="model")
x, lengths, h0 = model.net.AddExternalInputs("x", "lengths", "h0")
y, _ = gru_cell.GRU(model, x, lengths, (h0,), 3, 4, scope="gru", linear_before_reset=True)
gradients = model.AddGradientOperators([y])
workspace.RunNetOnce(model.param_init_net)


def run(padding):
    steps = np.ones((3, 1, 3), np.float32)
    steps[2] = padding
    workspace.FeedBlob(x, steps)
    workspace.FeedBlob(lengths, np.array([2], np.int32))
    workspace.FeedBlob(h0, np.ones((1, 1, 4), np.float32))
    workspace.RunNetOnce(model.net)
    return workspace.FetchBlob(y), [workspace.FetchBlob(gradients[blob]) for blob in (x, h0, "gru/i2h_w")]


clean_y, clean_gradients = run(1.0)
nan_y, nan_gradients = run(np.nan)

assert (nan_y == clean_y).all()
assert all(np.isfinite(gradient).all() for gradient in clean_gradients)
assert all(np.isnan(gradient).any() for gradient in nan_gradients)
