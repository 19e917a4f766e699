"""Finds the first op whose inputs agree and whose output does not, from two traces and their pairs.

A tensor is cleared when it agrees, or when one that was computed from it does: it was then merely fused away. Of the
rest, the anchor is the first that the target should have had. The culprit is the anchor, or lies in the ops before it
that the target does not show.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tensorparity._locate.coincidences import without_coincidences
from tensorparity._locate.pairing import NEAR, Match, Namesakes, ancestors, is_telling
from tensorparity._locate.weights import Weights
from tensorparity._subjects.process.model import Node

_SLICING = re.compile(r"split|slice|chunk|unbind|getitem|select|narrow|unpack", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    span: list[int]  # the source's nodes that may be to blame; the last is the first that is seen to be wrong
    partner: int | None  # the last one's counterpart in the target
    reordered: bool = False  # it has the right values in another order
    blamed: int | None = None  # the one of the span that an experiment has singled out, or the op before the span
    users: Sequence[int] = ()  # the target's nodes that share the last one's weights, where the partner is one of them
    stretch: Sequence[int] = ()  # the target's nodes that compute, from the last right tensors to the partner


def live(nodes: Sequence[Node], ends: Collection[int]) -> set[int]:
    """What feeds these outputs. Where the trace loses the thread, that is everything."""
    return ancestors(nodes, ends) if any(nodes[end].fed for end in ends) else set(range(len(nodes)))


def only_moves(nodes: Sequence[Node], number: int) -> bool:
    """Whether it only lays its input's values out anew."""
    node = nodes[number]
    inputs = [nodes[other] for other in node.inputs]
    return any(other.size == node.size and np.array_equal(other.ranks, node.ranks) for other in inputs)  # type: ignore[arg-type]


