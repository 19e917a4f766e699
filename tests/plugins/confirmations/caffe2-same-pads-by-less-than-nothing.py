import numpy as np
from caffe2.python import core, workspace


def run(kind, *arrays, outputs=("y",), **arguments):
    names = [f"input{number}" for number in range(len(arrays))]
    for number, array in enumerate(arrays):
        workspace.FeedBlob(names[number], np.array(array, np.float32))
    workspace.RunOperatorOnce(core.CreateOperator(kind, names, list(outputs), **arguments))
    return workspace.FetchBlob("y")


x, same = np.arange(8).reshape(1, 1, 1, 8), 2

assert run("Conv", x, np.ones((1, 1, 1, 1)), kernel=1, strides=[1, 4], legacy_pad=same).ravel().tolist() == [1, 5]
