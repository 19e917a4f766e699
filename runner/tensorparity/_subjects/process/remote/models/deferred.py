"""A weight that stays as it is stored. Whatever is changed in it is applied each time that the model reads a part."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from typing import Any, Callable

import numpy as np

from . import weight_mistakes
from .contract import DeferredWeight
from .memory import Pages
from .shelf import Shelf, Shelved


def is_deferred(tensor: Any) -> bool:
    return hasattr(type(tensor), "widened")


def adopt(tensors: Iterable[Any]) -> None:
    """From now on, the `values` of each deferred one is a Deferred."""
    if new := [tensor for tensor in tensors if is_deferred(tensor) and not isinstance(tensor.values, Deferred)]:
        pages = Pages()
        for weight in new:
            weight.values = Deferred(weight, pages)


def held(arrays: dict[str, Any]) -> dict[str, Any]:
    """Those that lie in memory."""
    return {name: array for name, array in arrays.items() if not isinstance(array, Deferred)}


class Deferred:
    """It stands among the arrays of the other weights. Indexing reads a part, and np.asarray the whole."""

    dtype = np.dtype(np.float32)

    def __init__(self, weight: DeferredWeight, pages: Pages) -> None:
        self.shape = tuple(weight.shape)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.instead: Shelved | str | None = None  # other values, or a half dtype for its own
        self.move: Callable[[Any], Any] | None = None  # gives a moved copy of each part
        self._widened, self._stored, self._pages = weight.widened, weight.stored, pages

    def __getitem__(self, index: Any) -> Any:
        if callable(self.instead):
            part = self.instead()[index]
        else:
            self._pages.turn_to(self._stored)
            part = self._widened(index)
        if isinstance(self.instead, str):
            weight_mistakes.round_in_place(part, self.instead)
        return self.move(part) if self.move else part

    __call__ = __getitem__

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self[...].astype(dtype or self.dtype, copy=False)

    def __setitem__(self, whole: Any, values: Any) -> None:
        """`values` may be a copy that was made of it."""
        if isinstance(values, Deferred) and values._stored is self._stored:
            self.instead = values.instead
        else:
            self.instead = Shelf().put(np.broadcast_to(np.asarray(values, self.dtype), self.shape))

    def copy(self) -> Deferred:
        return copy.copy(self)

    def squeeze(self) -> Deferred:
        return self  # it has no axis of size 1
