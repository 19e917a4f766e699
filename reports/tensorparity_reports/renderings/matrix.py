"""Results counted by spec and backend."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import BackendInfo, Report, Result, Route

# The one that matters most comes first.
WORDS = {
    "new": "FAIL",
    "not_run": "not run",
    "known": "known",
    "pass": "pass",
    "inconclusive": "inconclusive",
    "observed": "observed",
    "unsupported": "unsupported",
}
ROUTES: dict[Route, str] = {
    "fallback": "fell back",
    "eager": "not compiled",
    "compiled": "compiled",
    "native": "native",
    "generic": "generic",
}


def outcome(result: Result) -> str:
    """The status, with the failures that ran divided into "new" and "known" instead."""
    if not result.failed or result.status == "not_run":
        return result.status
    return "known" if result.known else "new"


@dataclass(frozen=True)
class MatrixCell:
    results: list[Result]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(map(outcome, self.results))

    @property
    def routes(self) -> dict[Route, int]:
        """How many results each kind of kernels computed, where there is evidence."""
        counts = Counter(result.route for result in self.results)
        return {route: counts[route] for route in ROUTES if counts[route]}

    @property
    def state(self) -> str:
        """The outcome that matters most."""
        return next((name for name in WORDS if self.counts[name]), "absent")

    @property
    def shown(self) -> list[str]:
        """The outcomes that the page counts. Observed and unsupported ones count only where there is nothing else."""
        return [name for name in WORDS if self.counts[name] and name not in ("observed", "unsupported")] or [self.state]

    @property
    def text(self) -> str:
        if self.state in ("unsupported", "absent"):
            return "-"
        bulk = "pass" if self.counts["pass"] else "observed"
        shown = {"new": ["new", "not_run"], "known": [bulk, "known"]}.get(self.state, [self.state])
        return ", ".join(f"{self.counts[name]:,} {WORDS[name]}" for name in shown if self.counts[name])

    @property
    def short_text(self) -> str:
        """For a narrow table, in which a star stands for known findings."""
        return f"{self.counts['pass']:,} pass*" if self.state == "known" and self.counts["pass"] else self.text


@dataclass(frozen=True)
class Matrix:
    backends: list[BackendInfo]
    rows: dict[str, list[MatrixCell]]  # by spec, a cell for each backend

    @property
    def failing_first(self) -> list[tuple[str, list[MatrixCell]]]:
        return sorted(self.rows.items(), key=lambda row: not any(cell.state == "new" for cell in row[1]))

    @property
    def totals(self) -> list[MatrixCell]:
        columns = zip(*self.rows.values(), strict=True)
        return [MatrixCell([result for cell in column for result in cell.results]) for column in columns]


def matrix(report: Report) -> Matrix:
    """A backend that never started has no column: a notice says why."""
    cells = grouped(report.results, by=lambda result: (result.spec, *result.key[:2]))
    ran = {r.key[:2] for r in report.results if r.status not in ("not_run", "unsupported")}
    backends = [b for b in report.backends if b.state == "ready" or b.key in ran]
    specs = dict.fromkeys(result.spec for result in report.results) if backends else {}
    return Matrix(backends, {spec: [MatrixCell(cells[spec, *b.key]) for b in backends] for spec in specs})
