from __future__ import annotations

from typing import Any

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
    if not time_major:
        x = x.swapaxes(0, 1)
    steps, batch, _ = x.shape
    directions, _, hidden = w_hh.shape
    if lengths is None:
        lengths = np.full(batch, steps)
    h = np.zeros((directions, batch, hidden), x.dtype) if h0 is None else h0.copy()
    y = np.zeros((steps, batch, directions, hidden), x.dtype)
    for d in range(directions):
        backwards = d == 1 or direction == "reverse"
        for t in reversed(range(steps)) if backwards else range(steps):
            rows = t < lengths
            h[d, rows] = y[t, rows, d] = gru_cell(x[t, rows], h[d, rows], w_ih[d], w_hh[d], b_ih[d], b_hh[d])
    merged = y.reshape(steps, batch, directions * hidden)
    return {"y": merged if time_major else merged.swapaxes(0, 1), "h": h}


def _sigmoid(x: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):  # infinity gives the right answer, 0
        return np.asarray(1 / (1 + np.exp(-x)))
