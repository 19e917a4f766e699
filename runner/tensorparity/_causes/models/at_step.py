"""The experiments on a target's wrong steps. Each step starts from the target's own inputs, so they are sharp."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from tensorparity._causes.find_cause import Experiments
from tensorparity._causes.models import borders, changes
from tensorparity._causes.models.at_outputs import TRIED_ONCE, fresh
from tensorparity._causes.search import beam
from tensorparity._causes.search.budget import Budget
from tensorparity._causes.search.miss import HOPELESS, Miss
from tensorparity._judge.outcome import Diagnosis
from tensorparity._locate.following import FollowedStep, Walk, Walker
from tensorparity._locate.locating import TargetState
from tensorparity._locate.wrong_step import is_long
from tensorparity._subjects.process.model import Failed, Offer
from tensorparity_core.suspects import Hypothesis, Suspect

_MOST_MISTAKES = 4
_MOST_RIVALS = 4  # that each mend one step


class StepExperiments(Experiments):
    def __init__(self, walker: Walker, walk: Walk, at_outputs: Experiments, state: TargetState, budget: Budget) -> None:
        self.subject = walker.both.target.side.name
        self._walker, self._walk, self._state, self._budget = walker, walk, state, budget
        self._at_outputs, self.given = at_outputs, at_outputs.given
        self._confirming = False  # the source now holds the target's tensors for other inputs
        self._wrong: dict[frozenset[object], list[FollowedStep]] = {frozenset(): walk.wrong}
        self._clues: list[str] = []

    def candidates(self) -> Iterator[Hypothesis]:
        """A long step has too many suspects to try each. The search from the outputs narrows them down."""
        ways = [self._step_by_step(), filter(self._at_outputs.stands, self._at_outputs.candidates())]
        for hypothesis in itertools.chain(*(ways[::-1] if is_long(self._walk.wrong[0], self._walk) else ways)):
            yield hypothesis
            if self._confirming:
                return

    def _step_by_step(self) -> Iterator[Hypothesis]:
        """Mends one wrong step after another."""
        hypothesis = Hypothesis()
        for _ in range(_MOST_MISTAKES):
            wrong = self._still_wrong(hypothesis)
            if not wrong or not (found := self._mending(wrong[0], hypothesis)):
                return
            *earlier, last = found
            scopes = changes.scopes(last.edit.offer, last.edit.spots)
            widened = [(*earlier, changes.moved(last, scope)) for scope in scopes]
            hypothesis = min(widened if len(wrong) > 1 else widened[:1], key=lambda own: len(self._still_wrong(own)))
            yield hypothesis

    def stands(self, hypothesis: Hypothesis) -> bool:
        return not self._still_wrong(hypothesis) and self._holds_on_other_inputs(hypothesis)

    def does_as_well(self, part: Hypothesis, whole: Hypothesis) -> bool:
        return False  # a part that mended the steps would have come first

    def amended(self, known: Diagnosis, found: Hypothesis) -> Diagnosis:
        nodes = [self._walk.nodes[number] for number in self._walk.span(self._walk.wrong[0])]
        if known.culprit is None:
            return known
        return replace(known, culprit=self._state.corrected(known.culprit, changes.blamed(found, nodes, known.culprit)))

    def conclude(self, found: Hypothesis) -> list[str]:
        self._state.hypothesis = found or self._state.hypothesis
        return self._clues

    @cached_property
    def _offers(self) -> list[Offer]:
        source, inputs = self._walker.source, self._walker.inputs
        return [*source.survey(inputs), *borders.offers(inputs, self._walker.outputs)]

    def _mending(self, step: FollowedStep, assumed: Hypothesis) -> Hypothesis:
        """The step's own mistakes come before the general ones. Of those that fit, the nearest is taken."""
        misses: dict[frozenset[object], Miss] = {}

        def miss(hypothesis: Hypothesis) -> Miss:
            if (key := changes.identity(hypothesis)) not in misses:
                misses[key] = self._miss(step, hypothesis)
            return misses[key]

        for tier in (0, 1):
            lineup = [suspect for suspect in self._lineup(step) if suspect.edit.offer.tier == tier]
            fitting = beam.explanations(lambda _, lineup=lineup: lineup, miss, assumed, most=1)  # type: ignore[misc]
            if rivals := list(itertools.islice(fitting, _MOST_RIVALS)):
                best = min(miss(rival).score for rival in rivals)
                return next(rival for rival in rivals if miss(rival).score <= 1.05 * best)
        return ()

    def _lineup(self, step: FollowedStep) -> Iterator[Suspect]:
        nodes = [self._walk.nodes[number] for number in self._walk.span(step)]
        sites, layers = {node.site for node in nodes} - {""}, {node.layer for node in nodes}
        kinds = {"output": step.node is None, "input": any(node.op == "input" for node in nodes)}
        for offer in self._offers:
            for spot in offer.places:
                is_setting = offer.kind == "setting" and any(spot.layer in layer or not layer for layer in layers)
                if spot.site in sites or is_setting or kinds.get(offer.kind):
                    yield changes.suspect(offer, changes.smallest(offer, spot))

    def _miss(self, step: FollowedStep, hypothesis: Hypothesis) -> Miss:
        self._budget.check()
        try:
            (again,) = self._walker.under(hypothesis, step)
        except (Failed, ValueError):  # it raises, or never reaches the step
            return HOPELESS
        errors = np.asarray(again.errors, np.float64)
        return Miss(again.ratio, float(np.log1p(np.abs(errors)).mean()), errors)

    def _still_wrong(self, hypothesis: Hypothesis) -> list[FollowedStep]:
        if (key := changes.identity(hypothesis)) not in self._wrong:
            self._budget.check()
            try:
                right = {step.name for step in self._walker.under(hypothesis) if not step.is_wrong}
            except Failed:
                right = set()
            self._wrong[key] = [step for step in self._walk.steps.values() if step.name not in right]
        return self._wrong[key]

    def _holds_on_other_inputs(self, hypothesis: Hypothesis) -> bool:
        """It is the last experiment, since the source then holds the target's tensors for those."""
        walker = self._walker
        if walker.both.target.side.description.recorded:
            self._clues = [TRIED_ONCE]
            return True
        self._budget.check()
        self._confirming = True
        again = Walker(walker.both, fresh(walker.inputs, 0), walker.dtype, walker.doubts, hypothesis)
        walk, settled = again.settled()
        return settled and not walk.wrong
