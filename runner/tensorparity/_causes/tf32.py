"""Names TF32 as a cause by experiment: the same backend passes the same case once TF32 is off."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

from tensorparity._judge.outcome import LOWER_PRECISION, Outcome
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.backend import StartupError
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity_core.expected import THRESHOLD

_LARGEST_RATIO = THRESHOLD * 2**13  # TF32 keeps 13 bits fewer than float32


class Control:
    """A second process of a backend, with TF32 off. It starts at the first failure that TF32 could explain."""

    def __init__(self, start: Callable[[], RunningSubject]) -> None:
        self._start = start
        self._process: RunningSubject | None = None

    def blamed(self, found: Outcome, dtype: str, examine: Callable[[RunningSubject], Outcome]) -> Outcome:
        suspect = (dtype, found.verdict.symptom) == ("float32", "values")
        near = (found.verdict.error_ratio or math.inf) <= _LARGEST_RATIO
        if not (suspect and near and found.diagnosis.cause in (None, LOWER_PRECISION)):
            return found
        with contextlib.suppress(Died, StartupError):
            if not (self._process and self._process.alive):
                self.close()
                self._process = self._start()
            if examine(self._process).status == "pass":
                return replace(found, diagnosis=replace(found.diagnosis, cause="tf32", suspects=[]))
        return found

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process = None
