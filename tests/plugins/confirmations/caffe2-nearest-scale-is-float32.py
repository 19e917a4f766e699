import numpy as np
from caffe2.python import core, workspace


def run(kind, *arrays, outputs=("y",), **arguments):
    names = [f"input{number}" for number in range(len(arrays))]
    for number, array in enumerate(arrays):
        workspace.FeedBlob(names[number], np.array(array, np.float32))
    workspace.RunOperatorOnce(core.CreateOperator(kind, names, list(outputs), **arguments))
    return workspace.FetchBlob("y")


read = run("ResizeNearest", np.arange(14).reshape(1, 1, 1, 14), height_scale=1.0, width_scale=4 / 14)
assert read.ravel().tolist() == [0, 3, 6, 10]
