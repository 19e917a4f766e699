"""experts.py in NumPy, with every expert run on every token."""

import experts
import numpy as np
from seeded import arrays


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


class Port:
    def __init__(self, *bugs):
        self.bugs, self.w = bugs, arrays(experts.model())

    def dense(self, x, name):
        return x @ self.w[f"{name}.weight"].T + self.w.get(f"{name}.bias", 0)

    def norm(self, x, name):
        variance = x.var(-1, keepdims=True, ddof=int("unbiased" in self.bugs))
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(variance + 1e-5)
        return x * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def attend(self, x, name):
        batch, length, _ = x.shape
        fused = self.dense(x, f"{name}.qkv")
        if "thirds" in self.bugs:
            q, k, v = (t.reshape(batch, length, 4, 8) for t in np.split(fused, 3, -1))
        else:
            q, k, v = np.split(fused.reshape(batch, length, 4, 24), 3, -1)
        back = np.subtract.outer(np.arange(length), np.arange(length)).astype("float32")
        slopes = np.float32([1 / 4, 1 / 16, 1 / 64, 1 / 256])[:, None, None]
        scores = np.einsum("bqhd,bkhd->bhqk", q, k)
        if "scaled_bias" in self.bugs:
            scores = (scores - slopes * back) * 8**-0.5
        else:
            scores = scores * 8**-0.5 - slopes * back
        visible = (back >= 0) & (back < (7 if "window" in self.bugs else 6))
        mixed = np.einsum("bhqk,bkhd->bqhd", softmax(np.where(visible, scores, -1e9)), v)
        return self.dense(mixed.reshape(x.shape), f"{name}.out")

    def mix(self, x, name):
        logits = self.dense(x, f"{name}.router")
        keep = logits >= np.sort(logits)[..., -2:-1]
        share = softmax(np.where(keep, logits, -np.inf))
        if "share" in self.bugs:
            share = softmax(logits) * keep
        y = 0
        for index in range(4):
            expert = f"{name}.experts.{index}"
            gate, up = self.dense(x, f"{expert}.w1"), self.dense(x, f"{expert}.w3")
            if "gate" in self.bugs:
                gate, up = up, gate
            hidden = gate / (1 + np.exp(-gate)) * up
            y = y + share[..., index, None] * self.dense(hidden, f"{expert}.w2")
        return y

    def __call__(self, ids):
        x = self.w["embed.weight"][ids]
        for index in range(3):
            name = f"blocks.{index}"
            x = x + self.attend(self.norm(x, f"{name}.norm1"), f"{name}.attention")
            x = x + self.mix(self.norm(x, f"{name}.norm2"), f"{name}.mixture")
        return self.dense(self.norm(x, "norm"), "embed" if "tied" in self.bugs else "head")


def model():
    return Port()


def qkv_in_thirds():
    return Port("thirds")


def scaled_alibi():
    return Port("scaled_bias")


def long_window():
    return Port("window")


def raw_shares():
    return Port("share")


def gate_for_up():
    return Port("gate")


def tied_head():
    return Port("tied")


def one_expert_stale():
    port = Port()
    name = "blocks.{}.mixture.experts.2.w2.weight"
    port.w[name.format(2)] = port.w[name.format(1)]
    return port


def unbiased_and_tied():
    return Port("unbiased", "tied")
