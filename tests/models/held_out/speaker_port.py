"""speaker.py in NumPy, one clip and one step at a time."""

import numpy as np
import speaker
from seeded import arrays


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Port:
    def __init__(self, *bugs):
        self.bugs, self.w = bugs, arrays(speaker.model())

    def affine(self, x, name):
        return self.w[name.format("weight")] @ x + self.w[name.format("bias")]

    def front(self, x):
        w, length = self.w, x.shape[1]
        x = np.pad(x, [(0, 0), (2, 2)], "symmetric" if "pad" in self.bugs else "reflect")
        x = sum(w["conv.weight"][..., i] @ x[:, 2 * i : 2 * i + length] for i in range(3))
        x = (x + w["conv.bias"][:, None]).reshape(4, 4, length)
        axes = (0, 2) if "groups" in self.bugs else (1, 2)
        x = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)
        x = x.reshape(16, length).T * w["norm.weight"] + w["norm.bias"]
        return np.maximum(x, x * (0.2 if "leak" in self.bugs else 0.01))

    def lstm(self, steps, suffix):
        h = c = np.zeros(12, "float32")
        states = []
        for x in steps:
            z = self.affine(x, "lstm.{}_ih_l0" + suffix) + self.affine(h, "lstm.{}_hh_l0" + suffix)
            i, f, g, o = np.split(z, 4)
            c = sigmoid(f + ("forget" in self.bugs)) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            states.append(h)
        return np.stack(states)

    def gru(self, steps):
        h, states = np.zeros(20, "float32"), []
        for x in steps:
            new = np.split(self.affine(x, "gru.{}_ih_l0"), 3)
            old = np.split(self.affine(h, "gru.{}_hh_l0"), 3)
            r, z = sigmoid(new[0] + old[0]), sigmoid(new[1] + old[1])
            past = self.affine(r * h, "gru.{}_hh_l0")[40:] if "reset" in self.bugs else r * old[2]
            h = (1 - z) * np.tanh(new[2] + past) + z * h
            states.append(h)
        return np.stack(states)

    def clip(self, features, length):
        x = self.front(features)
        back = self.lstm((x if "padding" in self.bugs else x[:length])[::-1], "_reverse")
        x = self.gru(np.hstack([self.lstm(x[:length], ""), back[::-1][:length]]))
        spread = x.std(0, ddof=0 if "biased" in self.bugs else 1)
        return self.affine(np.hstack([x.mean(0), spread]), "head.{}")

    def __call__(self, features, lengths):
        y = np.stack([self.clip(*pair) for pair in zip(features, lengths, strict=True)])
        return y / np.linalg.norm(y, axis=None if "whole" in self.bugs else 1, keepdims=True)


def model():
    return Port()


def symmetric_padding():
    return Port("pad")


def strided_groups():
    return Port("groups")


def forget_bias():
    return Port("forget")


def reads_padding():
    return Port("padding")


def reset_before():
    return Port("reset")


def biased_spread():
    return Port("biased")


def batch_wide_norm():
    return Port("whole")


def leak_and_reset():
    return Port("leak", "reset")
