"""What the host is told of a weight, to find its partner and to see whether it was quantised."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import fingerprints, levels, weight_mistakes
from .deferred import is_deferred
from .tensors import Reader


def describe(name: str, tensor: Any, reader: Reader, rounded: str | None) -> dict[str, Any]:
    """As it would be if it were `rounded` to a half dtype."""
    array, dtype = reader.read(tensor)
    described = {"name": name, "shape": list(array.shape), "dtype": dtype}
    if array.dtype.kind != "f" or not array.size:
        return described
    with np.errstate(all="ignore"):
        on_grid, is_a_copy = levels.on_grid(array), is_deferred(tensor)
        ordered = array.astype(np.promote_types(array.dtype, np.float32), order="C", copy=not is_a_copy).reshape(-1)
        ordered.sort()
        if rounded:
            weight_mistakes.round_in_place(ordered, rounded)
        below, above = (part.sum(dtype=np.float64) for part in np.split(ordered, [ordered.searchsorted(np.float32(0))]))
        sums = np.nan_to_num([above + below, above - below])
        return {**described, "ranks": fingerprints.ranks(ordered), "sums": sums, "on_grid": on_grid}
