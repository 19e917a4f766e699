from __future__ import annotations

from typing import Any

from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils import rnn


def gru_cell(
    x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor, layer: nn.Module | None = None
) -> Tensor:
    weights = {"weight_ih": w_ih, "weight_hh": w_hh, "bias_ih": b_ih, "bias_hh": b_hh}
    return functional_call(layer or cell(w_ih, w_hh), weights, (x, h))


def cell(w_ih: Tensor, w_hh: Tensor, **_: Any) -> nn.Module:
    return nn.GRUCell(w_ih.shape[1], w_hh.shape[1], device="meta")  # with no weights of its own to initialise


def gru(h0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    return _layer(nn.GRU, {"h": h0}, **shared)


def lstm(h0: Tensor | None, c0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    return _layer(nn.LSTM, {"h": h0, "c": c0}, **shared)


def _layer(
    kind: type[nn.RNNBase],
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
    # torch has no reverse-only layer, so "reverse" is the second half of a bidirectional one.
    halves = {"forward": [0], "reverse": [0, 0], "bidirectional": [0, 1]}[direction]
    layer = kind(features, hidden, batch_first=not time_major, bidirectional=len(halves) == 2, device="meta")
    # Copies, because on a GPU the layer moves its weights into one buffer for cuDNN.
    parameters = {
        f"{name}_l0{suffix}": weight[half].clone()
        for half, suffix in zip(halves, ("", "_reverse"))
        for name, weight in zip(("weight_ih", "weight_hh", "bias_ih", "bias_hh"), weights)
    }
    given = [start[halves] if direction == "reverse" else start for start in starts.values() if start is not None]
    state: Any = None if not given else tuple(given) if kind is nn.LSTM else given[0]
    if lengths is None:
        y, state = functional_call(layer, parameters, (x, state))
    else:
        packed = rnn.pack_padded_sequence(x, lengths.cpu(), batch_first=not time_major, enforce_sorted=False)
        y, state = functional_call(layer, parameters, (packed, state))
        y, _ = rnn.pad_packed_sequence(y, batch_first=not time_major, total_length=x.shape[0 if time_major else 1])
    ends = dict(zip(starts, state if kind is nn.LSTM else [state]))
    if direction == "reverse":
        return {"y": y[..., hidden:], **{name: end[1:] for name, end in ends.items()}}
    return {"y": y, **ends}
