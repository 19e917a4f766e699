"""What carries a plan out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from tensorparity._execution.planning.plan import Plan
from tensorparity._execution.scheduling import fan_out
from tensorparity_reports.results.model import Part, Report
from tensorparity_specs import Spec


class Engine:
    """This one fans the cases out to workers. A checkpoint has its own."""

    writes_logits = False

    def __init__(
        self,
        warnings: Sequence[str] = (),
        part: Part | None = None,
        narrowed_by: Sequence[str] = (),
        asked: Sequence[str] = (),
    ) -> None:
        self._warnings = warnings
        self._parts = [part] if part else []
        self._narrowed_by = list(narrowed_by)
        self._asked = list(asked)

    def execute(self, plan: Plan, specs: Mapping[str, Spec], jobs: int | None) -> int:
        """Appends the results to the journal, and returns how many workers it took."""
        return fan_out.execute(plan, specs, jobs)

    def completed(self, report: Report, folder: Path) -> Report:
        """The report, with what only the engine knows. It is called after an interruption too."""
        return msgspec.structs.replace(
            report,
            warnings=[*self._warnings, *report.warnings],
            backends=[msgspec.structs.replace(backend, parts=self._parts) for backend in report.backends],
            narrowed_by=self._narrowed_by,
            asked=self._asked,
        )
