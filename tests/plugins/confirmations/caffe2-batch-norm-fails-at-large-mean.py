import numpy as np
from caffe2.python import core, workspace


def run(kind, *arrays, outputs=("y",), **arguments):
    names = [f"input{number}" for number in range(len(arrays))]
    for number, array in enumerate(arrays):
        workspace.FeedBlob(names[number], np.array(array, np.float32))
    workspace.RunOperatorOnce(core.CreateOperator(kind, names, list(outputs), **arguments))
    return workspace.FetchBlob("y")


def normalised(x):
    outputs = ["y", "input3", "input4", "mean", "spread"]
    images = np.tile(x.reshape(4, 1, 4, 4), (1, 2, 1, 1))  # a single channel takes another path
    y = run("SpatialBN", images, [1, 1], [0, 0], [0, 0], [1, 1], outputs=outputs, is_test=False)
    return y[:, 0].reshape(x.shape)


x = np.random.default_rng(0).normal(size=(1, 1, 8, 8))


def error(mean):
    shifted = (x + mean).astype(np.float32)
    exact = shifted.astype(np.float64) - shifted.astype(np.float64).mean()
    return np.abs(normalised(shifted) - exact / np.sqrt(exact.var() + 1e-5)).max()


assert error(0) < 1e-6
assert not error(10_000) < 0.1
