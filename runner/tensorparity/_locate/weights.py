"""Pairs two models' weights by their values. One may be transposed, or fused with its neighbours."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensorparity._subjects.process.model import Weight
from tensorparity_core.dtypes import FLOATS, unit_roundoff

_MOST_FUSED = 4
_FEWEST = 5  # elements; smaller ones are an export's constants


@dataclass(frozen=True)
class Weights:
    partners: dict[str, set[str]]  # the target's, by the source's
    unpaired: list[str]
    unpaired_in_target: list[str]
    uniform: Collection[str] = ()  # all ones or all zeros, like those of any other layer


def identical(source: Sequence[Weight], target: Sequence[Weight]) -> Weights:
    """Pairs only those that hold the very same values, however few."""
    source, target = ([replace(weight, dtype="float32") for weight in side] for side in (source, target))
    return pair(source, target, "float32", fewest=1)


def pair(source: Sequence[Weight], target: Sequence[Weight], dtype: str, fewest: int = _FEWEST) -> Weights:
    """`dtype` is the one that the target may have rounded them to."""
    source, target = ([w for w in side if w.ranks is not None and w.size >= fewest] for side in (source, target))
    partners = _equal(source, target, dtype)

    def left() -> tuple[list[Weight], list[Weight]]:
        taken = set[str]().union(*partners.values())
        return [w for w in source if not partners[w.name]], [w for w in target if w.name not in taken]

    for whole, parts in _fused(*left(), dtype):
        partners[whole.name] |= {part.name for part in parts}
    for whole, parts in _fused(*left()[::-1], dtype):
        for part in parts:
            partners[part.name].add(whole.name)
    ours, theirs = ([weight.name for weight in side] for side in left())
    uniform = {w.name for w in source if w.ranks is not None and w.ranks[0] == w.ranks[-1]}
    return Weights(partners, ours, theirs, uniform)


def _equal(source: Sequence[Weight], target: Sequence[Weight], dtype: str) -> dict[str, set[str]]:
    """Only weights of one size and about one total are compared, and those that are alike only once."""
    kinds: dict[int, dict[bytes, list[Weight]]] = defaultdict(lambda: defaultdict(list))
    for weight in target:
        kinds[weight.size][np.asarray(weight.ranks).tobytes()].append(weight)
    groups = {size: list(alike.values()) for size, alike in kinds.items()}
    totals = {size: np.array([_total(group[0]) for group in alike]) for size, alike in groups.items()}
    share, partners = _share(dtype, *source, *target), dict[str, set[str]]()
    for weight in source:
        near = np.flatnonzero(np.abs(totals.get(weight.size, np.zeros(0)) - _total(weight)) <= share * _total(weight))
        equal = [group for group in (groups[weight.size][n] for n in near) if _same(weight, group[0], dtype)]
        partners[weight.name] = {other.name for group in equal for other in group}
    return partners


def _total(weight: Weight) -> float:
    assert weight.sums is not None
    return float(weight.sums[1])


def _share(dtype: str, *weights: Weight) -> float:
    return 2 * max(unit_roundoff(name) for name in (dtype, *(w.dtype for w in weights)) if name in FLOATS)


def _same(a: Weight, b: Weight, dtype: str) -> bool:
    assert a.ranks is not None
    assert b.ranks is not None
    if not _adds_up(a, [b], dtype):
        return False
    return bool((np.abs(a.ranks - b.ranks) <= _share(dtype, a, b) * (np.abs(a.ranks) + np.abs(a.ranks).mean())).all())


def _adds_up(whole: Weight, parts: Sequence[Weight], dtype: str) -> bool:
    assert whole.sums is not None
    total = np.sum([part.sums for part in parts if part.sums is not None], axis=0)
    return bool(np.abs(whole.sums - total).max() <= _share(dtype, whole, *parts) * whole.sums[1])


def _fused(wholes: list[Weight], parts: list[Weight], dtype: str) -> Iterator[tuple[Weight, list[Weight]]]:
    """Each weight that is a few of the other side's joined. They are near each other there, and of one size."""
    by_size = defaultdict(list)
    for whole in wholes:
        by_size[whole.size].append(whole)
    for axes in {len(part.shape) for part in parts}:
        alike = [part for part in parts if len(part.shape) == axes]
        for start in range(len(alike)):
            for run in (alike[start : start + length] for length in range(2, min(_MOST_FUSED, len(alike) - start) + 1)):
                candidates = by_size.get(sum(part.size for part in run), ())
                yield from ((whole, run) for whole in candidates if _adds_up(whole, run, dtype))
