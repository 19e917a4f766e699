import numpy as np
from caffe2.python import core, workspace

x = np.random.default_rng(0).normal(scale=0.02, size=(5, 24))
workspace.FeedBlob("x", x)
workspace.RunOperatorOnce(core.CreateOperator("LayerNorm", "x", ["y", "mean", "std"], epsilon=4e-4))


def error(epsilon):
    expected = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + epsilon)
    return np.abs(workspace.FetchBlob("y") - expected).max()


assert error(4e-4) > 1e-9
assert error(float(np.float32(4e-4))) < 1e-14
