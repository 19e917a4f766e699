"""A Swin-style classifier: shifted windows, relative position bias and patch merging."""

import numpy as np
import torch
from seeded import seeded
from torch import nn


def partition(x):
    batch, _, _, wide = x.shape
    return x.view(batch, 2, 4, 2, 4, wide).transpose(2, 3).reshape(batch, 4, 16, wide)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.proj = nn.Linear(16, 48), nn.Linear(16, 16)
        self.table = nn.Parameter(torch.empty(49, 2))
        place = torch.cartesian_prod(torch.arange(4), torch.arange(4))
        offset = place[:, None] - place + 3
        self.register_buffer("index", offset[..., 0] * 7 + offset[..., 1])

    def forward(self, x, mask):
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, 8)).permute(3, 0, 1, 4, 2, 5)
        scores = (q * 8**-0.5) @ k.mT + self.table[self.index].permute(2, 0, 1)
        if mask is not None:
            scores = scores + mask[:, None]
        return self.proj((scores.softmax(-1) @ v).transpose(2, 3).flatten(3))


class Block(nn.Module):
    def __init__(self, shift):
        super().__init__()
        self.shift = shift
        self.norm1, self.attention, self.norm2 = nn.LayerNorm(16), Attention(), nn.LayerNorm(16)
        self.mlp = nn.Sequential(nn.Linear(16, 40), nn.GELU(), nn.Linear(40, 16))

    def forward(self, x):
        y, mask = self.norm1(x), None
        if self.shift:
            y = y.roll((-self.shift, -self.shift), (1, 2))
            band = torch.arange(8) >= 8 - self.shift
            region = partition((2 * band[:, None] + band).view(1, 8, 8, 1))[0]
            mask = (region != region.mT) * -100.0
        y = self.attention(partition(y), mask)
        y = y.view(-1, 2, 2, 4, 4, 16).transpose(2, 3).reshape(x.shape)
        x = x + y.roll((self.shift, self.shift), (1, 2))
        return x + self.mlp(self.norm2(x))


class Merge(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.reduce = nn.LayerNorm(64), nn.Linear(64, 32, bias=False)

    def forward(self, x):
        parts = [x[:, row::2, column::2] for column in (0, 1) for row in (0, 1)]
        return self.reduce(self.norm(torch.cat(parts, -1)))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Conv2d(3, 16, 2, 2)
        self.blocks = nn.Sequential(Block(0), Block(1), Block(0))
        self.merge, self.norm, self.head = Merge(), nn.LayerNorm(32), nn.Linear(32, 10)

    def forward(self, image):
        x = self.blocks(self.embed(image).permute(0, 2, 3, 1))
        return self.head(self.norm(self.merge(x)).mean((1, 2)))


def model():
    return seeded(Classifier(), 3)


def inputs():
    return {"image": np.random.default_rng(3).standard_normal((2, 3, 16, 16), "float32")}
