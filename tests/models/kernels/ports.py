"""One small network in four frameworks. Each wrong port has an activation whose slope is halved."""

import numpy as np

rng = np.random.default_rng(0)
SIZES = {"first": (6, 10), "second": (10, 10), "head": (10, 4)}
KERNELS = {name: (rng.standard_normal(shape) / 3).astype("float32") for name, shape in SIZES.items()}


def inputs():
    return {"x": np.random.default_rng(1).standard_normal((3, 5, 6)).astype("float32")}


def forward(layers, x, tanh, last_tanh):
    hidden = tanh(layers["first"](x))
    return layers["head"](hidden + last_tanh(layers["second"](hidden)))
