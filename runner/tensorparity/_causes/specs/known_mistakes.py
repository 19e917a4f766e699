"""Finds the cause of a wrong answer by putting further questions to the backend. A wrong cause is worse than none."""

from dataclasses import dataclass, field

from tensorparity._causes.specs import causes, precision
from tensorparity._causes.specs.asking import CaseAsker
from tensorparity._causes.specs.causes import AnsweredCall
from tensorparity._judge.comparison import compare, distance
from tensorparity._judge.outcome import LOWER_PRECISION, Diagnosis
from tensorparity._oracles import drawing
from tensorparity_core.dtypes import narrower
from tensorparity_core.expected import THRESHOLD
from tensorparity_specs import Mistake
from tensorparity_specs.internal.evaluation import resident
from tensorparity_specs.internal.suite import Instance

_ENOUGH_CASES = 8


@dataclass
class Record:
    """How a mistake fares as the explanation of a backend, over the value cases of one dtype."""

    fits: set[str] = field(default_factory=set)
    absent: str = ""  # a case that would show it, and in which the backend is right
    contradicted: bool = False  # in an ordinary case the backend is wrong in another way
    doubts: int = 0  # extreme cases that fail in another way, which a second defect could also explain
    unexplained: int = 0  # ordinary cases that fail although the mistake would not show in them

    @property
    def refuted(self) -> bool:
        outweighed = self.doubts > 0 and self.doubts >= len(self.fits)
        return self.contradicted or outweighed or self.unexplained > len(self.fits)

    def add(self, mistake: Mistake, instance: Instance, probe: AnsweredCall) -> None:
        right = distance(probe.expectation, probe.outputs) <= THRESHOLD
        if right and self.absent:  # it has nothing more to tell
            return
        extreme = not right and (
            "values" in instance.case.options or compare(probe.expectation, probe.outputs).symptom == "non-finite"
        )
        if not right and causes.fits(mistake, probe):
            self.fits.add(instance.id)
        elif not causes.shows(mistake, probe):
            self.unexplained += not (right or extreme)
        elif right:
            self.absent = self.absent or instance.id
        elif extreme:
            self.doubts += 1
        else:
            self.contradicted = True


class KnownMistakes:
    """Tries a spec's known mistakes on one wrong answer."""

    def __init__(self, instance: Instance, asker: CaseAsker) -> None:
        self._instance, self._asker, self._records = instance, asker, asker.records
        self._forward: AnsweredCall | None = None  # the forward pass of a gradient case, once it has been asked for

    def reproduced_by(self, answered: AnsweredCall) -> list[str]:
        """The known mistakes under which this answer would pass, whatever the backend does in other cases."""
        return causes.reproduced_by(self._candidates(answered), answered)

    def diagnose(self, answered: AnsweredCall) -> Diagnosis:
        """It has a cause, or suspects, or neither."""
        found = self._on_this_case(answered)
        standing = self._on_the_others(found)
        names = sorted({mistake.name for mistake in standing})
        if len(names) == 1 and all(spared := [self._record(mistake).absent for mistake in standing]):
            clue = f"Only some of the code has this mistake: {spared[0]} would show it too, and passes."
            return Diagnosis(names[0], clues=[clue])
        if names:
            return Diagnosis(names[0]) if len(names) == 1 else Diagnosis(suspects=names)
        rounded = not answered.spec.exact and any(
            self._rounds_to(dtype, answered) for dtype in narrower(answered.dtype)
        )
        return Diagnosis(LOWER_PRECISION if rounded else None)

    def _candidates(self, answered: AnsweredCall) -> list[Mistake]:
        """A mistake must fit the forward pass too, which is also the cheap way to rule most of them out."""
        mistakes = causes.predictable(answered.spec, answered.dtype)
        if not self._records.thorough:
            mistakes = [mistake for mistake in mistakes if (answered.dtype, mistake) not in self._records.refuted]
        if answered.expectation.cotangents and self._forward is None:
            self._forward = self._asker.ask(answered.arguments)
        if not self._records.thorough:
            self._note_refuted(mistakes, self._forward or answered)
        return causes.plausible(mistakes, self._forward) if self._forward else mistakes

    def _note_refuted(self, mistakes: list[Mistake], answered: AnsweredCall) -> None:
        """Those that this case would set aside in `Record.add` need not be tried on any other."""
        ordinary = "values" not in self._instance.case.options and isinstance(answered.arguments, drawing.Drawn)
        if not ordinary or "generated" in self._instance.tags or answered.expectation.cotangents:
            return
        if compare(answered.expectation, answered.outputs).symptom == "values":
            near = causes.plausible(mistakes, answered)
            shown = [mistake for mistake in mistakes if mistake not in near and causes.shows(mistake, answered)]
            self._records.refuted |= {(answered.dtype, mistake) for mistake in shown}

    def _on_this_case(self, answered: AnsweredCall) -> list[Mistake]:
        found = causes.reproducing(self._candidates(answered), answered)
        if not all(map(self._is_established, found)):
            # Few or exact outputs can match by chance, so it must also predict the answer to other values.
            redrawn = self._asker.ask(drawing.draw(self._instance, (self._asker.seed, "confirmation")))
            found = causes.plausible(found, redrawn) if redrawn else []
        return found

    def _is_established(self, mistake: Mistake) -> bool:
        """So many cases have its answer that fresh inputs would add nothing."""
        return not self._instance.spec.exact and len(self._record(mistake).fits) >= _ENOUGH_CASES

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
            for other, probe in self._asker.value_cases():
                record.add(mistake, other, probe)
                if record.contradicted:
                    break
            self._records.mistakes[key] = record
        found: Record = self._records.mistakes[key]
        return found

    def _rounds_to(self, dtype: str, answered: AnsweredCall) -> bool:
        large = resident(answered.arguments)  # too large to send again with a nudge, so the other case is nudged
        if large and precision.residual(dtype, answered) is None:
            return False
        if not large and not precision.erratic(dtype, answered, self._asker.subject):
            return False
        # A cast spoils every case alike, whereas an ill-conditioned formula loses digits only on some.
        other = next((i for i in self._asker.cases(self._instance.case.kind) if i.id != self._instance.id), None)
        if other is None:
            return False
        probe = self._asker.ask(drawing.draw(other, self._asker.seed), gradient=bool(answered.expectation.cotangents))
        if probe is None or precision.residual(dtype, probe) is None:
            return False
        return not large or precision.erratic(dtype, probe, self._asker.subject)
