"""The weights of the residual CNN."""

from seeded import Weights

BLOCKS = [(16, 16, 1), (16, 32, 2), (32, 32, 1)]  # channels in, channels out, stride


def weights():
    w = Weights(1)
    w.layer("stem.conv", 16, 3, 5, 5, bias=False)
    w.batch_norm("stem.bn", 16)
    for i, (cin, cout, stride) in enumerate(BLOCKS):
        w.layer(f"blocks.{i}.conv1", cout, cin, 3, 3, bias=False)
        w.batch_norm(f"blocks.{i}.bn1", cout)
        w.layer(f"blocks.{i}.conv2", cout, cout, 3, 3, bias=False)
        w.batch_norm(f"blocks.{i}.bn2", cout)
        if stride > 1:
            w.layer(f"blocks.{i}.downsample.0", cout, cin, 1, 1, bias=False)
            w.batch_norm(f"blocks.{i}.downsample.1", cout)
    w.layer("head.fc", 10, 32 * 2 * 2, gain=0.5)
    return w
