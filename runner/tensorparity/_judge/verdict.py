"""The verdict on one case, for specs, checkpoints and models alike. Every status is decided in this file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from tensorparity._judge.comparison import Comparison
from tensorparity._subjects.process.answer import Died
from tensorparity_reports.results import failure_size
from tensorparity_reports.results.coverage import Coverage, Gap
from tensorparity_reports.results.model import Incident, Location, Size, Status, Symptom


class Fault(NamedTuple):
    """Something wrong that the outputs of one call do not show, such as a changed input."""

    symptom: Symptom
    message: str


@dataclass(frozen=True)
class Verdict:
    """Its fields go into the Result under the same names."""

    status: Status
    message: str = ""
    coverage: Coverage | None = None  # None where there was no answer to judge
    symptom: Symptom | None = None
    error_ratio: float | None = None  # None where no finite one exists
    failed_outputs: list[str] = field(default_factory=list)
    location: Location | None = None
    size: Size | None = None
    varies: bool = False
    log: str = ""
    convention: str | None = None
    unclaimed: bool = False

    def given(self, faults: Sequence[Fault], gaps: Sequence[Gap] = ()) -> "Verdict":
        """The verdict once later calls have shown these faults, or have left these gaps."""
        coverage = self.coverage or Coverage([], 0, [])
        coverage = msgspec.structs.replace(coverage, gaps=[*coverage.gaps, *gaps])
        again = judge(Comparison(math.inf, self.symptom, self.message), coverage, faults)
        return replace(self, status=again.status, message=again.message, coverage=coverage, symptom=again.symptom)


def judge(comparison: Comparison, coverage: Coverage, faults: Sequence[Fault] = ()) -> Verdict:
    """An answer fails if it differs or has a fault. Otherwise it passes, unless its coverage has a hole."""
    ratio = comparison.ratio if math.isfinite(comparison.ratio) else None
    if faults or comparison.symptom:
        symptom, message = faults[0] if faults else (comparison.symptom, comparison.message)
        return Verdict("mismatch", message, coverage, symptom, ratio, comparison.failed_outputs, comparison.location)
    if coverage.holes:
        return Verdict("inconclusive", coverage.holes[0].reason, coverage, error_ratio=ratio)
    return Verdict("pass", comparison.message, coverage, error_ratio=ratio)


def of_invalid_input(rejected: bool, message: str = "", convention: str | None = None) -> Verdict:
    if rejected:
        return Verdict("pass", message, convention=convention)
    return Verdict("mismatch", "accepted invalid input; it must raise", symptom="accepted")


def observed(message: str, convention: str | None) -> Verdict:
    """For an open case, which has no right answer."""
    return Verdict("observed", message, convention=convention)


def raised(message: str, log: str) -> Verdict:
    return Verdict("error", message, log=log, size=failure_size.of_exception(message))


def died(death: Died | Incident, message: str) -> Verdict:
    return Verdict(death.status, message, log=death.log)


def unsupported(message: str, unclaimed: bool = False) -> Verdict:
    return Verdict("unsupported", message, unclaimed=unclaimed)


def not_run(message: str, log: str = "") -> Verdict:
    return Verdict("not_run", message, log=log)
