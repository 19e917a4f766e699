"""Numbers that the source takes from its inputs' sizes, and that a target may hold fixed."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from tensorparity._causes.models import changes
from tensorparity._causes.models.at_outputs import OutputExperiments
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.process.model import Arrays, Failed, Node, Offer, Spot
from tensorparity_core import catalogue
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Constant, Hypothesis, Suspect, number_text

_MOST_PLACES = 24
_MOST_SIZES = 4  # other sets of inputs that are traced


class Sizes:
    def __init__(self, whole: OutputExperiments, all_inputs: Sequence[Arrays]) -> None:
        self._whole, self._source = whole, whole.both.source
        others = {_shapes(inputs): inputs for inputs in all_inputs if self.differ(inputs)}
        self._others = sorted(others.values(), key=lambda inputs: sum(array.size for array in inputs.values()))
        self._traces: dict[int, dict[str, Node]] = {}

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.site: node for node in self._source.trace.nodes if node.numbers} if self._source.trace else {}

    def differ(self, inputs: Arrays) -> bool:
        return _shapes(inputs) != _shapes(self._source.inputs)

    def frozen_at(self, first: Arrays, culprit: int) -> Iterator[Hypothesis]:
        """Ops get the numbers that they had on the first inputs. Those nearest to the culprit's node are first."""
        both = [(name, now) for name, now in self._source.inputs.items() if name in first]
        for offer in (offer for offer in self._source.offers if offer.name == changes.FROZEN):
            sizes = [zip(first[name].shape, now.shape, strict=False) for name, now in both]
            for then in dict.fromkeys(then for pairs in sizes for then, now in pairs if then != now):
                yield (replace(changes.suspect(offer, offer.places), constant=Constant(then), value=then),)
        changed = {site: numbers for site in self._nodes if (numbers := self._changed(site, first))}
        everywhere = Offer("op", "", "", [Spot(s, self._nodes[s].layer, s) for s in changed], summary="unused")
        turns = {node.site: turn for turn, node in enumerate(self._source.trace.nodes)} if self._source.trace else {}
        for spot in sorted(everywhere.places, key=lambda spot: abs(turns[spot.site] - culprit))[:_MOST_PLACES]:
            for scope in changes.scopes(everywhere, [spot]):
                yield self._frozen({spot.site: changed[spot.site] for spot in scope})

    def reworded(self, hypothesis: Hypothesis) -> Hypothesis:
        """A fitted number whose right value follows a size must not be set to that value. It may be frozen."""
        return tuple(self._reworded(suspect, [s for s in hypothesis if s is not suspect]) for suspect in hypothesis)

    def _reworded(self, suspect: Suspect, rest: Sequence[Suspect]) -> Suspect:
        node = self._nodes.get(suspect.edit.spots[0].site)
        if node is None or suspect.constant is None or not suspect.value or suspect.edit.offer.subtle:
            return suspect
        here = self._source.inputs
        for inputs in self._others[:_MOST_SIZES]:
            for place in self._changed(node.site, inputs):
                own, value = node.numbers[place], suspect.value
                is_fitted = own == suspect.constant.own  # or else the result has a factor
                for number in [value] if is_fitted else [round(own / value), round(own * value)]:
                    frozen = self._frozen({spot.site: {place: number} for spot in suspect.edit.spots})
                    if len(frozen) == 1 and all(self.holds_on((*rest, *frozen), i) for i in (inputs, here)):
                        return frozen[0]
                if is_fitted:
                    return replace(suspect, fix=catalogue.entry("size-miscounted").fix)
        return suspect

    def holds_on(self, hypothesis: Hypothesis, inputs: Arrays) -> bool:
        try:
            return self._whole.passes(hypothesis, ModelCall(self._whole.both.target.side, inputs), THRESHOLD)
        except Failed:
            return False

    def _changed(self, site: str, inputs: Arrays) -> dict[int, float]:
        """By their places, this op's numbers on other inputs, where they differ."""
        if id(inputs) not in self._traces:
            self._traces[id(inputs)] = {node.site: node for node in self._source.side.trace(inputs, keep=()).nodes}
        own, other = self._nodes[site], self._traces[id(inputs)].get(site)
        if other is None or len(other.numbers) != len(own.numbers):
            return {}
        return {place: number for place, number in enumerate(other.numbers) if number != own.numbers[place]}

    def _frozen(self, numbers: dict[str, dict[int, float]]) -> Hypothesis:
        """`numbers` are by site and place. Ops that get the same ones make one suspect."""
        alike = defaultdict(list)
        for site, fixed in numbers.items():
            node = self._nodes[site]
            alike[node.op, tuple(fixed.items())].append(Spot(site, node.layer, site))
        found = []
        for (op, pairs), spots in alike.items():
            words = {"op": op, "numbers": " and ".join(number_text(number) for _, number in pairs)}
            offer = Offer("op", json.dumps(["numbers", dict(pairs)]), changes.FROZEN, spots, words)
            found.append(changes.suspect(offer, spots))
        return tuple(found)


def _shapes(inputs: Arrays) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in inputs.values())
