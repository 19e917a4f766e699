from __future__ import annotations

from mindspore import Tensor, nn

from .weights import lend


def gru_cell(x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor) -> Tensor:
    cell = nn.GRUCell(w_ih.shape[1], w_hh.shape[1], dtype=x.dtype)
    lend(cell, weight_ih=w_ih, weight_hh=w_hh, bias_ih=b_ih, bias_hh=b_hh)
    return cell(x, h)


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
    hidden = w_hh.shape[-1]
    # MindSpore has no reverse-only GRU, so "reverse" is the second half of a bidirectional one.
    halves = {"forward": [0], "reverse": [0, 0], "bidirectional": [0, 1]}[direction]
    layer = nn.GRU(x.shape[-1], hidden, batch_first=not time_major, bidirectional=len(halves) == 2, dtype=x.dtype)
    weights = {"w_ih_list": w_ih, "w_hh_list": w_hh, "b_ih_list": b_ih, "b_hh_list": b_hh}
    lend(layer, **{name: [weight[half] for half in halves] for name, weight in weights.items()})
    state = h0[halves] if h0 is not None and direction == "reverse" else h0
    try:
        y, h = layer(x, state, lengths)
    except TypeError as error:
        if "must be one of Float32, Float16, but got Float64" in str(error):  # as its documentation says
            raise NotImplementedError("nn.GRU takes an initial state in float32 and float16 only") from error
        raise
    return {"y": y[..., hidden:], "h": h[1:]} if direction == "reverse" else {"y": y, "h": h}