class CulpritFinder:
    def __init__(
        self,
        source: Sequence[Node],
        target: Sequence[Node],
        matches: Mapping[int, Match],
        weights: Weights,
        wrong: Collection[int],
    ) -> None:
        """`wrong` are the source's nodes of the outputs that failed."""
        self._source, self._target, self._matches, self._weights = source, target, matches, weights
        self._live = live(source, wrong)
        self._agreeing = {n for n, m in matches.items() if m.agrees and is_telling(source[n]) and n not in wrong}
        self._agreeing = without_coincidences(self._agreeing, source, target, matches)
        self.cleared = ancestors(source, self._agreeing)
        self._explained = {other for number in self._agreeing for other in matches[number].partners}
        # A table of positions may be made from an activation's shape, which says nothing of that one's values.
        fed = {other for number in self._agreeing if source[number].fed for other in matches[number].partners}
        self.cleared_in_target = self._explained | ancestors(target, fed)
        self._suspects = [n for n in sorted(self._live - self.cleared) if is_telling(source[n]) or n in wrong]
        self._main = self._on_main_line()
        self._witnesses = self._mutually_nearest()
        self._shown = self._kinds_shown()
        self._namesakes = Namesakes(source, target)
        self._users = defaultdict(list)
        for number, node in enumerate(target):
            for name in node.weights:
                self._users[name].append(number)
        # Whether the target's trace is of single ops, rather than of a few tensors that someone chose.
        distinct = [_distinct(nodes) for nodes in ([source[number] for number in self._live], target)]
        self._fine = distinct[1] > 0.4 * distinct[0] and any(node.inputs for node in target)
        self._blind = distinct[1] <= len(wrong) < distinct[0]

    def place(self) -> Place | None:
        anchor = self._anchor()
        if anchor is None or (self._blind and not self._agreeing):
            return None
        before = ancestors(self._source, [anchor], self.cleared)
        span = [
            n
            for n in self._suspects
            if n in before and n != anchor and n in self._main and not only_moves(self._source, n)
        ]
        span.append(anchor)
        if (producer := self._producer(anchor)) in span:
            span = span[: span.index(producer) + 1]
        odd = next((number for number in span if self._has_odd_weight(number)), None)
        span = span if odd is None else [odd]
        if idle := self._idle_before(span[0]):
            return idle
        if len(span) == 1:
            if (broken := self._order_broken_before(span[0])) is not None:
                return Place([broken], self._matches[broken].partners[0], reordered=True)
            span = [self._producer(span[0])]
        partner, users = self._partner(span[-1]), self._by_weight(span[-1])
        stretch = self._stretch(partner)
        blamed = self._with_one_more_op(span[0], stretch)
        return Place(span, partner, blamed=blamed, users=users if partner in users else [], stretch=stretch)

    def _anchor(self) -> int | None:
        """A table of positions comes early in a trace, but is not to blame for an activation that does not use it."""
        showing = filter(self._should_show, self._suspects)
        if (first := next(showing, None)) is None or first in self._main or first in self._witnesses:
            return next(reversed(self._suspects), None) if first is None else first
        activation = next((number for number in showing if number in self._main), None)
        return first if activation is None or first in ancestors(self._source, [activation]) else activation

    def _with_one_more_op(self, number: int, stretch: Sequence[int]) -> int | None:
        """The op before this one, if the target goes wrong before it has left that op's layer."""
        earlier = [other for other in self._source[number].inputs if other in self._agreeing]
        leaves = [n for n in earlier if self._source[n].weights and self._source[n].layer != self._source[number].layer]
        return next((n for n in leaves if set(stretch[:1]).intersection(self._namesakes.of(self._source[n]))), None)

    def _stretch(self, partner: int | None) -> list[int]:
        nodes = self._target
        before = sorted(ancestors(nodes, [] if partner is None else [partner], self.cleared_in_target))
        computing = [n for n in before if nodes[n].fed and is_telling(nodes[n]) and not only_moves(nodes, n)]
        return [n for n in computing if n == partner or not _is_cast(nodes, n)]

    def _on_main_line(self) -> set[int]:
        """The activations, as against masks and tables of positions, which a port may build in any way."""
        weighted: set[int] = set()
        for number, node in enumerate(self._source):
            is_signal = node.op == "input" and node.ranks is not None and np.unique(node.ranks).size > 2
            if node.weights or is_signal or weighted.intersection(node.inputs):
                weighted.add(number)
        return {number for number in weighted if self._source[number].fed} or set(self._suspects)

    def _mutually_nearest(self) -> dict[int, int]:
        """The suspects that are near a tensor of the target which nothing else explains, with that tensor."""
        claims = defaultdict(list)
        for number in self._suspects:
            match = self._matches.get(number)
            if match and match.error < NEAR and match.partners[0] not in self.cleared_in_target:
                claims[match.partners[0]].append(number)
        return {min(numbers, key=lambda n: self._matches[n].error): other for other, numbers in claims.items()}

    def _kinds_shown(self) -> dict[tuple[str, str], bool]:
        """For each kind of op that was right somewhere, whether the target showed it there."""
        counts: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
        for number in self.cleared:
            if is_telling(node := self._source[number]):
                for kind in _kinds(node):
                    counts[kind][number in self._agreeing] += 1
        return {kind: seen[True] > seen[False] for kind, seen in counts.items()}

    def _should_show(self, number: int) -> bool:
        node = self._source[number]
        if number in self._witnesses or self._has_odd_weight(number):
            return True
        exact, general = (self._shown.get(kind) for kind in _kinds(node))
        if exact is not None and (number in self._main or node.weights):
            return exact
        if number not in self._main:
            return bool(self._fine and (self._by_weight(number) or self._by_name(number)) and node.weights)
        folded = self._is_folded_into_next(number) or self._is_folded_into_its_layer(number)
        return self._fine and not (general is False and node.weights) and not folded

    def _is_folded_into_next(self, number: int) -> bool:
        """As a convolution is into the normalisation after it: the target gets there in one step."""
        readers = [other for other in self._suspects if number in self._source[other].inputs]
        if len(readers) != 1 or readers[0] not in self._witnesses or not self._source[readers[0]].weights:
            return False
        return not self._by_weight(readers[0]) and self._is_reached_in_one_step(readers[0])

    def _is_folded_into_its_layer(self, number: int) -> bool:
        """As the square is in a normalisation that the source spells out, and the target does at once."""
        layer = self._source[number].layer
        rest = itertools.takewhile(lambda n: self._source[n].layer == layer, range(number + 1, len(self._source)))
        witness = next((other for other in rest if other in self._witnesses), None)
        return bool(layer) and witness is not None and self._is_reached_in_one_step(witness)

    def _is_reached_in_one_step(self, witness: int) -> bool:
        return all(map(self._is_settled_in_target, self._target[self._witnesses[witness]].inputs))

    def _is_settled_in_target(self, number: int) -> bool:
        return number in self.cleared_in_target or not is_telling(self._target[number])

    def _has_odd_weight(self, number: int) -> bool:
        """It has a weight without a partner, although such ops' weights mostly have one."""
        node, partners = self._source[number], self._weights.partners
        if all(partners.get(name, True) for name in node.weights):
            return False
        alike = [other for other in self._source if other.op == node.op and other.weights]
        whole = sum(all(partners.get(name, True) for name in other.weights) for other in alike)
        overall = sum(map(bool, partners.values())) / len(partners)
        return whole >= len(alike) / 2 or (len(alike) == 1 and overall > 0.9)

    def _idle_before(self, number: int) -> Place | None:
        """An op that changes nothing in the source always agrees, as dropout does. The target's may still do harm."""
        for other in self._following(number)[:1]:
            for idle in self._source[number].inputs:
                if only_moves(self._source, idle) and self._source[idle].op == self._target[other].op.lower():
                    return Place([idle], other)
        return None

    def _is_reordered(self, number: int) -> bool:
        return number in self._agreeing and self._matches[number].reordered

    def _order_broken_before(self, number: int) -> int | None:
        """A wrong order shows only at the next op that mixes values. One that has survived weights is harmless."""
        for start in filter(self._is_reordered, self._source[number].inputs):
            while earlier := [other for other in self._source[start].inputs if self._is_reordered(other)]:
                if self._source[start].weights:
                    break
                start = earlier[0]
            else:
                return start
        return None

    def _producer(self, number: int) -> int:
        """A slice is wrong because of the op that computed the whole, unless that was seen to agree."""
        found = number
        while only_moves(self._source, found) or _SLICING.search(self._source[found].op):
            inputs = [other for other in self._source[found].inputs if is_telling(self._source[other])]
            if len(inputs) != 1 or inputs[0] in self._agreeing:
                return number
            found = inputs[0]
        return found

    def _by_weight(self, number: int) -> list[int]:
        """The target's unexplained nodes that use the same weights."""
        own = [name for name in self._source[number].weights if name not in self._weights.uniform]
        names = [other for name in own for other in self._weights.partners.get(name, ())]
        return sorted({user for name in names for user in self._users[name] if not self._is_settled_in_target(user)})

    def _by_name(self, number: int) -> list[int]:
        return [other for other in self._namesakes.of(self._source[number]) if not self._is_settled_in_target(other)]

    def _partner(self, number: int) -> int | None:
        """A badly wrong tensor's nearest one can come from another layer, so nearness alone never decides."""
        witness = self._witnesses.get(number)
        following = self._following(number)
        if witness is not None and (witness in following or self._matches[number].error < NEAR / 3):
            return witness
        size = self._source[number].size
        sized = [other for other in following if self._target[other].size == size]
        sized = [other for other in sized if self._reads_all_inputs(other, number)] or sized
        if same := [other for other in sized if self._is_same_step(other, number)]:
            return same[0]
        by_weight = self._by_weight(number)
        if following and not set(by_weight).intersection(following):  # they are another layer's, with tied weights
            by_weight = []
        return next(iter(self._by_name(number)[-1:] or by_weight[-1:] or sized[:1] or following[:1]), None)

    def _is_same_step(self, other: int, number: int) -> bool:
        """The same op on right inputs, and with the same weights."""
        own, theirs = self._source[number], self._target[other]
        is_alike = own.op == theirs.op.lower() and (not own.weights or other in self._by_weight(number))
        return is_alike and all(map(self._is_settled_in_target, theirs.inputs))

    def _reads_all_inputs(self, other: int, number: int) -> bool:
        """The first steps of a fused op that the target spells out have read only some of its inputs."""
        before = ancestors(self._target, [other])
        inputs = [n for n in self._source[number].inputs if n in self._agreeing]
        return all(before.intersection(self._matches[n].partners) for n in inputs)

    def _following(self, number: int) -> list[int]:
        """The target's unexplained nodes that come from the partners of this node's last right inputs."""
        before = ancestors(self._source, [number], self._agreeing)
        borders = {other for n in before for other in self._source[n].inputs if other in self._agreeing}
        latest = max(borders, key=lambda border: (border in self._main, border), default=None)
        starts = set() if latest is None else set(self._matches[latest].partners)
        starts = starts or {n for n, node in enumerate(self._target) if node.op == "input"}
        depths = dict.fromkeys(starts, 0)
        for other, node in enumerate(self._target):
            if other not in depths and (reached := [depths[n] for n in node.inputs if n in depths]):
                depths[other] = max(reached) + 1
        return [n for n in sorted(depths) if 0 < depths[n] <= 12 and not self._is_settled_in_target(n)]


def _is_cast(nodes: Sequence[Node], number: int) -> bool:
    node = nodes[number]
    inputs = [nodes[other] for other in node.inputs]
    return not node.weights and len(inputs) == 1 and inputs[0].shape == node.shape and inputs[0].dtype != node.dtype


def _kinds(node: Node) -> tuple[tuple[str, str], tuple[str, str]]:
    """The same op in the same place of any block, and the same op anywhere."""
    return (re.sub(r"\d+", "", node.layer), node.op), ("*", node.op)


def _distinct(nodes: Iterable[Node]) -> int:
    return len({node.ranks.tobytes() for node in nodes if node.ranks is not None and is_telling(node)})


def common_layer(nodes: Sequence[Node]) -> str:
    """The innermost module that holds them all. Where only the model does, that of the last."""
    paths = [node.layer.split(".") for node in nodes if node.layer]
    shared = [parts[0] for parts in zip(*paths, strict=False) if len(set(parts)) == 1]
    while any(path[: len(shared)] != shared for path in paths):
        shared.pop()
    return ".".join(shared) or nodes[-1].layer
