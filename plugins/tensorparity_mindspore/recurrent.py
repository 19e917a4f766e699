from __future__ import annotations

from typing import Any

from mindspore import Tensor, nn

from .weights import lend


def gru_cell(x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor) -> Tensor:
    cell = nn.GRUCell(w_ih.shape[1], w_hh.shape[1], dtype=x.dtype)
    lend(cell, weight_ih=w_ih, weight_hh=w_hh, bias_ih=b_ih, bias_hh=b_hh)
    return cell(x, h)


def gru(h0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    return _layer(nn.GRU, {"h": h0}, **shared)


def lstm(h0: Tensor | None, c0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    return _layer(nn.LSTM, {"h": h0, "c": c0}, **shared)


def _layer(
    kind: type[nn.Cell],
    starts: dict[str, Tensor | None],
    x: Tensor,
    lengths: Tensor | None,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor,
    b_hh: Tensor,
    direction: str,
    time_major: bool,
) -> dict[str, Tensor]:
    weights = [w_ih, w_hh, b_ih, b_hh]
    features, hidden = w_ih.shape[-1], w_hh.shape[-1]
    # MindSpore has no reverse-only layer, so "reverse" is the second half of a bidirectional one.
    halves = {"forward": [0], "reverse": [0, 0], "bidirectional": [0, 1]}[direction]
    layer = kind(features, hidden, batch_first=not time_major, bidirectional=len(halves) == 2, dtype=x.dtype)
    names = ("w_ih_list", "w_hh_list", "b_ih_list", "b_hh_list")
    lend(layer, **{name: [weight[half] for half in halves] for name, weight in zip(names, weights)})
    given = [start[halves] if direction == "reverse" else start for start in starts.values() if start is not None]
    state: Any = None if not given else tuple(given) if kind is nn.LSTM else given[0]
    try:
        y, state = layer(x, state, lengths)
    except TypeError as error:
        if "must be one of Float32, Float16, but got Float64" in str(error):  # as its documentation says
            raise NotImplementedError(
                f"nn.{kind.__name__} takes an initial state in float32 and float16 only"
            ) from error
        raise
    ends = dict(zip(starts, state if kind is nn.LSTM else [state]))
    if direction == "reverse":
        return {"y": y[..., hidden:], **{name: end[1:] for name, end in ends.items()}}
    return {"y": y, **ends}
