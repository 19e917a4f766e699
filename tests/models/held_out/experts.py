"""A decoder with fused qkv, ALiBi, a sliding window and top-2 routing among four experts."""

import numpy as np
import torch
from seeded import seeded
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(32, 96)
        self.out = nn.Linear(32, 32)

    def forward(self, x):
        batch, length, _ = x.shape
        q, k, v = self.qkv(x).view(batch, length, 4, 3, 8).permute(3, 0, 2, 1, 4)
        distance = torch.arange(length)[:, None] - torch.arange(length)
        slopes = 4.0 ** -torch.arange(1, 5)
        scores = q @ k.mT / 8**0.5 - slopes[:, None, None] * distance
        scores = scores.masked_fill((distance < 0) | (distance >= 6), -torch.inf)
        return self.out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))


class Expert(nn.Module):
    def __init__(self):
        super().__init__()
        self.w1 = nn.Linear(32, 48, bias=False)
        self.w2 = nn.Linear(48, 32, bias=False)
        self.w3 = nn.Linear(32, 48, bias=False)

    def forward(self, x):
        return self.w2(nn.functional.silu(self.w1(x)) * self.w3(x))


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(32, 4, bias=False)
        self.experts = nn.ModuleList(Expert() for _ in range(4))

    def forward(self, x):
        tokens = x.flatten(0, 1)
        share, chosen = self.router(tokens).softmax(-1).topk(2)
        share = share / share.sum(-1, keepdim=True)
        y = torch.zeros_like(tokens)
        for index, expert in enumerate(self.experts):
            row, slot = torch.where(chosen == index)
            y.index_add_(0, row, expert(tokens[row]) * share[row, slot, None])
        return y.view_as(x)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.attention = nn.LayerNorm(32), Attention()
        self.norm2, self.mixture = nn.LayerNorm(32), Mixture()

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mixture(self.norm2(x))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(60, 32)
        self.blocks = nn.Sequential(*(Block() for _ in range(3)))
        self.norm = nn.LayerNorm(32)
        self.head = nn.Linear(32, 60, bias=False)

    def forward(self, ids):
        return self.head(self.norm(self.blocks(self.embed(ids))))


def model():
    return seeded(Decoder(), 1)


def inputs():
    return {"ids": np.random.default_rng(1).integers(0, 60, (2, 11))}
