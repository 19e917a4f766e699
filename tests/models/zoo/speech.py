"""A CTC speech model: conv1d and bidirectional LSTMs, from (batch, mels, frames) to log-probabilities."""

import numpy as np
import torch
from speech_weights import BLOCKS, MELS, TOKENS, UNITS, WIDTH, weights
from torch import nn


class Normalize(nn.Module):
    def forward(self, x):
        return (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-5)


class Frontend(nn.Module):
    def __init__(self):
        super().__init__()
        self.normalize = Normalize()
        self.conv1 = nn.Conv1d(MELS, WIDTH, 5, stride=2, padding=2)
        self.act1 = nn.LeakyReLU()
        self.conv2 = nn.Conv1d(WIDTH, WIDTH, 3, dilation=2, padding=2)
        self.act2 = nn.LeakyReLU()

    def forward(self, x):
        x = self.act1(self.conv1(self.normalize(x)))
        return self.act2(self.conv2(x)).transpose(1, 2)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.lstm = nn.LSTM(WIDTH, UNITS, batch_first=True, bidirectional=True)

    def forward(self, x):
        return x + self.lstm(self.norm(x))[0]


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        self.frontend = Frontend()
        self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.classifier = nn.Linear(WIDTH, TOKENS)

    def forward(self, features):
        return self.classifier(self.blocks(self.frontend(features))).log_softmax(-1)


def model():
    net = Speech()
    net.load_state_dict({name: torch.from_numpy(value) for name, value in weights().items()})
    return net.eval()


def inputs():
    return {"features": np.random.default_rng(15).normal(-4, 2, (2, MELS, 38)).astype(np.float32)}
