import numpy as np
from caffe2.python import core, workspace


def run(kind, *arrays, outputs=("y",), **arguments):
    names = [f"input{number}" for number in range(len(arrays))]
    for number, array in enumerate(arrays):
        workspace.FeedBlob(names[number], np.array(array, np.float32))
    workspace.RunOperatorOnce(core.CreateOperator(kind, names, list(outputs), **arguments))
    return workspace.FetchBlob("y")


x, weight, same = np.ones((1, 1, 6, 6)), np.ones((1, 1, 3, 3)), 2

assert run("Conv", x, weight, kernel=3, dilation=2, pad=2).shape == x.shape
with np.testing.assert_raises_regex(RuntimeError, "Dilation not supported for legacy padding"):
    run("Conv", x, weight, kernel=3, dilation=2, legacy_pad=same)
