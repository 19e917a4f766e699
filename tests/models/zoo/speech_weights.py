"""The configuration and weights of the speech model."""

from seeded import Weights

MELS, WIDTH, UNITS, BLOCKS, TOKENS = 20, 32, 16, 2, 29


def weights():
    w = Weights(5)
    w.layer("frontend.conv1", WIDTH, MELS, 5, gain=1.4)
    w.layer("frontend.conv2", WIDTH, WIDTH, 3, gain=1.4)
    for i in range(BLOCKS):
        w.norm(f"blocks.{i}.norm", WIDTH)
        for suffix in ("l0", "l0_reverse"):
            w.normal(f"blocks.{i}.lstm.weight_ih_{suffix}", (4 * UNITS, WIDTH), WIDTH**-0.5)
            w.normal(f"blocks.{i}.lstm.weight_hh_{suffix}", (4 * UNITS, UNITS), UNITS**-0.5)
            w.normal(f"blocks.{i}.lstm.bias_ih_{suffix}", 4 * UNITS, 0.1)
            w.normal(f"blocks.{i}.lstm.bias_hh_{suffix}", 4 * UNITS, 0.1)
    w.layer("classifier", TOKENS, WIDTH)
    return w
