"""Finds the cause of a wrong answer by putting further questions to the backend. A wrong cause is worse than none."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tensorparity._backends.process.answer import Answer, Died, Subject
from tensorparity._judging import causes, drawing, precision
from tensorparity._judging.causes import Trial
from tensorparity._judging.comparison import compare, distance
from tensorparity._judging.oracle import Oracle
from tensorparity_core.dtypes import narrower
from tensorparity_core.expected import THRESHOLD
from tensorparity_specs import Mistake
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs, resident
from tensorparity_specs.internal.suite import Instance, instances


@dataclass
class Record:
    """How a mistake fares as the explanation of a backend, over the value cases of one dtype."""

    fits: set[str] = field(default_factory=set)
    absent: bool = False  # in a case that would show it the backend is right
    contradicted: bool = False  # in an ordinary case the backend is wrong in another way
    doubts: int = 0  # extreme cases that fail in another way, which a second defect could also explain
    unexplained: int = 0  # ordinary cases that fail although the mistake would not show in them

    @property
    def refuted(self) -> bool:
        outweighed = self.doubts > 0 and self.doubts >= len(self.fits)
        return self.contradicted or outweighed or self.unexplained > len(self.fits)

    def add(self, mistake: Mistake, instance: Instance, probe: Trial) -> None:
        right = distance(probe.expectation, probe.outputs) <= THRESHOLD
        extreme = "values" in instance.case.options or compare(probe.expectation, probe.outputs).symptom == "non-finite"
        if not right and causes.fits(mistake, probe):
            self.fits.add(instance.id)
        elif not causes.shows(mistake, probe):
            self.unexplained += not (right or extreme)
        elif right:
            self.absent = True
        elif extreme:
            self.doubts += 1
        else:
            self.contradicted = True


@dataclass
class Records:
    """What diagnosing one backend has taught so far."""

    mistakes: dict[tuple[str, Mistake], Record] = field(default_factory=dict)  # by dtype and mistake
    lethal: set[str] = field(default_factory=set)  # the cases that killed it as probes, and are not tried again
    # By spec: its answer to valid input if its function only ever raises, and None if it returns.
    always_raises: dict[str, Answer | None] = field(default_factory=dict)
    answers: dict[int, Outputs] = field(default_factory=dict)  # forward passes, so that no probe is asked twice

    def note(self, arguments: Arguments, outputs: Outputs) -> None:
        if isinstance(arguments, drawing.Drawn) and arguments.kept:
            self.answers.setdefault(id(arguments), outputs)


class Diagnosis:
    def __init__(self, instance: Instance, seed: int, subject: Subject, oracle: Oracle, records: Records) -> None:
        self._oracle = oracle
        self._instance = instance
        self._seed = seed
        self._subject = subject
        self._records = records
        self._forward: Trial | None = None  # the forward pass of a gradient case, once it has been asked for

    def reproduced_by(self, trial: Trial) -> list[str]:
        """The known mistakes under which this answer would pass, whatever the backend does in other cases."""
        return causes.reproduced_by(self._candidates(trial), trial)

    def of(self, trial: Trial) -> dict[str, Any]:
        """The fields of a Result that say why: `cause`, `suspects`, or neither."""
        found = self._on_this_case(trial)
        names = sorted({mistake.name for mistake in self._on_the_others(found)})
        if names:
            return {"cause": names[0]} if len(names) == 1 else {"suspects": names}
        rounded = not trial.spec.exact and any(self._rounds_to(dtype, trial) for dtype in narrower(trial.dtype))
        return {"cause": causes.LOWER_PRECISION} if rounded else {}

    def _candidates(self, trial: Trial) -> list[Mistake]:
        """A mistake must fit the forward pass too, which is also the cheap way to rule most of them out."""
        mistakes = causes.predictable(trial.spec, trial.dtype)
        if trial.expectation.cotangents and self._forward is None:
            self._forward = self._ask(trial.arguments)
        return causes.plausible(mistakes, self._forward) if self._forward else mistakes

    def _on_this_case(self, trial: Trial) -> list[Mistake]:
        if found := causes.reproducing(self._candidates(trial), trial):
            # Few or exact outputs can match by chance, so it must also predict the answer to other values.
            redrawn = self._ask(drawing.draw(self._instance, (self._seed, "confirmation")))
            found = causes.plausible(found, redrawn) if redrawn else []
        return found

    def _on_the_others(self, found: list[Mistake]) -> list[Mistake]:
        """Different bugs can be the same thing on one case, such as a scale of 1/8 and one of 1/D. Others part them."""
        records = {mistake: self._record(mistake) for mistake in found}
        standing = [mistake for mistake, record in records.items() if not record.refuted]
        if whole := [mistake for mistake in standing if not records[mistake].absent]:
            best = [mistake for mistake in whole if not records[mistake].doubts] or whole
            if not self._instance.spec.exact:  # rounding can turn one mistake into another, as it does 1e-12 into 0
                return best
            # One mistake can be part of another, as NFC is of NFKC. The one that explains more is the cause.
            return [mistake for mistake in best if not any(records[mistake].fits < records[m].fits for m in best)]
        # A backend can make a mistake on one code path only. That takes a second case, and outputs that do not
        # coincide as easily as exact ones.
        return [m for m in standing if records[m].fits - {self._instance.id} and not self._instance.spec.exact]

    def _record(self, mistake: Mistake) -> Record:
        key = self._instance.dtype, mistake
        if key not in self._records.mistakes:
            record = Record()
            for other in (other for other in self._cases("value") if other.id not in self._records.lethal):
                try:
                    probe = self._ask(drawing.draw(other, self._seed))
                except Died:
                    self._records.lethal.add(other.id)
                    raise
                if probe:
                    record.add(mistake, other, probe)
            self._records.mistakes[key] = record
        return self._records.mistakes[key]

    def _rounds_to(self, dtype: str, trial: Trial) -> bool:
        large = resident(trial.arguments)  # too large to send again with a nudge, so the other case is nudged
        if large and precision.residual(dtype, trial) is None:
            return False
        if not large and not precision.erratic(dtype, trial, self._subject):
            return False
        # A cast spoils every case alike, whereas an ill-conditioned formula loses digits only on some.
        other = next((i for i in self._cases(self._instance.case.kind) if i.id != self._instance.id), None)
        if other is None:
            return False
        probe = self._ask(drawing.draw(other, self._seed), gradient=bool(trial.expectation.cotangents))
        if probe is None or precision.residual(dtype, probe) is None:
            return False
        return not large or precision.erratic(dtype, probe, self._subject)

    def _cases(self, kind: str) -> Iterator[Instance]:
        return (i for i in instances(self._instance.spec) if (i.dtype, i.case.kind) == (self._instance.dtype, kind))

    def _ask(self, arguments: Arguments, gradient: bool = False) -> Trial | None:
        spec, dtype = self._instance.spec, self._instance.dtype
        if self._oracle.expect_nearest(arguments, dtype, {}):  # no mistake predicts which of several answers comes
            return None
        trial = Trial(spec, self._oracle, dtype, arguments, self._oracle.expect(arguments, dtype, gradient), {})
        outputs = None if gradient else self._records.answers.get(id(arguments))
        if outputs is None:
            outputs = self._subject.call(spec, arguments, trial.expectation.cotangents).outputs
            if not gradient:
                self._records.note(arguments, outputs)
        return replace(trial, outputs=outputs) if outputs.keys() & trial.expectation.outputs.keys() else None
