import numpy as np
from caffe2.python import core, workspace

net = core.Net("unpack")
rows = net.UnpackRNNSequence(["values", "lengths"], "rows")
gradients = net.AddGradientOperators({rows: net.AddExternalInput("cotangent")})
workspace.FeedBlob("values", np.ones((5, 2, 4), np.float32))
workspace.FeedBlob("lengths", np.array([3, 2], np.int32))
workspace.FeedBlob("cotangent", np.ones((5, 4), np.float32))
workspace.RunNetOnce(net)

assert workspace.FetchBlob(gradients["values"]).shape == (3, 2, 4)  # values has 5 steps
