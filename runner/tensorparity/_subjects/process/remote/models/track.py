"""The tensors of a target's trace, among which the source finds the partner of each of its own, in any layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from . import fingerprints
from .recorder import Recorder
from .shelf import Shelf, Shelved
from .tensors import Reader

_MOST_ELEMENTS = 2**27  # of all tensors together
_NEAR = 0.35  # of the values' spread; unrelated tensors are more than 1 apart
_LEVELS = 1.5  # times, by which the usual sizes of two partners may differ
_LIKELIEST, _SURE = 12, 0.05  # of those whose usual sizes are nearest, one that is so near ends the search
_RIVALS = 3  # that are compared whole, where their samples cannot tell them apart
_FEWEST = 16  # elements, below which tensors are near each other by chance
HIDDEN = -5e3  # below it, a score only says "hidden"
_OVERFLOWING = 6e4  # in float16; whether that does harm is another check's question
_MOST_SHARE = 1e3
_ROW = 32  # elements at least, so that one unlucky rounding does not decide


class Keeper(Recorder):
    """Keeps each tensor of floats or of codes whole, unless an earlier one is the very same."""

    def __init__(self, reader: Reader, weights: dict[str, Any], inputs: dict[str, Any]) -> None:
        super().__init__(reader, weights, inputs, keep=())
        self.repeats: dict[str, int] = {}  # by node, the earlier one that was kept for it
        self._seen: dict[tuple[Any, ...], int] = {}
        self._elements = 0

    def _add(self, tensor: Any, array: Any, dtype: str, **node: Any) -> None:
        super()._add(tensor, array, dtype, **node)
        if not (array.dtype.kind == "f" or dtype.endswith("int8")) or array.size < 2:
            return
        values = np.array(array, np.float32, order="C")
        key = checksum(values), values.squeeze().shape, fingerprints.samples(values)[0].tobytes()
        if key in self._seen:
            self.repeats[str(len(self.nodes) - 1)] = self._seen[key]
        else:
            self._seen[key] = len(self.nodes) - 1
            narrow = array.copy(order="C") if dtype == "float16" else values
            self.kept[str(len(self.nodes) - 1)] = upper_halves(values) if dtype == "bfloat16" else narrow
            self._elements += values.size
        if self._elements > _MOST_ELEMENTS:
            raise NotImplementedError(f"its tensors have more than {_MOST_ELEMENTS:,} elements on these inputs")


class Partner(NamedTuple):
    """One of the target's tensors, and the orders of both sides' axes in which their elements correspond."""

    number: int
    own_order: tuple[int, ...]
    order: tuple[int, ...]


class Track:
    def __init__(self) -> None:
        self.checksums: dict[int, int] = {}
        self._shelf = Shelf()
        self._tensors: dict[int, Shelved] = {}
        self._samples: dict[int, Any] = {}
        self._levels: dict[int, dict[int, float]] = defaultdict(dict)  # by size and number

    def add(self, number: int, kept: Any) -> None:
        array = widened(kept)
        self.checksums[number], self._tensors[number] = checksum(array), self._shelf.put(kept)
        self._samples[number], self._levels[array.size][number] = fingerprints.samples(array), _level(array)

    def values(self, partner: Partner, shape: tuple[int, ...]) -> Any:
        """The partner's, laid out as the source's tensor of this shape."""
        own = [size for size in shape if size > 1]
        turned = self._tensors[partner.number]().squeeze().transpose(partner.order)
        shaped = widened(turned).reshape([own[axis] for axis in partner.own_order])
        return shaped.transpose(np.argsort(partner.own_order)).reshape(shape)

    def nearest(self, array: Any, taken: Container[int], only: int | None = None) -> Partner | None:
        """`taken` holds the checksums of those that have a partner already."""
        if not (levels := self._levels.get(array.size)):
            return None
        level = _level(array)
        numbers = [n for n, other in levels.items() if level <= _LEVELS * other and other <= _LEVELS * level]
        numbers = [n for n in numbers if self.checksums[n] not in taken] if only is None else [*{only} & {*levels}]
        numbers.sort(key=lambda number: abs(levels[number] - level))
        found = self._laid_out(array, numbers[:_LIKELIEST])
        if not (found and found[0][0] < _SURE):
            found = sorted([*found, *self._laid_out(array, numbers[_LIKELIEST:])])
        limit = _NEAR if array.size >= _FEWEST else _NEAR / 10
        rivals = [partner for apart, partner in found[:_RIVALS] if apart < min(limit, 3 * found[0][0] + 1e-9)]
        if len(rivals) > 1:
            rivals.sort(key=lambda partner: np.square(errors(array, self.values(partner, array.shape))).sum())
        return rivals[0] if rivals else None

    def _laid_out(self, array: Any, numbers: list[int]) -> list[tuple[float, Partner]]:
        """The nearest few of these, each after its distance and in the layout in which it is nearest."""
        if not numbers:
            return []
        own, theirs = fingerprints.samples(array), [self._samples[number] for number in numbers]
        starts = np.cumsum([0, *map(len, theirs)])
        turned = _apart(own[:1], np.concatenate(theirs))
        own_turned = _apart(own, np.stack([samples[:1] for samples in theirs]))
        least = np.minimum(np.minimum.reduceat(turned, starts[:-1]), own_turned.min(axis=1))
        own_orders, found = fingerprints.axis_orders(array.squeeze().ndim), []
        for index in np.argsort(least, kind="stable")[:_RIVALS]:
            number, by_order = numbers[index], turned[starts[index] : starts[index + 1]]
            orders = fingerprints.axis_orders(self._tensors[number]().squeeze().ndim)
            own_order, order = (
                (0, by_order.argmin()) if by_order.min() == least[index] else (own_turned[index].argmin(), 0)
            )
            found.append((float(least[index]), Partner(number, own_orders[own_order], orders[order])))
        return sorted(found)


def upper_halves(array: Any) -> Any:
    """Of float32 values. They hold all of a bfloat16 value."""
    return (array.view(np.uint32) >> 16).astype(np.uint16)


def widened(array: Any) -> Any:
    """As float32, from the 16 bits in which it was kept."""
    if array.dtype == np.uint16:
        return np.left_shift(array, 16, dtype=np.uint32).view(np.float32)
    return array.astype(np.float32, copy=False)


def checksum(array: Any) -> int:
    """It is the same in any layout."""
    return int(np.asarray(array, np.float32).view(np.uint32).sum(dtype=np.uint64))


def errors(own: Any, theirs: Any) -> Any:
    """By row, as shares of their element's size plus its row's usual one. So an outlier hides nothing beside it."""
    own, theirs = (_rows(np.asarray(array, np.float32)) for array in (own, theirs))
    with np.errstate(all="ignore"):
        sizes, difference = np.abs(theirs), own - theirs
        if theirs.min() > HIDDEN and np.isfinite(sizes.max() + difference.sum()):
            return _shares(difference, sizes, sizes.mean(axis=1, keepdims=True))
        shown = np.isfinite(theirs) & (theirs > HIDDEN)
        sizes[~shown] = 0
        usual = sizes.sum(axis=1, keepdims=True) / np.maximum(shown.sum(axis=1, keepdims=True), 1)
        shares = np.nan_to_num(_shares(difference, sizes, usual), nan=_MOST_SHARE)
        beyond = (np.maximum(own, theirs) < HIDDEN) | (np.isposinf(theirs) & (own > _OVERFLOWING))
        return np.where((own == theirs) | beyond | (np.isnan(own) & np.isnan(theirs)), 0, shares)


def _shares(difference: Any, sizes: Any, usual: Any) -> Any:
    """It works in place."""
    sizes += usual + 0.05 * usual.mean() + 1e-30
    return np.divide(difference, sizes, out=difference).clip(-_MOST_SHARE, _MOST_SHARE, out=difference)


def rms(values: Any, axis: Any = None) -> Any:
    return np.sqrt(np.square(values).mean(axis=axis), dtype=np.float64)


def _level(array: Any) -> float:
    """The usual size of its values, in any layout."""
    sizes = np.abs(array if array.min() > HIDDEN else array[array > HIDDEN]).clip(max=_OVERFLOWING)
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
    return np.sqrt(np.square(np.minimum(np.abs(own - theirs) / scale, _MOST_SHARE)).mean(axis=-1)) / max(spread, 1e-30)
