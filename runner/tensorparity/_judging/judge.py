"""Decides the status of an answer, for specs, checkpoints and models alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorparity._judging.comparison import Comparison
from tensorparity_reports.results.coverage import Coverage
from tensorparity_reports.results.model import Location, Status, Symptom


class Fault(NamedTuple):
    """Something wrong that the outputs of one call do not show, such as a changed input."""

    symptom: Symptom
    message: str


@dataclass(frozen=True)
class Verdict:
    status: Status
    coverage: Coverage
    message: str = ""
    symptom: Symptom | None = None
    error_ratio: float | None = None  # None where no finite one exists
    failed_outputs: list[str] = field(default_factory=list)
    location: Location | None = None

    @property
    def fields(self) -> dict[str, Any]:
        """As a Result holds them."""
        return {name: value for name, value in vars(self).items() if name != "status"}


def judge(comparison: Comparison, coverage: Coverage, faults: Sequence[Fault] = ()) -> Verdict:
    """An answer fails if it differs or has a fault. Otherwise it passes, unless its coverage has a hole."""
    ratio = comparison.ratio if math.isfinite(comparison.ratio) else None
    if faults or comparison.symptom:
        symptom, message = faults[0] if faults else (comparison.symptom, comparison.message)
        return Verdict("mismatch", coverage, message, symptom, ratio, comparison.failed_outputs, comparison.location)
    if coverage.holes:
        return Verdict("inconclusive", coverage, coverage.holes[0].reason, error_ratio=ratio)
    return Verdict("pass", coverage, comparison.message, error_ratio=ratio)
