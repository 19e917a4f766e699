"""Finds a mistake at the culprit, makes it in the source, and looks again, until the source gives the target."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from tensorparity._causes.models import black_box, borders, borrowing, changes, nearby
from tensorparity._causes.models.at_outputs import OutputExperiments
from tensorparity._causes.search import beam
from tensorparity._causes.search.budget import Budget
from tensorparity._locate.tracing import Scene, Tracing
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.models.side import Side
from tensorparity._subjects.process.model import Failed, Offer, Spot
from tensorparity_core.suspects import Hypothesis, Suspect

_MOST_ROUNDS = 12
_MOST_RIVALS = 4  # that each mend one culprit


@dataclass
class Progress:
    """What has mended the first wrong ops. It is no cause until it gives the outputs too."""

    hypothesis: Hypothesis = ()
    next_wrong: str = ""
    seen: dict[str, list[Spot]] = field(default_factory=dict)  # by a mistake's key: where it was not just supposed
    narrow: set[str] = field(default_factory=set)  # the keys of those that proved to be in some places only


class CulpritCandidates:
    """Its methods raise Spent and Died."""

    def __init__(self, whole: OutputExperiments, dtype: str, ratio: float, budget: Budget) -> None:
        self._whole, self._both, self._dtype, self._ratio, self._budget = whole, whole.both, dtype, ratio, budget
        self.progress = Progress()
        self.has_begun = False

    def starting_from(self, scene: Scene | None, assumed: Hypothesis = ()) -> Iterator[Hypothesis]:
        """`assumed` has explained other inputs. Without a scene, the target is a black box."""
        self.has_begun = True
        whole, progress = self._whole, self.progress
        placed = scene is not None
        if assumed:
            progress.hypothesis, scene = assumed, self._look_again(assumed) if scene else None
        first = scene
        for _ in range(_MOST_ROUNDS):
            if scene is None:
                break
            progress.next_wrong = scene.nodes[scene.place.span[-1]].where
            if (narrower := self._retreat(scene)) is not None:
                progress.hypothesis = narrower
            else:
                rivals = []
                for found in itertools.islice(self._mending(scene), _MOST_RIVALS):
                    rivals.append(found)
                    yield from self._widened(self._joined(found)[0])
                if not rivals:
                    break
                progress.hypothesis, progress.seen = self._joined(rivals[0])
            progress.next_wrong = ""
            yield progress.hypothesis
            scene = self._look_again(progress.hypothesis)
        if first and progress.hypothesis != assumed:
            yield from self._otherwise(first, assumed)
        for given in dict.fromkeys([progress.hypothesis, assumed]) if whole.is_telling else ():
            yield from black_box.hypotheses(self._offers, whole.miss, given, thorough=not placed)

    def _otherwise(self, scene: Scene, assumed: Hypothesis) -> Iterator[Hypothesis]:
        """What mended the first culprit led nowhere, and may have done so by chance. A more general mistake may not."""
        reached, self.progress = self.progress, Progress(assumed)
        try:
            for found in self._mending(scene, exhaustive=True):
                yield from self._widened(self._joined(found)[0])
        finally:
            self.progress = reached

    @cached_property
    def _offers(self) -> list[Offer]:
        source = self._both.source
        own = [self._seeded(offer) for offer in source.offers if offer.name != changes.FROZEN]
        return [*own, *borders.offers(source.inputs, self._both.values)]

    def _seeded(self, offer: Offer) -> Offer:
        """A table swings with its base, which is therefore hard to fit. The target's own tables show theirs."""
        if offer.name != "rope-base":
            return offer
        try:
            bases = [other.own for other in self._both.target.offers if other.name == offer.name and other.own]
        except Failed:
            return offer
        return msgspec.structs.replace(offer, usual=[*bases, *offer.usual])

    def _mending(self, scene: Scene, exhaustive: bool = False) -> Iterator[Hypothesis]:
        """The culprit's own mistakes come first, then its neighbours', then the general ones, and then pairs."""
        source = ModelCall(self._supposed, self._both.source.inputs, self._both.source.answer)
        span, around = scene.place.span[::-1], nearby.around(scene)
        own = (
            nearby.LocalExperiments(source, scene, span, self._budget),
            nearby.lineup(scene, self._offers, span, False),
        )
        wider = (
            nearby.LocalExperiments(source, scene, around, self._budget),
            nearby.lineup(scene, self._offers, around, True),
        )
        again = [
            changes.moved(earlier, suspect.edit.spots)
            for earlier, suspect in itertools.product(self.progress.hypothesis, wider[1])
            if suspect.edit.offer is earlier.edit.offer and suspect.edit.spots[0] not in earlier.edit.spots
        ]
        for suspect in again:
            if wider[0].miss((suspect,)).ratio <= min(scene.limit, wider[0].miss(()).ratio / 4):
                yield (suspect,)
                return

        def tier(
            stage: tuple[nearby.LocalExperiments, list[Suspect]], number: int
        ) -> tuple[nearby.LocalExperiments, list[Suspect]]:
            tried = {changes.identity((suspect,)) for suspect in own[1]} if stage is wider else set()
            return stage[0], [
                s for s in stage[1] if s.edit.offer.tier == number and changes.identity((s,)) not in tried
            ]

        stages = [tier(own, 0), tier(wider, 0), tier(own, 1), tier(wider, 1)]
        for number, (rehearsal, lineup) in enumerate(stages):
            found = False
            for hypothesis in beam.explanations(lambda _, lineup=lineup: lineup, rehearsal.miss, most=1):  # type: ignore[misc]
                found = True
                yield hypothesis
            for suspect in self._borrowed(scene, span if number == 2 else around) if number > 1 and not found else ():
                if rehearsal.miss((suspect,)).ratio <= min(scene.limit, rehearsal.miss(()).ratio / 4):
                    yield (suspect,)
                    return
            if found and not exhaustive:
                return
        if not exhaustive:
            yield from beam.explanations(lambda _: tier(own, 0)[1], own[0].miss, most=2)

    @property
    def _supposed(self) -> Side:
        return self._both.source.side.supposing(self.progress.hypothesis)

    def _borrowed(self, scene: Scene, numbers: Sequence[int]) -> Iterator[Suspect]:
        users = sorted(scene.unexplained, key=lambda number: abs(number - (scene.place.partner or 0)))
        near = [name for number in users for name in scene.others[number].weights]
        for node in (scene.nodes[number] for number in numbers):
            yield from borrowing.suspects(self._both.source.side, self._both.target.side, node, scene.weights, near)

    def _joined(self, found: Hypothesis) -> tuple[Hypothesis, dict[str, list[Spot]]]:
        """A mistake that is seen a second time is supposed in all places of that kind."""
        hypothesis, seen = list(self.progress.hypothesis), dict(self.progress.seen)
        for suspect in found:
            key, offer = _key(suspect), suspect.edit.offer
            earlier = next((other for other in hypothesis if _key(other) == key), None)
            spots = [*seen.get(key, earlier.edit.spots if earlier else ()), *suspect.edit.spots]
            seen[key] = spots = [spot for spot in offer.places if spot in spots]
            if earlier:
                hypothesis.remove(earlier)
                scopes = [scope for scope in changes.scopes(offer, spots) if len(scope) > len(spots)]
                spots = scopes[0] if scopes and key not in self.progress.narrow else spots
            hypothesis.append(changes.moved(suspect, spots))
        return tuple(hypothesis), seen

    def _retreat(self, scene: Scene) -> Hypothesis | None:
        """Where the culprit is now a place in which a mistake was only supposed, that went too far."""
        sites, progress = {scene.nodes[number].site for number in scene.place.span}, self.progress
        for suspect in progress.hypothesis:
            seen = progress.seen.get(_key(suspect), suspect.edit.spots)
            if any(spot.site in sites and spot not in seen for spot in suspect.edit.spots):
                progress.narrow.add(_key(suspect))
                return tuple(changes.moved(s, seen) if s is suspect else s for s in progress.hypothesis)
        return None

    def _widened(self, hypothesis: Hypothesis) -> list[Hypothesis]:
        """With each mistake in more places. The nearest to the target is first, and of equals the narrowest."""
        *earlier, last = hypothesis
        widest = tuple(changes.moved(suspect, suspect.edit.offer.places) for suspect in earlier)
        scopes = changes.scopes(last.edit.offer, last.edit.spots)
        found = [(*rest, changes.moved(last, scope)) for scope in scopes for rest in (earlier, widest)]
        return sorted(found, key=lambda hypothesis: round(self._whole.miss(hypothesis).score, 2))

    def _look_again(self, hypothesis: Hypothesis) -> Scene | None:
        self._budget.check()
        both = self._both
        try:
            source = ModelCall(both.source.side.supposing(hypothesis), both.source.inputs, like=both.source)
            if not source.trace:
                return None
            return Tracing(source, both.target, self._dtype, self._ratio, False).scene(list(both.values))
        except Failed:
            return None


def _key(suspect: Suspect) -> str:
    return f"{id(suspect.edit.offer)} {suspect.value}"
