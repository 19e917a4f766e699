"""The backend whose GRU is nn.RNN or nn.BiRNN: a Python loop over nn.GRUCell, on every device."""

from __future__ import annotations

import paddle
from paddle import Tensor, nn

from . import backend
from .backend import *  # noqa: F403
from .recurrent import new_cell

NATIVE_OPS = {**backend.NATIVE_OPS, "gru": "nn.RNN, nn.BiRNN"}
supports = backend.supports


def gru(
    x: Tensor,
    h0: Tensor | None,
    lengths: Tensor | None,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor,
    b_hh: Tensor,
    direction: str,
    time_major: bool,
) -> dict[str, Tensor]:
    cells = [new_cell(w_ih[d], w_hh[d], b_ih[d], b_hh[d]) for d in range(len(w_ih))]
    if direction == "bidirectional":
        y, states = nn.BiRNN(*cells, time_major=time_major)(x, None if h0 is None else (h0[0], h0[1]), lengths)
        return {"y": y, "h": paddle.stack(states)}
    layer = nn.RNN(cells[0], is_reverse=direction == "reverse", time_major=time_major)
    y, state = layer(x, None if h0 is None else h0[0], lengths)
    return {"y": y, "h": state[None]}
