from __future__ import annotations

import paddle
from paddle import Tensor, nn


def gru_cell(x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor) -> Tensor:
    return new_cell(w_ih, w_hh, b_ih, b_hh)(x, h)[0]


def new_cell(w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor) -> nn.GRUCell:
    paddle.set_default_dtype(w_ih.dtype)  # layers take no dtype
    cell = nn.GRUCell(w_ih.shape[1], w_hh.shape[1])
    load(cell, [w_ih, w_hh, b_ih, b_hh])
    return cell


def load(layer: nn.Layer, weights: list[Tensor]) -> None:
    """A layer computes only with its own parameters, so each gets a copy and hands its gradient back."""
    for parameter, weight in zip(layer.parameters(), weights):
        parameter.set_value(weight.detach())
        if not weight.stop_gradient:
            parameter.register_hook(weight.backward)
