"""Run in torch's environment by test_op_mistakes.py: prints the offers for a call of each op that has some."""

import json

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from tensorparity_torch.models import mistakes
from tensorparity_torch.models.mistakes.call import Call


class Surveying(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls, self.products = [], []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        call = Call(function.__name__.strip("_"), function, tuple(args), kwargs or {}, recent=tuple(self.products[-2:]))
        result = call.run()
        self.calls.append(call)
        self.products += [(call, result)] if call.name == "mul" else []
        return result


def windows(x):
    for kernel, options in [(3, {"padding": (2, 1), "stride": (2, 1)}), (2, {"padding": "same"})]:
        nn.Conv2d(4, 4, kernel, dilation=(1, 2), groups=2, **options)(x)
    nn.ConvTranspose2d(4, 4, 3, 2, 1, 1)(x)
    functional.max_pool2d(x, (3, 2), 2, 1)
    for switch in (False, True):
        functional.avg_pool2d(x, 3, 2, 1, switch, switch)
        functional.interpolate(x, (5, 7), mode="bicubic", antialias=switch)
    functional.interpolate(x, (5, 7))
    functional.adaptive_avg_pool2d(x, 1)
    functional.pad(x, (1, 2, 0, 1), "reflect")
    functional.pixel_shuffle(x, 2)


def layers(x):
    for layer in (nn.BatchNorm2d(4), nn.BatchNorm2d(4).eval(), nn.GroupNorm(2, 4), nn.LayerNorm(8), nn.RMSNorm(8)):
        layer(x)
    for layer in (nn.GELU(), nn.GELU("tanh"), nn.LeakyReLU(), nn.Dropout().eval(), nn.Linear(8, 8), nn.LogSoftmax(1)):
        layer(x)
    functional.normalize(x)
    nn.GRU(8, 8)(x[0], x[0, :1])
    nn.LSTM(8, 8)(x[0], (x[0, :1], x[1, :1]))
    nn.utils.rnn.pack_padded_sequence(x[0], torch.tensor([3, 2, 2, 1]), True)
    for ids in ([0, 1, 2], [3, 0, 2]):
        nn.Embedding(5, 3)(torch.tensor(ids))


def attention(x):
    ones = torch.ones(8, 8, dtype=torch.bool)
    shared = x[:, :2].repeat_interleave(2, 1)
    for mask in (ones.tril(), ones.tril().triu(-2)[4:], x[0, 0]):
        functional.scaled_dot_product_attention(x[:, :, : len(mask)], shared, shared, mask)
    nn.MultiheadAttention(8, 2)(x[0], x[0], x[0], key_padding_mask=~ones[:, :4], attn_mask=~ones[:4, :4])
    x[:, :, None].expand(2, 4, 2, 8, 8)
    angles = torch.arange(8.0)[:, None] / 1e4 ** (torch.arange(4) / 4)
    for table in (torch.cat([angles, angles], -1), angles.repeat_interleave(2, -1)):
        cos, sin, turned = table.cos(), table.sin(), x.flip(-1)
        _ = x * cos + turned * sin


def arithmetic(x):
    _ = x + 1e-5, x + 3.0, x * 0.5, x * (x > 0), x + x[0], x.var(-1), x.var(-1, correction=0), x.mean(1)
    _ = x.flatten(1), x.transpose(1, 2), x.roll(1, 1), x.chunk(2, -1), torch.stack([x, x], 1)
    _ = x[:, 0], x[:, 1:3], x[..., :4], x[torch.eye(2).long()]


def calls():
    torch.manual_seed(0)
    x = torch.randn(2, 4, 8, 8)
    with torch.no_grad(), Surveying() as survey:
        for family in (windows, layers, attention, arithmetic):
            family(x)
    return survey.calls


if __name__ == "__main__":
    print(json.dumps([[mistake.offer() for mistake in mistakes.of(call)] for call in calls()]))
