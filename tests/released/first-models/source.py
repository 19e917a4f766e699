import numpy as np

W = np.random.default_rng(0).standard_normal((4, 4)).astype("float32")


def forward(x, eps):
    hidden = x @ W
    return hidden / np.sqrt(np.square(hidden).mean(-1, keepdims=True) + eps)


def model():
    return lambda x: {"logits": forward(x, 1e-5), "input": x * 2}


def right():
    return lambda x: {"logits": forward(x.astype("float64"), 1e-5).astype("float32")}


def wrong():
    return lambda x: {"logits": forward(x, 1e-2)}


def inputs():
    return {"x": np.random.default_rng(1).standard_normal((2, 4)).astype("float32")}
