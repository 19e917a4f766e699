"""Checks for a spec's `domain`. Each yields what is wrong, in the user's terms."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np

MOST_ELEMENTS = 2**26  # in one array. A reference holds about ten float64 copies of its largest.
_patterns: ContextVar[dict[str, list[str]] | None] = ContextVar("patterns", default=None)


def axis_names(domain: Callable[..., Iterable[str]] | None, arguments: Mapping[str, Any]) -> dict[str, list[str]]:
    """What a domain calls the axes of each array. "" stands for any number of axes."""
    noted: dict[str, list[str]] = {}
    token = _patterns.set(noted)
    try:
        next(iter(domain(**arguments) if domain else ()), None)
    finally:
        _patterns.reset(token)
    return {name: ["" if axis == "..." else axis for axis in axes] for name, axes in noted.items()}


def shapes(arguments: Mapping[str, Any], known: Mapping[str, int] | None = None, **patterns: str) -> Iterator[str]:
    """A pattern names the axes, as in "B T I", "3H H" or "... H". A letter has one size throughout."""
    if (noted := _patterns.get()) is not None:
        noted |= {name: pattern.split() for name, pattern in patterns.items()}
    sizes = {letter: (size, "") for letter, size in (known or {}).items()}
    for name, pattern in patterns.items():
        if (array := arguments.get(name)) is None:
            continue
        axes, stated = pattern.split(), f"{name} has shape {list(array.shape)}, expected [{', '.join(pattern.split())}]"
        if "..." in axes:
            axes[axes.index("...") : axes.index("...") + 1] = [""] * (array.ndim - len(axes) + 1)
        if len(axes) != array.ndim:
            yield stated
        elif not array.size:
            yield f"{name} has shape {list(array.shape)}, and empty input has no standard answer"
        for axis, actual in zip(axes, array.shape, strict=False):
            if match := re.fullmatch(r"(\d*)(\w+)", axis):
                factor, letter = int(match[1] or 1), match[2]
                size, source = sizes.setdefault(letter, (actual // factor, f" from {name}"))
                if actual != size * factor:
                    yield f"{stated} with {letter} = {size}{source}"


def within(name: str, values: Any, low: float, high: float = math.inf, why: str = "") -> Iterator[str]:
    array = np.asarray([] if values is None else values)
    if (outside := np.argwhere(~((array >= low) & (array <= high)))).shape[0]:
        place = f"{name}{outside[0].tolist() or ''} is {array[tuple(outside[0])]}"
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        yield f"{place}, and must be {allowed}{f' ({why})' if why else ''}"


def integers(name: str, values: Any, count: int, low: int, meaning: str = "height first") -> Iterator[str]:
    if isinstance(values, str) or np.shape(values) != (count,):
        yield f"{name} is {values!r}, expected {count} integers, {meaning}"
    else:
        yield from within(name, values, low)


def sums_to(name: str, lengths: Any, rows: int, of: str) -> Iterator[str]:
    if lengths.sum() != rows:
        yield f"{name} sums to {lengths.sum()}, and {of} has {rows} entries along its first axis"


class TooLarge(str):
    """The complaint that computing the reference would take too much memory."""


def affordable(what: str, *shape: int) -> Iterator[str]:
    if math.prod(map(int, shape)) > MOST_ELEMENTS:
        sizes = list(map(int, shape))
        yield TooLarge(f"{what} would have shape {sizes}, above the limit of {MOST_ELEMENTS:,} elements")
