"""Pairs the tensors of two traces by their values, whatever their names and layouts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tensorparity._oracles.models.fingerprint import Fingerprint
from tensorparity._subjects.process.model import Node
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import unit_roundoff

NEAR = 0.35  # unrelated tensors are about 1 apart
_CANDIDATES = 8
_AT_ONCE = 128  # nodes of the source, so that memory does not grow with the square of the ops
SHARP = 1e-3  # sorted values that are less alike than this may only share a distribution
_FEWEST_VALUES = 4


@dataclass(frozen=True)
class Match:
    """A source tensor's nearest partner. Errors are shares of the values."""

    partners: list[int]  # the target's nodes that hold those values
    error: float  # element by element, in the layout that suits best
    noise: float
    agrees: bool
    reordered: bool = False  # it agrees only once both are sorted


class _Group:
    """The target's nodes that hold the same values."""

    def __init__(self, numbers: list[int], nodes: Sequence[Node]) -> None:
        self.numbers = numbers
        self._nodes = [nodes[number] for number in numbers]
        self.ranks = np.asarray(self._nodes[0].ranks, np.float64)

    @cached_property
    def layouts(self) -> tuple[Array, Array]:
        """Their samples as they lie, and in every order of their axes."""
        samples = [node.samples for node in self._nodes if node.samples is not None]
        distinct = [{row.tobytes(): row for rows in samples for row in rows[:most]} for most in (1, None)]
        return np.array([*distinct[0].values()], np.float64), np.array([*distinct[1].values()], np.float64)


def ancestors(nodes: Sequence[Node], starts: Iterable[int], stop: Collection[int] = ()) -> set[int]:
    """The starts and all that they were computed from, short of `stop`."""
    found, waiting = set[int](), list(starts)
    while waiting:
        if (number := waiting.pop()) not in found and number not in stop:
            found.add(number)
            waiting += nodes[number].inputs
    return found


def is_telling(node: Node) -> bool:
    """Masks and constants look the same in many places, so their agreeing shows nothing."""
    if node.ranks is None or node.op == "input":
        return False
    return bool(np.count_nonzero(np.diff(node.ranks)) + 1 >= min(_FEWEST_VALUES, node.size) and node.ranks.any())


def pair(source: Sequence[Node], target: Sequence[Node], noise: Array, dtype: str, limit: float) -> dict[int, Match]:
    """By the source's node. `noise` is as `moves` gives it, and a node agrees within `limit` times that."""
    noise = np.maximum(noise, unit_roundoff(dtype))
    namesakes = Namesakes(source, target)
    matches = {}
    for number, own, groups in _candidates(source, target, namesakes):
        by_sample, by_rank = noise[number]
        found = []
        for group in groups:
            as_laid, in_any_order = group.layouts
            error = min(
                own.distance(own.samples[0], in_any_order).min(), own.distance(own.samples[:, None], as_laid).min()
            )
            sorted_error = float(own.distance(own.ranks, group.ranks))
            alike = sorted_error <= limit * by_rank
            in_order = alike and error <= limit * by_sample and error < NEAR
            reordered = alike and not in_order and limit * by_rank < SHARP and error > NEAR / 10
            error = sorted_error if reordered else max(float(error), sorted_error)
            found.append(Match(group.numbers, error, float(by_sample), bool(in_order or reordered), bool(reordered)))
            if in_order and error <= by_sample:
                break
        matches[number] = min(found, key=lambda match: (not match.agrees, match.reordered, match.error))
    return matches


class Distances(NamedTuple):
    partner: Node
    by_sample: float
    by_rank: float


class Lookup:
    """Finds the nearest among some of the target's nodes, for one node at a time."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = defaultdict(list)
        for node in nodes:
            if node.ranks is not None:
                self._nodes[node.size].append(node)
        self._ranks = {size: np.array([node.ranks for node in alike]) for size, alike in self._nodes.items()}

    def nearest(self, node: Node) -> Distances | None:
        if not is_telling(node) or node.size not in self._ranks:
            return None
        own = Fingerprint(node)
        by_rank = own.distance(own.ranks, self._ranks[node.size])
        gaps = []
        for index in np.argsort(by_rank)[:_CANDIDATES]:
            other = self._nodes[node.size][index]
            assert other.samples is not None
            layouts = own.distance(own.samples[0], other.samples), own.distance(own.samples, other.samples[0])
            gaps.append(Distances(other, float(np.concatenate(layouts).min()), float(by_rank[index])))
        alike = [gap for gap in gaps if gap.by_sample < NEAR or gap.by_rank < SHARP] or gaps[:1]
        return min(alike, key=lambda gap: (gap.by_rank > 4 * alike[0].by_rank + 1e-6, gap.by_sample))


def errors(node: Node, partner: Node, by_sample: bool) -> Array:
    """With their signs, and on the partner's scale, so that they change in step with the node."""
    own, other = Fingerprint(node), Fingerprint(partner)
    if not by_sample:
        return (own.ranks - other.ranks) / other.scale(other.ranks)
    layouts = [(own.samples[0] - other.samples) / other.scale(other.samples)]
    layouts.append((own.samples - other.samples[0]) / other.scale(other.samples[0]))
    return np.asarray(min(np.concatenate(layouts), key=lambda row: row @ row))


