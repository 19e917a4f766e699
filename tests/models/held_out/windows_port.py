"""windows.py in functional torch: gathered windows, separate q, k and v, and fused attention."""

import torch
import windows
from torch import nn
from torch.nn import functional


class Port(nn.Module):
    def __init__(self, *bugs):
        super().__init__()
        self.bugs = bugs
        for name, tensor in windows.model().state_dict().items():
            self.register_buffer(name.replace(".", "_"), tensor)

    def pair(self, name):
        return getattr(self, f"{name}_weight"), getattr(self, f"{name}_bias", None)

    def dense(self, x, name):
        return functional.linear(x, *self.pair(name))

    def norm(self, x, name):
        return functional.layer_norm(x, x.shape[-1:], *self.pair(name))

    def attend(self, x, name, shift):
        grid = torch.arange(64).view(8, 8)
        cells = grid.unfold(0, 4, 4).unfold(1, 4, 4).flatten()
        order = grid.roll((-shift, -shift), (0, 1)).flatten()[cells]
        x = x[:, order].unflatten(1, (4, 16))
        q, k, v = (
            functional.linear(x, weight, bias).unflatten(-1, (2, 8)).transpose(2, 3)
            for weight, bias in zip(*(t.chunk(3) for t in self.pair(f"{name}_qkv")), strict=True)
        )
        index = getattr(self, f"{name}_index")
        bias = getattr(self, f"{name}_table").T[:, index.T if "offset" in self.bugs else index]
        if shift and "mask" not in self.bugs:
            region = (2 * (order // 8 < shift) + (order % 8 < shift)).view(4, 1, 16, 1)
            bias = torch.where(region == region.mT, bias, -torch.inf)
        y = functional.scaled_dot_product_attention(q * 8**-0.5 if "twice" in self.bugs else q, k, v, bias)
        y = self.dense(y.transpose(2, 3).reshape(-1, 64, 16), f"{name}_proj")
        return y[:, (cells if "unroll" in self.bugs else order).argsort()]

    def forward(self, image):
        weight, bias = self.pair("embed")
        x = functional.linear(functional.unfold(image, 2, stride=2).mT, weight.flatten(1), bias)
        for index, shift in enumerate([0, 1, 0]):
            name = f"blocks_{index}"
            x = x + self.attend(self.norm(x, f"{name}_norm1"), f"{name}_attention", shift)
            y = self.dense(self.norm(x, f"{name}_norm2"), f"{name}_mlp_0")
            y = y * (1.702 * y).sigmoid() if "quick" in self.bugs else functional.gelu(y)
            x = x + self.dense(y, f"{name}_mlp_2")
        axes = (0, 1, 3, 2, 4, 5) if "merge" in self.bugs else (0, 1, 3, 4, 2, 5)
        x = x.reshape(-1, 4, 2, 4, 2, 16).permute(axes).reshape(-1, 16, 64)
        x = self.dense(self.norm(x, "merge_norm"), "merge_reduce")
        if "pool" in self.bugs:
            return self.dense(self.norm(x.mean(1), "norm"), "head")
        return self.dense(self.norm(x, "norm").mean(1), "head")


def model():
    return Port().eval()


def square_transposed():
    port = model()
    port.blocks_2_attention_proj_weight = port.blocks_2_attention_proj_weight.T
    return port


def negated_offsets():
    return Port("offset").eval()


def no_shift_mask():
    return Port("mask").eval()


def scaled_twice():
    return Port("twice").eval()


def not_rolled_back():
    return Port("unroll").eval()


def quick_gelu():
    return Port("quick").eval()


def merge_order():
    return Port("merge").eval()


def pooled_first():
    return Port("pool").eval()
