"""Finds the cause of a wrong answer by putting further questions to the backend. A wrong cause is worse than none."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from tensorparity._judging import causes, precision
from tensorparity._judging.causes import Trial
from tensorparity._judging.expectations import expect
from tensorparity._process.answer import Subject
from tensorparity_specs import Mistake
from tensorparity_specs._dtypes import narrower
from tensorparity_specs._spec import Arguments
from tensorparity_specs._suite import Instance, instances

_MOST_PROBES = 16


class Diagnosis:
    def __init__(self, instance: Instance, seed: int, subject: Subject) -> None:
        self._instance = instance
        self._seed = seed
        self._subject = subject

    def of(self, trial: Trial) -> dict[str, Any]:
        """The fields of a Result that say why: `cause`, `suspects`, or neither."""
        names = sorted({mistake.name for mistake in self._mistakes(trial)})
        if names:
            return {"cause": names[0]} if len(names) == 1 else {"suspects": names}
        rounded = not trial.spec.exact and any(self._rounds_to(dtype, trial) for dtype in narrower(trial.dtype))
        return {"cause": causes.LOWER_PRECISION} if rounded else {}

    def _mistakes(self, trial: Trial) -> list[Mistake]:
        found = causes.predictable(trial.spec, trial.dtype)
        # The mistake must fit the forward pass too, which is also the cheap way to rule most of them out.
        if trial.expectation.cotangents and (forward := self._ask(trial.arguments, gradient=False)):
            found = causes.plausible(found, forward)
        if found := causes.reproducing(found, trial):
            # Few or exact outputs can match by chance, so it must also predict the answer to other values.
            redrawn = self._ask(self._instance.arguments((self._seed, "confirmation")), gradient=False)
            found = causes.plausible(found, redrawn) if redrawn else []
        # Mistakes that are the same thing on this case part ways on others.
        for other in islice(self._others("value"), _MOST_PROBES):
            if len({mistake.name for mistake in found}) < 2:
                break
            if probe := self._ask(other.arguments(self._seed), gradient=False):
                if not (left := causes.plausible(found, probe)):
                    break
                found = left
        return found

    def _rounds_to(self, dtype: str, trial: Trial) -> bool:
        if not precision.erratic(dtype, trial, self._subject):
            return False
        # A cast spoils every case alike, whereas an ill-conditioned formula loses digits only on some.
        if (other := next(self._others(self._instance.case.kind), None)) is None:
            return False
        probe = self._ask(other.arguments(self._seed), bool(trial.expectation.cotangents))
        return probe is not None and precision.residual(dtype, probe) is not None

    def _others(self, kind: str) -> Iterator[Instance]:
        own = self._instance
        return (i for i in instances(own.spec) if (i.dtype, i.case.kind) == (own.dtype, kind) and i.id != own.id)

    def _ask(self, arguments: Arguments, gradient: bool) -> Trial | None:
        spec, dtype = self._instance.spec, self._instance.dtype
        trial = Trial(spec, dtype, arguments, expect(spec, arguments, dtype, gradient), {})
        outputs = self._subject.call(spec, arguments, trial.expectation.cotangents).outputs
        return replace(trial, outputs=outputs) if outputs.keys() & trial.expectation.outputs.keys() else None
