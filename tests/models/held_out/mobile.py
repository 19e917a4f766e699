"""A MobileNetV3-style segmenter: depthwise convolutions, squeeze and excitation, a pooled skip."""

import numpy as np
import torch
from seeded import seeded
from torch import nn


class Unit(nn.Module):
    def __init__(self, wide, out, kernel=1, stride=1, groups=1, act=nn.Hardswish):
        super().__init__()
        self.conv = nn.Conv2d(wide, out, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.bn = nn.BatchNorm2d(out, eps=1e-3)
        self.act = act(inplace=True)

    def forward(self, x):
        return self.act(self.bn(self.conv(x)))


class Excite(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = nn.Conv2d(24, 6, 1), nn.Conv2d(6, 24, 1)
        self.gate = nn.Hardsigmoid()

    def forward(self, x):
        return x * self.gate(self.fc2(self.fc1(x.mean((2, 3), keepdim=True)).relu()))


class Block(nn.Module):
    def __init__(self, stride):
        super().__init__()
        self.stride = stride
        self.expand = Unit(8, 24)
        self.depthwise = Unit(24, 24, 3, stride, groups=24)
        self.excite = Excite()
        self.project = Unit(24, 8, act=nn.Identity)

    def forward(self, x):
        y = self.project(self.excite(self.depthwise(self.expand(x))))
        return x + y if self.stride == 1 else y


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = Unit(3, 8, 3)
        self.blocks = nn.Sequential(Block(1), Block(2), Block(1))
        self.up = nn.Upsample(scale_factor=2, mode="bilinear")
        self.smooth = nn.AvgPool2d(3, 1, 1)
        self.head = nn.Conv2d(16, 5, 1)

    def forward(self, image):
        low = self.stem(image)
        return self.head(torch.cat([self.up(self.blocks(low)), self.smooth(low)], 1))


def model():
    return seeded(Segmenter(), 2)


def inputs():
    return {"image": np.random.default_rng(2).standard_normal((2, 3, 12, 16), "float32")}
