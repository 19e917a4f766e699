"""The experiments on a target's wrong answer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import msgspec

from tensorparity._causes.find_cause import Experiments
from tensorparity._causes.models import changes, stated
from tensorparity._causes.models.at_culprit import CulpritCandidates
from tensorparity._causes.models.at_outputs import OutputExperiments
from tensorparity._causes.models.in_target import TargetExperiments
from tensorparity._causes.models.sizes import Sizes
from tensorparity._causes.search import error_shape, naming
from tensorparity._causes.search.budget import Budget
from tensorparity._judge.outcome import LOWER_PRECISION, Diagnosis
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._locate.tracing import Scene, Tracing
from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.process.model import Node
from tensorparity_core import catalogue
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis, Suspect


class ModelExperiments(Experiments):
    def __init__(self, oracle: ModelOracle, lead: Lead, state: TargetState, budget: Budget) -> None:
        self.subject = lead.both.target.side.name
        if lead.narrowed:
            entry = catalogue.entry(LOWER_PRECISION, precision=lead.narrowed)
            why = state.narrow_parts.get(lead.narrowed) or entry
            self.given = (Suspect(entry.name, why.summary, why.fix, None),)
        self._oracle, self._lead, self._state, self._budget = oracle, lead, state, budget
        self._ratio = max(lead.measured.ratio, THRESHOLD + 1)  # an answer within the limit is searched too
        self._whole = OutputExperiments(oracle, lead.both, lead.measured, lead.dtype, budget)
        self._at_culprit = CulpritCandidates(self._whole, lead.dtype, self._ratio, budget)
        self._suspects: list[Node] = []  # the ops among which the culprit lies
        self._established: list[Hypothesis] = []
        self._sizes = Sizes(self._whole, oracle.all_inputs)
        # Where it is right at the first inputs' sizes and these are others, a number that explains it may follow them.
        is_fed = lead.both.source.side.feeding is not None
        self._is_resized = state.passed_first and not is_fed and self._sizes.differ(oracle.first_inputs)
        is_first = lead.both.source.inputs is oracle.first_inputs or lead.both.source.side.backward is not None
        is_plain = not (is_fed or is_first or lead.both.target.side.layout or lead.both.source.side.edits)
        self._is_revalued = state.passed_first and is_plain and not self._is_resized
        self._here_only: Hypothesis = ()  # gives the answer at these sizes, and a wrong one at the first

    def candidates(self) -> Iterator[Hypothesis]:
        lead, earlier = self._lead, self._state.hypothesis
        if earlier:
            yield from self._as_before(earlier)
        yield from stated.hypotheses(lead.both.source.side, lead.both.target.side)
        if lead.is_new or earlier:
            scene = lead.tracing.scene(lead.measured.failed) if lead.tracing else None
            if scene is None and earlier:
                scene = self._traced_anew()
            self._suspects = [scene.nodes[number] for number in scene.place.span] if scene else []
            yield from stated.permuted_heads(lead.both, self._suspects)
            if self._is_resized:
                yield from self._sizes.frozen_at(self._oracle.first_inputs, scene.place.span[-1] if scene else 0)
            is_spelt_out = scene and len(scene.place.stretch) > len(scene.place.span) + 1  # what the source fuses
            if scene and is_spelt_out and not lead.is_in_pieces:
                yield from self._in_target.at(scene)
            for found in self._at_culprit.starting_from(scene, () if _mends(earlier) else earlier):
                yield self._sizes.reworded(found) if self._whole.stands(found) else found
            if not lead.is_in_pieces:  # a change to the target would reach only the piece that is traced
                yield from self._in_target.at(scene) if scene else self._in_target.anywhere()

    @cached_property
    def _in_target(self) -> TargetExperiments:
        lead = self._lead
        return TargetExperiments(self._oracle, lead.both, lead.measured, lead.dtype, self._budget)

    def _side_of(self, hypothesis: Hypothesis) -> OutputExperiments:
        return self._in_target if _mends(hypothesis) else self._whole

    def stands(self, hypothesis: Hypothesis) -> bool:
        side = self._side_of(hypothesis)
        if hypothesis in self._established:
            self._established.remove(hypothesis)
            return side.holds_here_too(hypothesis)
        if not side.stands(hypothesis):
            return False
        is_fitted = any(suspect.constant for suspect in hypothesis)
        if self._is_resized and is_fitted and not self._sizes.holds_on(hypothesis, self._oracle.first_inputs):
            self._here_only = self._here_only or hypothesis
            return False
        if self._is_revalued and not _mends(hypothesis):  # on large values, many activations are alike
            return self._sizes.holds_on(hypothesis, self._oracle.first_inputs)
        return True

    def does_as_well(self, part: Hypothesis, whole: Hypothesis) -> bool:
        miss, is_new = self._side_of(whole).miss, self._at_culprit.has_begun or not self._state.hypothesis
        return is_new and miss(part).score <= miss(whole).score + 0.1 and self.stands(part)

    def amended(self, known: Diagnosis, found: Hypothesis) -> Diagnosis:
        """The clues were guesses at the cause. The mistake shows its op, in the source or in the target."""
        culprit = known.culprit
        if culprit and _mends(found):
            self._state.mended = self._state.mended if found == self._state.hypothesis else self._in_target.place(found)
            culprit = msgspec.structs.replace(culprit, target=self._state.mended or culprit.target)
        elif culprit and len(self._suspects) > 1:
            culprit = self._state.corrected(culprit, changes.blamed(found, self._suspects, culprit))
        return replace(known, clues=[], culprit=culprit)

    def conclude(self, found: Hypothesis) -> list[str]:
        both, measured, state = self._lead.both, self._lead.measured, self._state
        if found:
            state.hypothesis = found
            return list(filter(None, [self._whole.remark]))
        if self._lead.is_new:
            state.clues = self._so_far()
        name = measured.failed[0]
        if name not in both.outputs:
            return state.clues
        return [*state.clues, *error_shape.describe(name, measured.expectation.outputs[name], both.outputs[name])]

    def _as_before(self, earlier: Hypothesis) -> Iterator[Hypothesis]:
        self._established.append(earlier)
        yield earlier
        if _mends(earlier):
            return
        # On larger inputs a loop runs an op more often.
        wider = tuple(changes.in_every_turn(suspect, self._lead.both.source.offers) for suspect in earlier)
        if changes.identity(wider) != changes.identity(earlier):
            self._established.append(wider)
            yield wider

    def _traced_anew(self) -> Scene | None:
        both = self._lead.both
        if not (both.source.trace and both.target.trace):
            return None
        tracing = Tracing(both.source, both.target, self._lead.dtype, self._ratio, swapped=False)
        return tracing.scene(self._lead.measured.failed or list(both.outputs))

    def _so_far(self) -> list[str]:
        if self._here_only:
            return [f"At these sizes only, this gives its answer: {naming.explanation(self._here_only).summary}"]
        progress = self._at_culprit.progress
        if not progress.hypothesis:
            return []
        summary = naming.explanation(progress.hypothesis).summary
        rest = f"goes wrong next at {progress.next_wrong}" if progress.next_wrong else "still differs"
        return [
            f"This mends the first wrong op, perhaps by chance, but not the outputs: {summary} Then the target {rest}."
        ]


def _mends(hypothesis: Hypothesis) -> bool:
    return any(suspect.edit.in_target for suspect in hypothesis)


class NearMissExperiments(ModelExperiments):
    """For an answer that is within the limit, but suspiciously far off. Only a culprit can show a mistake in it."""

    def candidates(self) -> Iterator[Hypothesis]:
        if scene := self._traced_anew():
            yield from self._at_culprit.starting_from(scene)
