from __future__ import annotations

from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils import rnn


def gru_cell(x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor) -> Tensor:
    cell = nn.GRUCell(w_ih.shape[1], w_hh.shape[1], device="meta")  # with no weights of its own to initialise
    return functional_call(cell, {"weight_ih": w_ih, "weight_hh": w_hh, "bias_ih": b_ih, "bias_hh": b_hh}, (x, h))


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
    # torch has no reverse-only GRU, so "reverse" is the second half of a bidirectional one.
    halves = {"forward": [0], "reverse": [0, 0], "bidirectional": [0, 1]}[direction]
    layer = nn.GRU(x.shape[-1], hidden, batch_first=not time_major, bidirectional=len(halves) == 2, device="meta")
    # Copies, because on a GPU the layer moves its weights into one buffer for cuDNN.
    weights = {
        f"{name}_l0{suffix}": weight[half].clone()
        for half, suffix in zip(halves, ("", "_reverse"))
        for name, weight in (("weight_ih", w_ih), ("weight_hh", w_hh), ("bias_ih", b_ih), ("bias_hh", b_hh))
    }
    state = h0[halves] if h0 is not None and direction == "reverse" else h0
    if lengths is None:
        y, h = functional_call(layer, weights, (x, state))
    else:
        packed = rnn.pack_padded_sequence(x, lengths.cpu(), batch_first=not time_major, enforce_sorted=False)
        y, h = functional_call(layer, weights, (packed, state))
        y, _ = rnn.pad_packed_sequence(y, batch_first=not time_major, total_length=x.shape[0 if time_major else 1])
    return {"y": y[..., hidden:], "h": h[1:]} if direction == "reverse" else {"y": y, "h": h}
