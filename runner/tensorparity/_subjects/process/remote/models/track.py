"""The tensors of a target's trace, among which the source finds the partner of each of its own, in any layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from . import fingerprints
from .recorder import Recorder
from .tensors import Reader

_MOST_ELEMENTS = 2**27  # of all tensors together
_NEAR = 0.35  # of the values' spread; unrelated tensors are more than 1 apart
_LEVELS = 1.5  # times, by which the usual sizes of two partners may differ
_RIVALS = 3  # that are compared whole, where their samples cannot tell them apart
_FEWEST = 16  # elements, below which tensors are near each other by chance
HIDDEN = -5e3  # below it, a score only says "hidden"
_OVERFLOWING = 6e4  # in float16; whether that does harm is another check's question
_ROW = 32  # elements at least, so that one unlucky rounding does not decide


class Keeper(Recorder):
    """Keeps each floating tensor whole, unless an earlier one is the very same."""

    def __init__(self, reader: Reader, weights: dict[str, Any], inputs: dict[str, Any]) -> None:
        super().__init__(reader, weights, inputs, keep=())
        self._seen: set[tuple[Any, ...]] = set()
        self._elements = 0

    def _add(self, tensor: Any, array: Any, dtype: str, **node: Any) -> None:
        super()._add(tensor, array, dtype, **node)
        if array.dtype.kind != "f" or array.size < 2:
            return
        values = np.array(array, np.float32, order="C")
        key = checksum(values), values.squeeze().shape, fingerprints.samples(values)[0].tobytes()
        if key not in self._seen:
            self._seen.add(key)
            self.kept[str(len(self.nodes) - 1)] = values
            self._elements += values.size
        if self._elements > _MOST_ELEMENTS:
            raise NotImplementedError(f"its tensors have more than {_MOST_ELEMENTS:,} elements on these inputs")


class Partner(NamedTuple):
    """One of the target's tensors, and the orders of both sides' axes in which their elements correspond."""

    number: int
    own_order: tuple[int, ...]
    order: tuple[int, ...]


class Track:
    def __init__(self, tensors: dict[int, Any]) -> None:
        self.checksums = {number: checksum(array) for number, array in tensors.items()}
        self._tensors = tensors
        self._by_size = defaultdict(list)
        for number, array in tensors.items():
            self._by_size[array.size].append((number, _level(array), fingerprints.samples(array)))

    def values(self, partner: Partner, shape: tuple[int, ...]) -> Any:
        """The partner's, laid out as the source's tensor of this shape."""
        own = [size for size in shape if size > 1]
        turned = self._tensors[partner.number].squeeze().transpose(partner.order)
        shaped = turned.reshape([own[axis] for axis in partner.own_order])
        return shaped.transpose(np.argsort(partner.own_order)).reshape(shape)

    def nearest(self, array: Any, taken: Container[int], only: int | None = None) -> Partner | None:
        """`taken` holds the checksums of those that have a partner already."""
        own, found = fingerprints.samples(array), []
        own_orders = fingerprints.axis_orders(array.squeeze().ndim)
        level = _level(array)
        for number, other, theirs in self._by_size.get(array.size, ()):
            is_free = only is None and self.checksums[number] not in taken
            if number == only or (is_free and level <= _LEVELS * other and other <= _LEVELS * level):
                orders = fingerprints.axis_orders(self._tensors[number].squeeze().ndim)
                turned, own_turned = _apart(own[:1], theirs), _apart(own, theirs[:1])
                if turned.min() <= own_turned.min():
                    found.append((turned.min(), Partner(number, own_orders[0], orders[turned.argmin()])))
                else:
                    found.append((own_turned.min(), Partner(number, own_orders[own_turned.argmin()], orders[0])))
        found.sort()
        limit = _NEAR if array.size >= _FEWEST else _NEAR / 10
        rivals = [partner for apart, partner in found[:_RIVALS] if apart < min(limit, 3 * found[0][0] + 1e-9)]
        if len(rivals) > 1:
            rivals.sort(key=lambda partner: np.square(errors(array, self.values(partner, array.shape))).sum())
        return rivals[0] if rivals else None


def checksum(array: Any) -> int:
    """It is the same in any layout."""
    return int(np.asarray(array, np.float32).view(np.uint32).sum(dtype=np.uint64))


def errors(own: Any, theirs: Any, like: Any = None) -> Any:
    """By row, as shares of each element's size plus its row's usual one. So an outlier hides nothing beside it.

    The sizes are those of `like`, or else of `theirs`.
    """
    like = _rows(theirs if like is None else like)
    own, theirs = _rows(own), _rows(theirs)
    with np.errstate(all="ignore"):
        shown = np.isfinite(like) & (like > HIDDEN)
        sizes = np.where(shown, np.abs(like), 0)
        usual = sizes.sum(axis=1, keepdims=True) / np.maximum(shown.sum(axis=1, keepdims=True), 1)
        shares = (own - theirs) / (sizes + usual + 0.05 * usual.mean() + 1e-30)
        beyond = (np.maximum(own, theirs) < HIDDEN) | (np.isposinf(theirs) & (own > _OVERFLOWING))
        agreeing = (own == theirs) | beyond | (np.isnan(own) & np.isnan(theirs))
    return np.where(agreeing, 0, np.clip(np.nan_to_num(shares, nan=1e3), -1e3, 1e3))


def rms(values: Any, axis: int | None = None) -> Any:
    return np.sqrt(np.square(values, dtype=np.float64).mean(axis=axis))


def _level(array: Any) -> float:
    """The usual size of its values, in any layout."""
    sizes = np.abs(array[array > HIDDEN]).clip(max=_OVERFLOWING)
    return float(sizes.mean()) if sizes.size else 0.0


def _rows(array: Any) -> Any:
    lengths = np.cumprod(array.shape[::-1] or (1,))
    return array.reshape(-1, next((length for length in lengths if length >= _ROW), lengths[-1]))


def _apart(own: Any, theirs: Any) -> Any:
    """For each row of samples, the distance as a share of the spread. Nearly constant tensors all look alike else."""
    own, theirs = np.maximum(own, HIDDEN).astype(np.float64), np.maximum(theirs, HIDDEN)
    theirs = np.where((theirs >= fingerprints.LARGEST) & (own > _OVERFLOWING), own, theirs)
    shown = np.abs(own[0][own[0] > HIDDEN])
    scale = np.abs(own) + (shown.mean() if shown.size else 0.0) + 1e-30
    spread = ((own[0] - own[0].mean()) / scale[0]).clip(-1, 1).std()
    return np.sqrt(np.square(np.minimum(np.abs(own - theirs) / scale, 1e3)).mean(axis=1)) / max(spread, 1e-30)
