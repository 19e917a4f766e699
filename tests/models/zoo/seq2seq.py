"""A post-norm encoder-decoder transformer with sinusoidal positions, built on nn.MultiheadAttention."""

import math

import numpy as np
import torch
from seq2seq_weights import DROPOUT, HEADS, HIDDEN, LAYERS, PAD, VOCAB, WIDTH, weights
from torch import nn


class Positions(nn.Module):
    def __init__(self, limit=256):
        super().__init__()
        angles = torch.arange(limit)[:, None] * torch.exp(torch.arange(0, WIDTH, 2) * (-math.log(10000) / WIDTH))
        self.register_buffer("table", torch.stack([angles.sin(), angles.cos()], -1).flatten(1), persistent=False)

    def forward(self, x):
        return x + self.table[: x.shape[1]]


class Embed(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(VOCAB, WIDTH)
        self.positions = Positions()

    def forward(self, ids):
        return self.positions(self.tokens(ids) * math.sqrt(WIDTH))


class FeedForward(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(WIDTH, HIDDEN)
        self.act = nn.ReLU()
        self.dropout = nn.Dropout(DROPOUT)
        self.fc2 = nn.Linear(HIDDEN, WIDTH)

    def forward(self, x):
        return self.fc2(self.dropout(self.act(self.fc1(x))))


class EncoderLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.self_attn = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.norm1 = nn.LayerNorm(WIDTH)
        self.ffn = FeedForward()
        self.norm2 = nn.LayerNorm(WIDTH)

    def forward(self, x, padding):
        x = self.norm1(x + self.self_attn(x, x, x, key_padding_mask=padding, need_weights=False)[0])
        return self.norm2(x + self.ffn(x))


class DecoderLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.self_attn = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.norm1 = nn.LayerNorm(WIDTH)
        self.cross_attn = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.norm2 = nn.LayerNorm(WIDTH)
        self.ffn = FeedForward()
        self.norm3 = nn.LayerNorm(WIDTH)

    def forward(self, x, future, memory, padding):
        x = self.norm1(x + self.self_attn(x, x, x, attn_mask=future, need_weights=False)[0])
        x = self.norm2(x + self.cross_attn(x, memory, memory, key_padding_mask=padding, need_weights=False)[0])
        return self.norm3(x + self.ffn(x))


class Stack(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.embed = Embed()
        self.layers = nn.ModuleList(layer() for _ in range(LAYERS))

    def forward(self, ids, *context):
        x = self.embed(ids)
        for layer in self.layers:
            x = layer(x, *context)
        return x


class Seq2Seq(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = Stack(EncoderLayer)
        self.decoder = Stack(DecoderLayer)
        self.generator = nn.Linear(WIDTH, VOCAB)

    def forward(self, src_ids, tgt_ids):
        padding = src_ids == PAD
        length = tgt_ids.shape[1]
        future = torch.ones(length, length, dtype=torch.bool, device=tgt_ids.device).triu(1)
        return self.generator(self.decoder(tgt_ids, future, self.encoder(src_ids, padding), padding))


def model():
    net = Seq2Seq()
    net.load_state_dict({name: torch.from_numpy(value) for name, value in weights().items()})
    return net.eval()


def inputs():
    rng = np.random.default_rng(14)
    src_ids = rng.integers(1, VOCAB, (2, 9))
    src_ids[1, 6:] = PAD
    return {"src_ids": src_ids, "tgt_ids": rng.integers(1, VOCAB, (2, 7))}
