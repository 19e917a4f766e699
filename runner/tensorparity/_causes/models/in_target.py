"""Experiments in the target: a change that makes it give the source's answer names the mistake that it undoes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from tensorparity._causes.models import black_box, changes
from tensorparity._causes.models.at_outputs import OutputExperiments
from tensorparity._judge.models.measuring import ModelPair
from tensorparity._locate.tracing import Scene
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.process.model import Arrays, Failed, Offer
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis, Suspect


class TargetExperiments(OutputExperiments):
    def at(self, scene: Scene) -> Iterator[Hypothesis]:
        """The changes of its ops up to the first wrong one, each alone and then in more places like it."""
        nodes = [scene.others[number] for number in scene.place.stretch]
        sites = {node.site for node in nodes}
        functions = {name for node in nodes for name in re.findall(r"\w+", node.layer)}
        for offer in self._offers:
            for spot in (s for s in offer.places if s.site in sites or (not s.site and s.layer in functions)):
                for scope in changes.scopes(offer, [spot]):
                    yield (self._undone(changes.suspect(offer, scope)),)

    def anywhere(self) -> Iterator[Hypothesis]:
        for found in black_box.hypotheses(self._offers, self.miss, (), thorough=True):
            yield tuple(map(self._undone, found))

    def place(self, found: Hypothesis) -> str | None:
        """The first op that was changed, in the target's terms."""
        sites = {spot.site for suspect in found for spot in suspect.edit.spots}
        nodes = self.both.target.trace.nodes if self.both.target.trace else []
        return next((node.where for node in nodes if node.site and node.site in sites), None)

    @cached_property
    def _offers(self) -> list[Offer]:
        """A changed target runs op by op. If that alone mends it, so would any change."""
        target = self.both.target
        if target.side.compiled or not (self.is_telling and target.trace):
            return []
        if self._between(self.both.renamed(target.trace.outputs)).ratio <= THRESHOLD:
            return []
        try:
            return [offer for offer in target.offers if offer.undoes is not None]
        except Failed:
            return []

    def _undone(self, change: Suspect) -> Suspect:
        """The same experiment, worded as the mistake that the target has."""
        offer, spots = change.edit.offer, change.edit.spots
        mistake = Offer(offer.kind, offer.key, places=offer.places, **offer.undoes)
        worded = changes.suspect(mistake, spots)
        summary = worded.summary.replace(f", {mistake.summary}", f" of the target, {mistake.summary}")
        summary = summary.replace("the model's own code of the target", "the target's own code")
        edit = replace(change.edit, in_target=True)
        return replace(change, name=worded.name, summary=summary, fix=worded.fix, edit=edit)

    @property
    def _ends(self) -> tuple[Arrays, Arrays]:
        return self.both.outputs, self.both.values

    def _supposed(self, hypothesis: Hypothesis) -> Arrays:
        target = self.both.target
        try:
            return self.both.renamed(target.side.supposing(hypothesis).call(target.inputs).outputs)
        except Failed:
            return {}

    def _pair(self, hypothesis: Hypothesis, target: ModelCall) -> ModelPair:
        own = self.both.source
        source = own if target is self.both.target else ModelCall(own.side, target.inputs)
        return ModelPair(source, ModelCall(target.side.supposing(hypothesis), target.inputs), self.both.pairing)
