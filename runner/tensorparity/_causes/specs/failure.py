"""The experiments on a backend's wrong answer to a spec."""

from collections.abc import Iterator
from dataclasses import replace

from tensorparity._causes.find_cause import Experiments
from tensorparity._causes.search import error_shape
from tensorparity._causes.search.budget import Budget
from tensorparity._causes.specs import below_noise, common_ground
from tensorparity._causes.specs.asking import CaseAsker
from tensorparity._causes.specs.causes import AnsweredCall
from tensorparity._causes.specs.experiment import CaseExperiment
from tensorparity._causes.specs.hypotheses import SpecSurvey
from tensorparity._judge.outcome import Outcome
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.suspects import Hypothesis
from tensorparity_specs.internal import suspects
from tensorparity_specs.internal.evaluation import SINGLE
from tensorparity_specs.internal.suite import Given, Instance

_CLEAREST = "float32"


class SpecExperiments(Experiments):
    """They are made on the forward pass, even where a gradient failed."""

    _probe: CaseExperiment

    def __init__(
        self, instance: Instance, answered: AnsweredCall, failed: Outcome, asker: CaseAsker, budget: Budget
    ) -> None:
        self.subject = f"{answered.spec.name}, {answered.dtype}"
        self._answered, self._failed, self._asker, self._budget = answered, failed, asker, budget
        self._in_suite = None if isinstance(instance, Given) or "generated" in instance.tags else instance
        self._clues: list[str] = []

    def candidates(self) -> Iterator[Hypothesis]:
        answered = self._answered
        forward = self._asker.ask(answered.arguments) if answered.expectation.cotangents else answered
        if forward is None:
            return
        self._probe = CaseExperiment(forward, self._budget, self._in_suite)
        if not self._probe.wrong:
            self._clues = ["The forward pass is right on these inputs, so the fault is in the backward pass."]
            return
        survey = self._survey(self._asker)
        if self._failed.diagnosis.suspects:
            yield from self._among_suspects(survey)
            return
        yield survey.explain(self._probe, self._asker)
        if survey.clues is None:
            survey.clues = common_ground.describe(survey.probes, self._asker)
        if self._in_suite or any(other.wrong for other in survey.probes):
            self._clues = survey.clues

    def stands(self, hypothesis: Hypothesis) -> bool:
        """A candidate has stood on the spec's other cases already."""
        return bool(hypothesis) and self._probe.fits(hypothesis)

    def conclude(self, found: Hypothesis) -> list[str]:
        answered = self._answered
        if found or self._failed.diagnosis.suspects:
            return self._clues
        name = self._failed.verdict.failed_outputs[0]
        label = "The result" if name == SINGLE else name
        label = f"The gradient of {name}" if answered.expectation.cotangents else label
        return [*error_shape.describe(label, answered.expectation.outputs[name], answered.outputs[name]), *self._clues]

    def _survey(self, asker: CaseAsker) -> SpecSurvey:
        surveys, key = asker.records.surveys, (asker.spec.name, asker.dtype)
        if key not in surveys:
            widely = asker.dtype != _CLEAREST and asker.dtype in FLOATS
            earlier = self._survey(replace(asker, dtype=_CLEAREST)) if widely else None
            surveys[key] = SpecSurvey(asker, self._budget, earlier)
        found: SpecSurvey = surveys[key]
        return found

    def _among_suspects(self, survey: SpecSurvey) -> Iterator[Hypothesis]:
        """Several known mistakes fit within the noise. One of them may still beat the others below it."""
        names = tuple(self._failed.diagnosis.suspects)
        rivals = [suspects.known(mistake) for mistake in self._answered.spec.mistakes if mistake.name in names]
        if names not in survey.likeliest:
            survey.likeliest[names] = below_noise.likeliest(rivals, survey.probes)
        left = survey.likeliest[names]
        if len({rival.name for rival in left}) == 1 and len(rivals) >= len(names):
            yield (left[0],)
