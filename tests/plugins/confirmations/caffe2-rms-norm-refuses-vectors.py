import numpy as np
from caffe2.python import core, workspace


def run(kind, *arrays, outputs=("y",), **arguments):
    names = [f"input{number}" for number in range(len(arrays))]
    for number, array in enumerate(arrays):
        workspace.FeedBlob(names[number], np.array(array, np.float32))
    workspace.RunOperatorOnce(core.CreateOperator(kind, names, list(outputs), **arguments))
    return workspace.FetchBlob("y")


np.testing.assert_allclose(run("RMSNorm", [[3, 3]], [1, 1], [0, 0], outputs=["y", "root"], axis=1), [[1, 1]])
with np.testing.assert_raises_regex(RuntimeError, "RMSNorm requires input dim >= 2"):
    run("RMSNorm", [3, 3], [1, 1], [0, 0], outputs=["y", "root"], axis=0)
