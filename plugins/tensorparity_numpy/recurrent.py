from __future__ import annotations

from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray


def gru_cell(
    x: NDArray[Any], h: NDArray[Any], w_ih: NDArray[Any], w_hh: NDArray[Any], b_ih: NDArray[Any], b_hh: NDArray[Any]
) -> NDArray[Any]:
    input_r, input_z, input_n = np.split(x @ w_ih.T + b_ih, 3, axis=1)
    state_r, state_z, state_n = np.split(h @ w_hh.T + b_hh, 3, axis=1)
    reset = _sigmoid(input_r + state_r)
    update = _sigmoid(input_z + state_z)
    candidate = np.tanh(input_n + reset * state_n)
    return np.asarray((1 - update) * candidate + update * h)


def gru(
    x: NDArray[Any],
    h0: NDArray[Any] | None,
    lengths: NDArray[Any] | None,
    w_ih: NDArray[Any],
    w_hh: NDArray[Any],
    b_ih: NDArray[Any],
    b_hh: NDArray[Any],
    direction: str,
    time_major: bool,
) -> dict[str, NDArray[Any]]:
    def step(d: int, x: NDArray[Any], h: NDArray[Any]) -> list[NDArray[Any]]:
        return [gru_cell(x, h, w_ih[d], w_hh[d], b_ih[d], b_hh[d])]

    return _layer(step, x, {"h": h0}, lengths, w_hh.shape[-1], direction, time_major)


def lstm(
    x: NDArray[Any],
    h0: NDArray[Any] | None,
    c0: NDArray[Any] | None,
    lengths: NDArray[Any] | None,
    w_ih: NDArray[Any],
    w_hh: NDArray[Any],
    b_ih: NDArray[Any],
    b_hh: NDArray[Any],
    direction: str,
    time_major: bool,
) -> dict[str, NDArray[Any]]:
    def step(d: int, x: NDArray[Any], h: NDArray[Any], c: NDArray[Any]) -> list[NDArray[Any]]:
        i, f, g, o = np.split(x @ w_ih[d].T + b_ih[d] + h @ w_hh[d].T + b_hh[d], 4, axis=1)
        c = _sigmoid(f) * c + _sigmoid(i) * np.tanh(g)
        return [_sigmoid(o) * np.tanh(c), c]

    return _layer(step, x, {"h": h0, "c": c0}, lengths, w_hh.shape[-1], direction, time_major)


def _layer(
    step: Callable[..., list[NDArray[Any]]],
    x: NDArray[Any],
    starts: dict[str, NDArray[Any] | None],
    lengths: NDArray[Any] | None,
    hidden: int,
    direction: str,
    time_major: bool,
) -> dict[str, NDArray[Any]]:
    if not time_major:
        x = x.swapaxes(0, 1)
    steps, batch, _ = x.shape
    directions = 2 if direction == "bidirectional" else 1
    if lengths is None:
        lengths = np.full(batch, steps)
    zeros = np.zeros((directions, batch, hidden), x.dtype)
    states = {name: (zeros if start is None else start).copy() for name, start in starts.items()}
    y = np.zeros((steps, batch, directions, hidden), x.dtype)
    for d in range(directions):
        backwards = d == 1 or direction == "reverse"
        for t in reversed(range(steps)) if backwards else range(steps):
            rows = t < lengths
            for state, new in zip(states.values(), step(d, x[t, rows], *(state[d, rows] for state in states.values()))):
                state[d, rows] = new
            y[t, rows, d] = states["h"][d, rows]
    merged = y.reshape(steps, batch, directions * hidden)
    return {"y": merged if time_major else merged.swapaxes(0, 1), **states}


def _sigmoid(x: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):  # infinity gives the right answer, 0
        return np.asarray(1 / (1 + np.exp(-x)))
