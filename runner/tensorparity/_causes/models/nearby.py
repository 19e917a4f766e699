"""Experiments around the culprit. They run only the module that holds it, and look only at the next few tensors."""

import itertools
import re
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tensorparity._causes.models import changes
from tensorparity._causes.search.budget import Budget
from tensorparity._causes.search.miss import HOPELESS, Miss
from tensorparity._locate import culprit, pairing
from tensorparity._locate.pairing import ancestors
from tensorparity._locate.tracing import Scene
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.process.model import Failed, Node, Offer
from tensorparity_core.suspects import Hypothesis, Suspect

_MOST_WATCHED, _MOST_WITH_WEIGHTS = 16, 2  # after the culprit
_MOST_FITTED = 2
_REACH = 200  # ops before it
_SMALL_ERROR = 0.05  # below it, single elements show a constant's effect better than sorted ones


def watched(scene: Scene) -> list[int]:
    """The culprit and what is made from it next, since the target may show only some of these."""
    found, after, weighted = [scene.place.span[-1]], {scene.place.span[-1]}, 0
    for number in range(found[0] + 1, len(scene.nodes)):
        node = scene.nodes[number]
        if after.intersection(node.inputs):
            after.add(number)
            if pairing.is_telling(node) and not culprit.only_moves(scene.nodes, number):
                found.append(number)
                weighted += bool(node.weights)
                if len(found) > _MOST_WATCHED or weighted >= _MOST_WITH_WEIGHTS:
                    break
    return found


def around(scene: Scene) -> list[int]:
    """The ops beside the culprit's own, for a mistake that shows a little later or earlier than it is made."""
    nodes, last = scene.nodes, watched(scene)[-1]
    passed = {n for n in scene.cleared if pairing.is_telling(nodes[n]) and not culprit.only_moves(nodes, n)}
    before = ancestors(nodes, [last], passed)
    borders = {other for number in before for other in nodes[number].inputs}
    numbers = [n for n in before | borders if n > scene.place.span[0] - _REACH or nodes[n].op == "input"]
    return sorted(numbers, key=lambda n: abs(n - scene.place.span[-1] + 0.5))


def lineup(scene: Scene, offers: Sequence[Offer], numbers: Sequence[int], outside: bool) -> list[Suspect]:
    """The mistakes of these ops, in their order. `outside` adds those that belong to no op."""
    nodes = [scene.nodes[number] for number in numbers]
    turns = {node.site: turn for turn, node in reversed(list(enumerate(nodes))) if node.site}
    layers = {name for node in nodes for name in (node.layer, re.sub(r".*\.|\[\d+\]", "", node.layer))}
    found = []
    for offer in (offer for offer in offers if offer.kind != "output" and offer.name != changes.FROZEN):
        for spot in offer.places:
            if spot.site in turns or (offer.kind == "setting" and spot.layer in layers) or (outside and not spot.site):
                turn = turns.get(spot.site, len(nodes)), spot.turn
                found.append((turn, changes.suspect(offer, changes.smallest(offer, spot))))
    return [suspect for _, suspect in sorted(found, key=lambda entry: entry[0])]


class LocalExperiments:
    """A hypothesis stands if it makes one watched tensor agree with one that nothing had explained."""

    def __init__(self, source: ModelCall, scene: Scene, numbers: Collection[int], budget: Budget) -> None:
        self._source, self._scene, self._budget = source, scene, budget
        self._others = pairing.Lookup([scene.others[number] for number in scene.unexplained])
        before = {n: self._others.nearest(scene.nodes[n]) for n in watched(scene)}
        self._before = {n: gap for n, gap in before.items() if gap and self._ratio(n, gap, gap) > scene.limit}
        self._misses: dict[frozenset[object], Miss] = {}
        if not self._before:
            return
        own = [n for n in numbers if scene.nodes[n].op != "input"]
        between = scene.nodes[min(*own, *self._before, len(scene.nodes)) : max(self._before) + 1]
        self._within = [_holding([node for node in between if node.op != "input"]), uuid.uuid4().hex]
        self._partners = self._to_fit_on()

    def _to_fit_on(self) -> dict[int, Node]:
        """The watched tensors on which a constant is fitted, each with the target's that it should become."""
        place, first = self._scene.place, next(iter(self._before))
        node, named = self._scene.nodes[first], None if place.partner is None else self._scene.others[place.partner]
        near = [n for n, gap in self._before.items() if gap.by_sample < pairing.NEAR]
        # The nearest tensor of a badly wrong one may be a later layer's, so the same op in the same place goes first.
        is_same_op = named and first == place.span[-1] and named.op == node.op
        if named and named.ranks is not None and named.size == node.size and (is_same_op or not near):
            return {first: named}
        # The first may be near a tensor that the target computes only later.
        return {n: self._before[n].partner for n in near[:_MOST_FITTED] or [first]}

    def miss(self, hypothesis: Hypothesis) -> Miss:
        if not self._before:
            return HOPELESS
        if (key := changes.identity(hypothesis)) not in self._misses:
            self._budget.check()
            self._misses[key] = self._measure(hypothesis)
        return self._misses[key]

    def _measure(self, hypothesis: Hypothesis) -> Miss:
        nodes, source = self._scene.nodes, self._source
        from_start = any(not suspect.edit.spots[0].site for suspect in hypothesis)
        sites = [nodes[number].site for number in self._before]
        try:
            side = source.side.supposing(hypothesis)
            seen = dict(self._numbered(side.rehearse(source.inputs, sites, None if from_start else self._within)))
        except Failed:
            return HOPELESS
        gaps = {number: self._others.nearest(node) for number, node in seen.items()}
        ratios = [self._ratio(n, gap, self._before[n]) for n, gap in gaps.items() if gap]
        ratio, parts = min(ratios, default=np.inf), []
        for number, partner in self._partners.items():
            node, by_sample = seen.get(number), self._before[number].by_sample < _SMALL_ERROR
            if node is None or node.ranks is None or node.size != partner.size:
                return replace(HOPELESS, ratio=ratio)
            parts.append(pairing.errors(node, partner, by_sample) / self._scene.noise[number, int(not by_sample)])
        errors = np.concatenate(parts)
        return Miss(ratio, float(np.log1p(np.abs(errors)).mean()), errors)

    def _numbered(self, seen: Sequence[Node]) -> Iterator[tuple[int, Node]]:
        """An op with several outputs has a node for each."""
        by_site = defaultdict(list)
        for node in seen:
            by_site[node.site].append(node)
        for number in self._before:
            site = self._scene.nodes[number].site
            earlier = itertools.takewhile(lambda n, site=site: self._scene.nodes[n].site == site, range(number, -1, -1))  # type: ignore[misc]
            yield from ((number, node) for node in by_site[site][len(list(earlier)) - 1 :][:1])

    def _ratio(self, number: int, gap: pairing.Distances, before: pairing.Distances) -> float:
        """Sorted values do, where they were wrong before: the target's layout may be one that no sample follows."""
        by_sample, by_rank = self._scene.noise[number]
        if before.by_rank > 100 * by_rank and self._scene.limit * by_rank < pairing.SHARP:
            return float(gap.by_rank / by_rank)
        return float(max(gap.by_sample / by_sample, gap.by_rank / by_rank))


def _holding(nodes: Sequence[Node]) -> str:
    """The innermost module that runs them all."""
    levels = zip(*(node.layer.split(".") for node in nodes), strict=False)
    return ".".join(names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, levels))
