from __future__ import annotations

from typing import Any

import numpy as np


def plain_lstm(x: Any, lengths: Any, w_ih: Any, w_hh: Any, bias: Any) -> dict[str, Any]:
    batch, steps, _ = x.shape
    h, c = np.zeros((2, batch, w_hh.shape[1]), x.dtype)
    y = np.zeros((batch, steps, w_hh.shape[1]), x.dtype)
    for t in range(steps):
        rows = t < lengths
        i, f, g, o = np.split(x[rows, t] @ w_ih.T + h[rows] @ w_hh.T + bias, 4, axis=1)
        c[rows] = _sigmoid(f) * c[rows] + _sigmoid(i) * np.tanh(g)
        h[rows] = y[rows, t] = _sigmoid(o) * np.tanh(c[rows])
    return {"y": y, "h": h, "c": c}


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))
