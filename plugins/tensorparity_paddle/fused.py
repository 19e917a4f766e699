"""The backend whose GRU is nn.GRU: one rnn op, which on a GPU is cuDNN's."""

from __future__ import annotations

import paddle
from paddle import Tensor, nn

from . import backend
from .backend import *  # noqa: F403
from .layers import building, load

NATIVE_OPS = {**backend.NATIVE_OPS, "gru": "nn.GRU"}


def supports(spec: str, dtype: str, device: str) -> bool:
    # The rnn op has no half-precision kernel on a GPU either.
    return backend.supports(spec, dtype, device) and not (spec == "gru" and dtype in backend.HALVES)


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
    # nn.GRU has no reverse-only form, so "reverse" is the second half of a bidirectional one.
    halves = {"forward": [0], "reverse": [0, 0], "bidirectional": [0, 1]}[direction]
    options = {"direction": "bidirect" if len(halves) == 2 else "forward", "time_major": time_major}
    with building(x.dtype):  # not lazily, because the constructor moves the parameters into one buffer
        layer = nn.GRU(x.shape[-1], hidden, **options)
    weights = [weight[half] for half in halves for weight in (w_ih, w_hh, b_ih, b_hh)]
    if direction == "reverse":  # a defect of the unused half must not reach the gradients
        weights[:4] = map(paddle.zeros_like, weights[:4])
    load(layer, weights)
    if x.stop_gradient:
        layer.eval()  # the inference kernel, which has no backward pass
    state = paddle.concat([h0, h0]) if h0 is not None and direction == "reverse" else h0
    y, h = layer(x, state, lengths)
    return {"y": y[..., hidden:], "h": h[1:]} if direction == "reverse" else {"y": y, "h": h}
