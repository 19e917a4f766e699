from __future__ import annotations

import paddle
from paddle import Tensor, nn

from .layers import building, load


def gru_cell(x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor) -> Tensor:
    return new_cell(nn.GRUCell, w_ih, w_hh, b_ih, b_hh)(x, h)[0]


def new_cell(kind: type[nn.Layer], w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor) -> nn.Layer:
    with building(w_ih.dtype), paddle.LazyGuard():  # which skips the random initialisation
        cell = kind(w_ih.shape[1], w_hh.shape[1])
    load(cell, [w_ih, w_hh, b_ih, b_hh])
    return cell
