"""One hypothesis for all that a backend gets wrong in one spec and dtype. A wrong cause is worse than none."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from tensorparity._causes.search import beam
from tensorparity._causes.search.budget import Budget
from tensorparity._causes.specs import varying
from tensorparity._causes.specs.asking import CaseAsker
from tensorparity._causes.specs.experiment import CaseExperiment, is_unstable
from tensorparity._oracles import drawing
from tensorparity_core.dtypes import WIDE
from tensorparity_core.suspects import Hypothesis
from tensorparity_specs.internal import suspects
from tensorparity_specs.internal.evaluation import map_floats, resident

_MOST_RIVALS = 12  # hypotheses that fit one case, and are tried on the others
_MOST_COMPLETED = 2  # of those, where the others refute them all
_MOST_FAILED = 2  # searches that find nothing
_TELLING = 32  # elements of an answer; many mistakes give the same few
_LARGEST = 2**16  # elements of a user's own arguments that are searched on


class SpecSurvey:
    def __init__(self, asker: CaseAsker, budget: Budget, earlier: "SpecSurvey | None") -> None:
        """Puts all value cases to the backend. `earlier` is of float32, where the noise hides least."""
        self.probes: list[CaseExperiment] = []
        for instance, answered in asker.value_cases():
            budget.check()
            self.probes.append(CaseExperiment(answered, budget, instance))
        self.probes.sort(key=_turn)
        self.hypothesis: Hypothesis = ()
        self.clues: list[str] | None = None
        self.likeliest: dict[tuple[str, ...], list[suspects.Suspect]] = {}  # by the names of some tied suspects
        self._asker, self._budget = asker, budget
        self._failed: list[CaseExperiment] = []
        if earlier and earlier.hypothesis and self._support(earlier.hypothesis) is not None:
            self.hypothesis = earlier.hypothesis
        if earlier and any(
            not probe.extreme for probe in earlier._failed
        ):  # ordinary cases stay unexplained even there
            return
        for probe in self.probes:
            if probe.wrong and len(self._failed) < _MOST_FAILED and not probe.fits(self.hypothesis):
                self._extend(probe)

    def explain(self, probe: CaseExperiment, asker: CaseAsker) -> Hypothesis:
        """The hypothesis, once unusual inputs have had a search of their own."""
        self._asker = asker
        if not probe.fits(self.hypothesis) and self._is_worth_a_search(probe):
            self._extend(probe)
        return self.hypothesis

    def _is_worth_a_search(self, probe: CaseExperiment) -> bool:
        surveyed = any(other.answered.arguments is probe.answered.arguments for other in self.probes)
        if surveyed or probe.instance or resident(probe.answered.arguments) or len(self._failed) >= _MOST_FAILED:
            return False
        return _size(probe) <= _LARGEST

    def _extend(self, probe: CaseExperiment) -> None:
        best: tuple[int, Hypothesis] = (0, ())
        rivals = list[Hypothesis]()

        def candidates() -> Iterator[Hypothesis]:
            for rival in islice(self._rivals(probe, self.hypothesis), _MOST_RIVALS):
                rivals.append(rival)
                yield rival
            for rival in rivals[:_MOST_COMPLETED] if not best[0] else ():
                yield from self._completed(rival)

        for hypothesis in candidates():
            support = self._support(hypothesis, probe)
            if support is not None and support > best[0] and (support > 2 or self._predicts(hypothesis, probe)):
                best = support, hypothesis
                if all(other.fits(hypothesis) for other in self.probes if other.wrong):
                    break
        if best[0]:
            self.hypothesis = best[1]
        else:
            self._failed.append(probe)

    def _completed(self, hypothesis: Hypothesis) -> Iterator[Hypothesis]:
        """A mistake that gives some answers exactly may be joined by a second one in the others."""
        left = [probe for probe in self.probes if not probe.fits(hypothesis)]
        if left and all(probe.wrong for probe in left) and not left[0].extreme:
            yield from islice(self._rivals(left[0], hypothesis, most=1), _MOST_RIVALS)

    def _rivals(self, probe: CaseExperiment, assumed: Hypothesis, most: int = 3) -> Iterator[Hypothesis]:
        answered = probe.answered

        def lineup(given: Hypothesis) -> list[suspects.Suspect]:
            found = suspects.lineup(answered.spec, answered.arguments, answered.dtype, given)
            return [suspect for suspect in found if not is_unstable((suspect,))]

        rare = [(*assumed, suspects.known(mistake)) for mistake in answered.spec.rare_mistakes]
        # Half precision's noise would let a few mistakes together imitate any other.
        most = most if answered.dtype in WIDE or answered.spec.exact else min(most, 2)
        yield from (hypothesis for hypothesis in rare if is_unstable(hypothesis[-1:]) and probe.fits(hypothesis))
        found = False
        for hypothesis in beam.explanations(lineup, probe.miss, assumed, most):
            found = True
            yield hypothesis
        if not found:  # the beam goes by the reference's noise, and a mistake can make its results far noisier
            yield from (hypothesis for hypothesis in rare if not is_unstable(hypothesis) and probe.fits(hypothesis))

    def _support(self, hypothesis: Hypothesis, own: CaseExperiment | None = None) -> int | None:
        """How many wrong answers it accounts for. None where a case refutes it."""
        probes = list(dict.fromkeys([*([own] if own else []), *self.probes]))
        support = doubts = 0
        for probe in probes:
            if probe.fits(hypothesis):
                support += probe.wrong
            elif probe.shows(hypothesis) or (probe.wrong and probe.fits(self.hypothesis)):
                if not (probe.wrong and probe.extreme):
                    return None
                doubts += 1
        if is_unstable(hypothesis):
            sizes = {probe.is_as_noisy_as(hypothesis) for probe in probes}
            return support if True in sizes and False not in sizes else None
        return support if doubts < support or not doubts else None

    def _predicts(self, hypothesis: Hypothesis, probe: CaseExperiment) -> bool:
        """One or two answers can match by chance, so it must also give the answer to other values."""
        arguments = next(varying.variations(probe.answered.arguments, probe.answered.dtype))
        if probe.instance:
            arguments = drawing.draw(probe.instance, (self._asker.seed, "confirmation"))
        again = self._asker.ask(arguments)
        return again is not None and CaseExperiment(again, self._budget).fits(hypothesis)


def _size(probe: CaseExperiment) -> int:
    sizes: list[int] = []
    map_floats(lambda array: sizes.append(array.size) or array, probe.answered.arguments)  # type: ignore[func-returns-value]
    return sum(sizes) + sum(array.size for array in probe.answered.outputs.values())


def _turn(probe: CaseExperiment) -> tuple[object, ...]:
    """Ordinary cases come first, and of those the small ones that still tell mistakes apart."""
    answers = probe.answered.outputs.values()
    finite = all(np.isfinite(array.astype(np.float64)).all() for array in answers)
    shapes = [array.shape for array in answers if array.ndim]
    plain = any(1 in shape[-1:] or len(set(shape)) < min(len(shape), 2) for shape in shapes)
    return probe.extreme, not finite, sum(array.size for array in answers) < _TELLING, plain, _size(probe)
