"""Hands a model its inputs in memory that a careless kernel gets wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from .backward import UPSTREAM
from .contract import LoaderModule

TRANSPOSED, SLICED, BROADCAST, POISONED = "transposed", "sliced", "broadcast", "poisoned"
_MARGIN = 3  # elements beside each row of a slice


class Layout(NamedTuple):
    kind: str
    only: str | None = None  # the one input that gets it


def arranged(inputs: dict[str, Any], layout: Layout | None) -> dict[str, Any]:
    """The same values, with other strides."""
    if layout is None or layout.kind == POISONED:
        return inputs
    chosen = [name for name, array in inputs.items() if array.size > 1 and layout.only in (None, name)]
    if layout.kind == BROADCAST:  # as the gradient of a sum is
        even = [name for name in chosen if name.startswith(UPSTREAM) and not np.ptp(inputs[name])]
        return inputs | {name: np.broadcast_to(inputs[name].flat[0], inputs[name].shape) for name in even}
    return inputs | {name: _strided(inputs[name], layout.kind) for name in chosen}


def _strided(array: Any, kind: str) -> Any:
    """What lies between the values is a number that no sum would hide."""
    if kind == TRANSPOSED and array.ndim > 1:
        return np.asfortranarray(array)
    step, length = 1 if array.ndim > 1 else 2, array.shape[-1]
    wider = np.full((*array.shape[:-1], step * length + _MARGIN), 7 * (array.dtype.kind == "f"), array.dtype)
    wider[..., : step * length : step] = array
    return wider[..., : step * length : step]


@contextmanager
def allocating(layout: Layout | None, loaders: Sequence[LoaderModule]) -> Iterator[None]:
    """Where it is poisoned, new memory holds NaN. It might else still hold the source's right answer."""
    with ExitStack() as stack:
        if layout and layout.kind == POISONED:
            for name in ("empty", "empty_like"):
                stack.callback(setattr, np, name, getattr(np, name))
                setattr(np, name, _poisoning(getattr(np, name)))
            for loader in loaders:
                stack.enter_context(loader.poisoning())
        yield


def _poisoning(allocate: Any) -> Any:
    def poisoned(*positional: Any, **named: Any) -> Any:
        array = allocate(*positional, **named)
        if isinstance(array, np.ndarray) and array.dtype.kind == "f":
            array.fill(np.nan)
        return array

    return poisoned
