"""The LSTM spec on tensorparity's own torch backend, which converts the arrays and takes the gradients."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.utils import rnn

NATIVE_OPS = {"plain_lstm": "nn.LSTM"}


def plain_lstm(x: Tensor, lengths: Tensor, w_ih: Tensor, w_hh: Tensor, bias: Tensor) -> dict[str, Tensor]:
    layer = torch.nn.LSTM(x.shape[2], w_hh.shape[1], dtype=x.dtype, device=x.device)
    weights = {"weight_ih_l0": w_ih, "weight_hh_l0": w_hh, "bias_ih_l0": bias, "bias_hh_l0": torch.zeros_like(bias)}
    packed = rnn.pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
    y, (h, c) = torch.func.functional_call(layer, weights, (packed,))
    return {"y": rnn.pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])[0], "h": h[0], "c": c[0]}
