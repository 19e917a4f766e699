"""How far each of ggml's quantised formats may move a weight."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

PLAIN = ("F32", "F16", "BF16")
_CLIPPED = 1.5  # of the largest step in a block; the quantisers give up about one, for a better scale
_LEAST = 2.0**-24  # of a scale, which is stored in float16
_AT_ONCE = 2**13  # groups


class Format(NamedTuple):
    group: int  # of neighbours that share a scale
    block: int = 32  # of neighbours whose groups' scales are quantised together
    span: int = 128  # at most so many times the stored scale is a value
    uneven: float = 1.0  # its widest step over its narrowest


_FORMATS = {
    **dict.fromkeys(["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"], Format(32)),
    **dict.fromkeys(["Q2_K", "Q3_K", "Q6_K"], Format(16, 256, 4096)),
    **dict.fromkeys(["Q4_K", "Q5_K"], Format(32, 256, 4096)),
    "IQ4_NL": Format(32, uneven=24 / 11),
    "IQ4_XS": Format(32, 256, 4096, uneven=24 / 11),
}


def check_known(formats: dict[str, str]) -> None:
    for name, own in formats.items():
        if own not in (*PLAIN, *_FORMATS) and not own[1:].isdigit():  # I32 and the like are no codes
            raise NotImplementedError(f"its {name} is in {own}, and the steps of that format are not known")


class Groupings(Mapping[str, dict[str, Any]]):
    """For each dequantised weight, what `unround` is to return. It is worked out only when it is asked for."""

    def __init__(self, weights: dict[str, Any], formats: dict[str, str], weighted: bool) -> None:
        self._weights, self._weighted = weights, weighted
        self._formats = {name: _FORMATS[own] for name, own in formats.items() if own in _FORMATS and name in weights}

    def __getitem__(self, name: str) -> dict[str, Any]:
        own, weight = self._formats[name], self._weights[name]
        values = weight if isinstance(weight, np.ndarray) else weight.widened(...)
        return {**_groups(values, own), "weighted": self._weighted}

    def __iter__(self) -> Iterator[str]:
        return iter(self._formats)

    def __len__(self) -> int:
        return len(self._formats)


def _groups(values: Any, own: Format) -> dict[str, Any]:
    """A group's step is the least distance between two of its values. It is rarely more than the true one."""
    rows = values.reshape(-1, own.group)
    low, high, step = np.empty((3, len(rows)), np.float32)
    for start in range(0, len(rows), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        levels = np.ascontiguousarray(np.sort(rows[part], axis=1).T)
        gaps = np.diff(levels, axis=0).view(np.uint32)
        gaps -= 1  # so that a gap of 0 is the largest
        low[part], high[part], step[part] = levels[0], levels[-1], (gaps.min(axis=0) + 1).view(np.float32)
    step *= own.uneven
    widest = step.reshape(-1, own.block // own.group).max(axis=1).repeat(own.block // own.group)
    return {"low": low, "high": high, "step": step + 128 * _LEAST, "clipped": _CLIPPED * widest + own.span * _LEAST}
