"""How far apart two traced tensors are, by their fingerprints, and how far a second run moves each."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tensorparity._subjects.process.model import Node
from tensorparity_core.array_files import Array

_MASKING = 1e4  # values beyond it stand for "hidden", and say nothing of a tensor's scale


class Fingerprint:
    """A node's fingerprint, with each value's weight in a distance."""

    def __init__(self, node: Node) -> None:
        assert node.ranks is not None
        assert node.samples is not None
        self.ranks, self.samples = node.ranks.astype(np.float64), node.samples.astype(np.float64)
        sizes = np.abs(self.ranks[self.ranks != 0])
        ordinary = sizes[sizes < _MASKING] if (sizes < _MASKING).any() else sizes
        self._typical = float(np.median(ordinary)) if ordinary.size else 1.0

    def scale(self, values: Array) -> Array:
        """A large value may err in proportion, so that outliers hide no error in the ordinary values beside them."""
        return self._typical + np.abs(values)

    def distance(self, own: Array, other: Array) -> Array:
        rms: Array = np.sqrt(np.square(np.minimum(np.abs(own - other) / self.scale(own), 1e3)).mean(axis=-1))
        return rms


def keys(nodes: Sequence[Node]) -> list[tuple[str, str, int]]:
    """Names that hold from one run of a model to the next, even if some op is skipped."""
    seen: Counter[tuple[str, str]] = Counter()
    found = []
    for node in nodes:
        found.append((node.layer, node.op, seen[node.layer, node.op]))
        seen[node.layer, node.op] += 1
    return found


def moves(nodes: Sequence[Node], again: Sequence[Node]) -> Array:
    """For each node, how far another run of the same model moved its samples and its ranks."""
    others = dict(zip(keys(again), again, strict=True))
    moved = np.zeros((len(nodes), 2))
    for number, (key, node) in enumerate(zip(keys(nodes), nodes, strict=True)):
        other = others.get(key)
        if other and node.ranks is not None and other.ranks is not None and other.samples is not None:
            own = Fingerprint(node)
            moved[number] = own.distance(own.samples[0], other.samples[0]), own.distance(own.ranks, other.ranks)
    return moved
