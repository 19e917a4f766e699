"""What the host is told of a weight, to find its partner and to see whether it was quantised."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import fingerprints, levels, weight_mistakes


def describe(name: str, array: Any, dtype: str, rounded: str | None) -> dict[str, Any]:
    """As it would be if it were `rounded` to a half dtype."""
    described = {"name": name, "shape": list(array.shape), "dtype": dtype}
    if array.dtype.kind != "f" or not array.size:
        return described
    with np.errstate(all="ignore"):
        flat = (weight_mistakes.rounded(array, rounded) if rounded else array).reshape(-1)
        sums = [float(flat.sum(dtype=np.float64)), float(np.abs(flat).sum(dtype=np.float64))]
        ranks = fingerprints.of(flat)["ranks"]
        return {**described, "ranks": ranks, "sums": np.nan_to_num(sums), "on_grid": levels.on_grid(array)}
