"""The weights and inputs of the U-Net."""

import numpy as np
from seeded import Weights

BLOCKS = {
    "inc": (3, 16),
    "down1.block": (16, 32),
    "down2.block": (32, 32),
    "up1.block": (64, 32),
    "up2.block": (32, 16),
}


def weights():
    w = Weights(6)
    for name, (cin, cout) in BLOCKS.items():
        w.layer(f"{name}.conv1", cout, cin, 3, 3)
        w.norm(f"{name}.norm1", cout)
        w.layer(f"{name}.conv2", cout, cout, 3, 3)
        w.norm(f"{name}.norm2", cout)
    w.normal("up2.upsample.weight", (32, 16, 4, 4), 0.12)
    w.normal("up2.upsample.bias", 16, 0.1)
    w.layer("outc", 4, 16, 1, 1)
    return w


def inputs():
    return {"image": np.random.default_rng(16).standard_normal((2, 3, 20, 24), np.float32)}
