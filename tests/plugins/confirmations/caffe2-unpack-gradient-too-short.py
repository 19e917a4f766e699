import numpy as np
from caffe2.python import core, workspace

net = core.Net("unpack")
rows = net.UnpackRNNSequence(["values", "lengths"], "rows")
gradients = net.AddGradientOperators({rows: net.AddExternalInput("cotangent")})
SHAPE = (5, 2, 4)


def gradient_shape(lengths):
    workspace.FeedBlob("values", np.ones(SHAPE, np.float32))
    workspace.FeedBlob("lengths", np.array(lengths, np.int32))
    workspace.FeedBlob("cotangent", np.ones((sum(lengths), 4), np.float32))
    workspace.RunNetOnce(net)
    return workspace.FetchBlob(gradients["values"]).shape


assert gradient_shape([5, 2]) == SHAPE
assert gradient_shape([3, 2]) == (3, 2, 4)
