"""A U-Net with group norm, a resize and a transposed convolution. Height and width are multiples of 4."""

import torch
from torch import nn
from unet_weights import inputs, weights

__all__ = ["inputs", "model"]


class DoubleConv(nn.Module):
    def __init__(self, cin, cout):
        super().__init__()
        self.conv1 = nn.Conv2d(cin, cout, 3, padding=1, padding_mode="reflect")
        self.norm1 = nn.GroupNorm(4, cout)
        self.conv2 = nn.Conv2d(cout, cout, 3, padding=1, padding_mode="reflect")
        self.norm2 = nn.GroupNorm(4, cout)
        self.act = nn.SiLU()

    def forward(self, x):
        x = self.act(self.norm1(self.conv1(x)))
        return self.act(self.norm2(self.conv2(x)))


class Down(nn.Module):
    def __init__(self, cin, cout):
        super().__init__()
        self.pool = nn.MaxPool2d(2)
        self.block = DoubleConv(cin, cout)

    def forward(self, x):
        return self.block(self.pool(x))


class Up(nn.Module):
    def __init__(self, upsample, cin, cout):
        super().__init__()
        self.upsample = upsample
        self.block = DoubleConv(cin, cout)

    def forward(self, x, skip):
        return self.block(torch.cat([skip, self.upsample(x)], 1))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.inc = DoubleConv(3, 16)
        self.down1 = Down(16, 32)
        self.down2 = Down(32, 32)
        self.up1 = Up(nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True), 64, 32)
        self.up2 = Up(nn.ConvTranspose2d(32, 16, 4, stride=2, padding=1), 32, 16)
        self.outc = nn.Conv2d(16, 4, 1)

    def forward(self, image):
        full = self.inc(image)
        half = self.down1(full)
        return {"logits": self.outc(self.up2(self.up1(self.down2(half), half), full))}


def model():
    net = UNet()
    net.load_state_dict({name: torch.from_numpy(value) for name, value in weights().items()})
    return net.eval()
