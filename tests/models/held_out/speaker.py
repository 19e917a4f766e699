"""A speaker encoder for padded clips: dilated convolution, LSTM, GRU and statistics pooling."""

import numpy as np
import torch
from seeded import seeded
from torch import nn


class Pool(nn.Module):
    def forward(self, x, lengths):
        mask = (torch.arange(x.shape[1]) < lengths[:, None])[..., None]
        count = lengths[:, None]
        mean = (x * mask).sum(1) / count
        variance = ((x - mean[:, None]).square() * mask).sum(1) / (count - 1)
        return torch.cat([mean, variance.sqrt()], -1)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(10, 16, 3, padding=2, dilation=2, padding_mode="reflect")
        self.norm, self.act = nn.GroupNorm(4, 16), nn.LeakyReLU()
        self.lstm = nn.LSTM(16, 12, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(24, 20, batch_first=True)
        self.pool, self.head = Pool(), nn.Linear(40, 14)

    def forward(self, features, lengths):
        x = self.act(self.norm(self.conv(features))).mT
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        x, _ = nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], True, total_length=x.shape[1])
        return nn.functional.normalize(self.head(self.pool(self.gru(x)[0], lengths)))


def model():
    return seeded(Encoder(), 4)


def inputs():
    features = np.random.default_rng(4).standard_normal((3, 10, 13), "float32")
    return {"features": features, "lengths": np.array([9, 13, 6])}
