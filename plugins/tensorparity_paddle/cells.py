"""The backend whose recurrent layers are nn.RNN or nn.BiRNN: a Python loop over a cell, on every device."""

from __future__ import annotations

from typing import Any

import paddle
from paddle import Tensor, nn

from . import backend
from .backend import *  # noqa: F403
from .recurrent import new_cell

NATIVE_OPS = {**backend.NATIVE_OPS, "gru": "nn.RNN, nn.BiRNN", "lstm": "nn.RNN, nn.BiRNN"}
supports = backend.supports


def gru(h0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    y, states = _layer(nn.GRUCell, None if h0 is None else tuple(h0), **shared)
    return {"y": y, "h": paddle.stack(states)}


def lstm(h0: Tensor | None, c0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    y, states = _layer(nn.LSTMCell, None if h0 is None or c0 is None else tuple(zip(h0, c0)), **shared)
    return {"y": y, "h": paddle.stack([h for h, _ in states]), "c": paddle.stack([c for _, c in states])}


def _layer(
    kind: type[nn.Layer],
    starts: Any,
    x: Tensor,
    lengths: Tensor | None,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor,
    b_hh: Tensor,
    direction: str,
    time_major: bool,
) -> tuple[Tensor, Any]:
    """`starts` and the final states have an item for each direction."""
    cells = [new_cell(kind, w_ih[d], w_hh[d], b_ih[d], b_hh[d]) for d in range(len(w_ih))]
    if direction == "bidirectional":
        y, states = nn.BiRNN(*cells, time_major=time_major)(x, starts, lengths)
        return y, states
    layer = nn.RNN(cells[0], is_reverse=direction == "reverse", time_major=time_major)
    y, state = layer(x, None if starts is None else starts[0], lengths)
    return y, [state]
