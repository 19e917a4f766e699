"""Seeded, well-scaled weights under torch's state_dict names, made with NumPy alone."""

import numpy as np


class Weights(dict):
    def __init__(self, seed):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def normal(self, name, shape, std, mean=0.0):
        self[name] = self.rng.normal(mean, std, shape).astype(np.float32)

    def uniform(self, name, shape, low, high):
        self[name] = self.rng.uniform(low, high, shape).astype(np.float32)

    def layer(self, name, *shape, bias=True, gain=1.0):
        """A linear layer or a convolution, of shape (out, in, *kernel)."""
        self.normal(f"{name}.weight", shape, gain / np.sqrt(np.prod(shape[1:])))
        if bias:
            self.normal(f"{name}.bias", shape[0], 0.1)

    def norm(self, name, width, bias=True):
        self.uniform(f"{name}.weight", width, 0.6, 1.4)
        if bias:
            self.normal(f"{name}.bias", width, 0.1)

    def batch_norm(self, name, width):
        self.norm(name, width)
        self.normal(f"{name}.running_mean", width, 0.2)
        self.uniform(f"{name}.running_var", width, 0.5, 1.5)
        self[f"{name}.num_batches_tracked"] = np.array(1000)
