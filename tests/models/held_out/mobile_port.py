"""mobile.py in NumPy, channels last, with BatchNorm folded into the convolutions."""

import mobile
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from seeded import arrays


def patches(x, stride=1, pad=(1, 1)):
    x = np.pad(x, [(0, 0), pad, pad, (0, 0)])
    return sliding_window_view(x, (3, 3), (1, 2))[:, ::stride, ::stride]


def hardswish(x):
    return x * np.clip(x + 3, 0, 6) / 6


class Port:
    def __init__(self, *bugs):
        self.bugs, self.w = bugs, arrays(mobile.model())

    def folded(self, name):
        w = self.w
        scale = w[f"{name}.bn.weight"] / np.sqrt(w[f"{name}.bn.running_var"] + 1e-3)
        mean = w[f"{name}.bn.running_mean"] * (1 if "fold" in self.bugs else scale)
        kernel = w[f"{name}.conv.weight"] * scale[:, None, None, None]
        return kernel.squeeze(), w[f"{name}.bn.bias"] - mean

    def pointwise(self, x, name):
        return x @ self.w[f"{name}.weight"].squeeze().T + self.w[f"{name}.bias"]

    def block(self, x, name, stride):
        kernel, bias = self.folded(f"{name}.expand")
        y = hardswish(x @ kernel.T + bias)
        kernel, bias = self.folded(f"{name}.depthwise")
        if "kernel" in self.bugs:
            kernel = kernel.swapaxes(1, 2)
        pad = (0, 1) if stride == 2 and "same" in self.bugs else (1, 1)
        y = hardswish((patches(y, stride, pad) * kernel).sum((-1, -2)) + bias)
        gate = self.pointwise(y.mean((1, 2), keepdims=True), f"{name}.excite.fc1")
        gate = self.pointwise(np.maximum(gate, 0), f"{name}.excite.fc2")
        y = y * np.clip(gate / (5 if "slope" in self.bugs else 6) + 0.5, 0, 1)
        kernel, bias = self.folded(f"{name}.project")
        y = y @ kernel.T + bias
        return y if stride == 2 or f"{name}.skip" in self.bugs else x + y

    def stretch(self, size):
        at = (np.arange(2 * size) + 0.5) / 2 - 0.5
        if "corners" in self.bugs:
            at = np.linspace(0, size - 1, 2 * size)
        return np.float32([np.interp(at, np.arange(size), row) for row in np.eye(size)])

    def __call__(self, image):
        kernel, bias = self.folded("stem")
        low = hardswish(np.tensordot(patches(image.transpose(0, 2, 3, 1)), kernel.transpose(1, 2, 3, 0), 3) + bias)
        x = low
        for index, stride in enumerate([1, 2, 1]):
            x = self.block(x, f"blocks.{index}", stride)
        x = np.einsum("bhwc,hy,wx->byxc", x, self.stretch(x.shape[1]), self.stretch(x.shape[2]), optimize=True)
        count = patches(np.ones_like(low)).sum((-1, -2)) if "count" in self.bugs else 9
        parts = [x, patches(low).sum((-1, -2)) / count]
        x = np.concatenate(parts[::-1] if "order" in self.bugs else parts, -1)
        return self.pointwise(x, "head").transpose(0, 3, 1, 2)


def model():
    return Port()


def unscaled_mean():
    return Port("fold")


def kernel_axes():
    return Port("kernel")


def same_padding():
    return Port("same")


def gate_slope():
    return Port("slope")


def lost_skip():
    return Port("blocks.2.skip")


def aligned_corners():
    return Port("corners")


def uncounted_padding():
    return Port("count")


def concat_order():
    return Port("order")
