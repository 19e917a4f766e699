import numpy as np
from caffe2.python import core, workspace


def gradient(shape):
    """Of SpatialBN in inference, with a mean of 0 and a variance of 4. It is 0.5 everywhere."""
    given = {"x": np.random.default_rng(0).normal(size=shape), "weight": [1], "bias": [0], "mean": [0], "variance": [4]}
    for name, value in {**given, "cotangent": np.ones(shape)}.items():
        workspace.FeedBlob(name, np.array(value, np.float32))
    forward = core.CreateOperator("SpatialBN", list(given), "y", is_test=True, epsilon=1e-9)
    backward, found = core.GradientRegistry.GetBackwardPass([forward], {"y": "cotangent"})
    workspace.RunOperatorsOnce([forward])
    np.testing.assert_allclose(workspace.FetchBlob("y"), given["x"] / 2, rtol=1e-6)
    workspace.RunOperatorsOnce(backward)
    return workspace.FetchBlob(found["x"])


assert gradient((4, 1, 3)).shape == (4, 1, 3)
with np.testing.assert_raises_regex(RuntimeError, "ndim >= 3"):
    gradient((4, 1))
