"""The experiments on a target's wrong answer."""

from collections.abc import Iterator

from tensorparity._causes.find_cause import Experiments
from tensorparity._causes.models import changes
from tensorparity._causes.models.at_culprit import CulpritCandidates
from tensorparity._causes.models.at_outputs import OutputExperiments
from tensorparity._causes.search import error_shape, naming
from tensorparity._causes.search.budget import Budget
from tensorparity._judge.outcome import LOWER_PRECISION
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._locate.tracing import Scene, Tracing
from tensorparity._oracles.oracle import Oracle
from tensorparity_core import catalogue
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis, Suspect


class ModelExperiments(Experiments):
    def __init__(self, oracle: Oracle, lead: Lead, state: TargetState, budget: Budget) -> None:
        self.subject = lead.both.target.side.name
        if lead.narrowed:
            entry = catalogue.entry(LOWER_PRECISION, precision=lead.dtype)
            self.given = (Suspect(entry.name, entry.summary, entry.fix, None),)
        self._lead, self._state = lead, state
        self._ratio = max(lead.measured.ratio, THRESHOLD + 1)  # an answer within the limit is searched too
        self._whole = OutputExperiments(oracle, lead.both, lead.measured, lead.dtype, budget)
        self._at_culprit = CulpritCandidates(self._whole, lead.dtype, self._ratio, budget)
        self._established: list[Hypothesis] = []

    def candidates(self) -> Iterator[Hypothesis]:
        lead, earlier = self._lead, self._state.hypothesis
        if earlier:
            yield from self._as_before(earlier)
        if lead.is_new or earlier:
            scene = lead.tracing.scene(lead.measured.failed) if lead.tracing else None
            if scene is None and earlier:
                scene = self._traced_anew()
            yield from self._at_culprit.starting_from(scene, earlier)

    def stands(self, hypothesis: Hypothesis) -> bool:
        if hypothesis in self._established:  # it has stood its tests on other inputs, so it need only pass here
            self._established.remove(hypothesis)
            return self._whole.passes(hypothesis, self._lead.both.target, THRESHOLD)
        return self._whole.stands(hypothesis)

    def does_as_well(self, part: Hypothesis, whole: Hypothesis) -> bool:
        miss = self._whole.miss
        return self._at_culprit.has_begun and miss(part).score <= miss(whole).score + 0.1 and self.stands(part)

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
        progress = self._at_culprit.progress
        if not progress.hypothesis:
            return []
        summary = naming.explanation(progress.hypothesis).summary
        rest = f"goes wrong next at {progress.next_wrong}" if progress.next_wrong else "still differs"
        return [
            f"This mends the first wrong op, perhaps by chance, but not the outputs: {summary} Then the target {rest}."
        ]


class NearMissExperiments(ModelExperiments):
    """For an answer that is within the limit, but suspiciously far off. Only a culprit can show a mistake in it."""

    def candidates(self) -> Iterator[Hypothesis]:
        if scene := self._traced_anew():
            yield from self._at_culprit.starting_from(scene)
