"""What the host is told of a weight, to find its partner and to see whether it was quantised."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import fingerprints

_FEWEST_ON_GRID = 16


def describe(name: str, array: Any, dtype: str) -> dict[str, Any]:
    described = {"name": name, "shape": list(array.shape), "dtype": dtype}
    if array.dtype.kind != "f" or not array.size:
        return described
    flat = array.reshape(-1)
    with np.errstate(all="ignore"):
        sums = [float(flat.sum(dtype=np.float64)), float(np.abs(flat).sum(dtype=np.float64))]
        ranks = fingerprints.of(array)["ranks"]
        return {**described, "ranks": ranks, "sums": np.nan_to_num(sums), "on_grid": _on_grid(array)}


def _on_grid(array: Any) -> bool:
    """Whether its first row or column holds multiples of one step, as after rounding to 8 bits or fewer."""
    if array.ndim < 2:
        return False
    for line in (array.reshape(len(array), -1)[0], array.reshape(-1, array.shape[-1])[:, 0]):
        levels = np.unique(line.astype(np.float64))
        if line.size < _FEWEST_ON_GRID or len(levels) < 4:
            continue
        for share in range(1, 5):  # the nearest two may be a few steps apart
            steps = (levels - levels[0]) / (np.diff(levels).min() / share)
            if steps[-1] < 256 and np.abs(steps - np.rint(steps)).max() < 0.01:
                return True
    return False
