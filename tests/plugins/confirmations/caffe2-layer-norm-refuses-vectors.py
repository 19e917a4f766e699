import numpy as np
from caffe2.python import core, workspace


def layer_norm(x):
    workspace.FeedBlob("x", np.array(x, np.float32))
    workspace.RunOperatorOnce(core.CreateOperator("LayerNorm", "x", ["y", "mean", "std"], axis=-1, epsilon=0.0))
    return workspace.FetchBlob("y")


np.testing.assert_allclose(layer_norm([[1, 3]]), [[-1, 1]])
with np.testing.assert_raises_regex(RuntimeError, "LayerNorm requires input dim >= 2"):
    layer_norm([1, 3])
