"""The backend whose recurrent layers are nn.GRU and nn.LSTM: one rnn op, which on a GPU is cuDNN's."""

from __future__ import annotations

from typing import Any

import paddle
from paddle import Tensor, nn

from . import backend
from .backend import *  # noqa: F403
from .layers import building, load

NATIVE_OPS = {**backend.NATIVE_OPS, "gru": "nn.GRU", "lstm": "nn.LSTM"}


def supports(spec: str, dtype: str, device: str) -> bool:
    # The rnn op has no half-precision kernel on a GPU either.
    return backend.supports(spec, dtype, device) and not (spec in ("gru", "lstm") and dtype in backend.HALVES)


def gru(h0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    return _layer(nn.GRU, {"h": h0}, **shared)


def lstm(h0: Tensor | None, c0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    return _layer(nn.LSTM, {"h": h0, "c": c0}, **shared)


def _layer(
    kind: type[nn.Layer],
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
    features, hidden = w_ih.shape[-1], w_hh.shape[-1]
    # The layer has no reverse-only form, so "reverse" is the second half of a bidirectional one.
    halves = {"forward": [0], "reverse": [0, 0], "bidirectional": [0, 1]}[direction]
    options = {"direction": "bidirect" if len(halves) == 2 else "forward", "time_major": time_major}
    with building(x.dtype):  # not lazily, because the constructor moves the parameters into one buffer
        layer = kind(features, hidden, **options)
    weights = [weight[half] for half in halves for weight in (w_ih, w_hh, b_ih, b_hh)]
    if direction == "reverse":  # a defect of the unused half must not reach the gradients
        weights[:4] = map(paddle.zeros_like, weights[:4])
    load(layer, weights)
    if x.stop_gradient:
        layer.eval()  # the inference kernel, which has no backward pass
    given = [paddle.concat([s, s]) if direction == "reverse" else s for s in starts.values() if s is not None]
    y, state = layer(x, None if not given else tuple(given) if kind is nn.LSTM else given[0], lengths)
    ends = dict(zip(starts, state if kind is nn.LSTM else [state]))
    if direction == "reverse":
        return {"y": y[..., hidden:], **{name: end[1:] for name, end in ends.items()}}
    return {"y": y, **ends}