class Namesakes:
    """Where the target has the source's module names, perhaps under a prefix, its nodes in each module."""

    def __init__(self, source: Sequence[Node], target: Sequence[Node]) -> None:
        by_layer = defaultdict(list)
        for number, node in enumerate(target):
            by_layer[node.layer].append(number)
        layers = {node.layer for node in source if node.weights and node.layer}
        prefixes = sorted({"", *(f"{layer.partition('.')[0]}." for layer in by_layer)})
        prefix = max(prefixes, key=lambda prefix: sum(prefix + layer in by_layer for layer in layers))
        shared = sum(prefix + layer in by_layer for layer in layers) > 0.8 * len(layers)
        self._nodes = {layer.removeprefix(prefix): numbers for layer, numbers in by_layer.items() if shared and layer}
        self._target = target

    def of(self, node: Node) -> list[int]:
        return [number for number in self._nodes.get(node.layer, ()) if self._target[number].size == node.size]


def _candidates(
    source: Sequence[Node], target: Sequence[Node], namesakes: Namesakes
) -> Iterator[tuple[int, Fingerprint, list[_Group]]]:
    """For each node, the groups of its size whose sorted values are nearest, the nearest first."""
    members = defaultdict(list)
    for number, node in enumerate(target):
        if node.ranks is not None:
            members[node.size, node.ranks.tobytes()].append(number)
    groups = defaultdict(list)
    group_of: dict[int, _Group] = {}
    for (size, _), numbers in members.items():
        groups[size].append(_Group(numbers, target))
        group_of |= dict.fromkeys(numbers, groups[size][-1])

    by_size = defaultdict[int, list[int]](list)
    for number, node in enumerate(source):
        by_size[node.size] += [] if node.ranks is None else [number]

    for size, alike in groups.items():
        for number, own, row in _distances(source, by_size[size], np.stack([group.ranks for group in alike])):
            node = source[number]
            named = list(dict.fromkeys(group_of[other] for other in namesakes.of(node) if other in group_of))
            named.sort(key=lambda group: float(own.distance(own.ranks, group.ranks)))
            few = np.sort(np.argpartition(row, min(_CANDIDATES, len(row)) - 1)[:_CANDIDATES])
            nearest = [alike[index] for index in few[np.argsort(row[few], kind="stable")]]
            # Two layers whose weights were swapped hold each other's values, and a layer that should change nothing
            # has the values of its input. Neither may count as agreeing.
            if named and (node.weights or any(_same_values(source[other], node) for other in node.inputs)):
                alone = (
                    node.weights or [other.layer for other in source[number - 1 : number + 2]].count(node.layer) == 1
                )
                nearest = [] if alone else nearest
            yield number, own, list(dict.fromkeys([*nearest, *named[:_CANDIDATES]]))


def _distances(source: Sequence[Node], numbers: list[int], theirs: Array) -> Iterator[tuple[int, Fingerprint, Array]]:
    """For each of these nodes, its squared distance from each row of ranks, less a constant."""
    squares = np.square(theirs)
    for start in range(0, len(numbers), _AT_ONCE):
        prints = [Fingerprint(source[number]) for number in numbers[start : start + _AT_ONCE]]
        ranks = np.stack([own.ranks for own in prints])
        weights = np.stack([own.scale(own.ranks) ** -2.0 for own in prints])
        yield from zip(numbers[start:], prints, weights @ squares.T - 2 * (weights * ranks) @ theirs.T, strict=False)


def _same_values(a: Node, b: Node) -> bool:
    return a.shape == b.shape and a.ranks is not None and b.ranks is not None and np.array_equal(a.ranks, b.ranks)
