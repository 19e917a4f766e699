"""The cases without a standard answer, and who does what in them."""

from dataclasses import dataclass

from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import Report, Result


@dataclass(frozen=True)
class OpenCase:
    case: str
    camps: dict[str, list[Result]]  # by convention, the most common first

    def followers(self, convention: str) -> list[str]:
        return [result.label for result in self.camps[convention]]


def by_case(report: Report) -> list[OpenCase]:
    """Those in which some backend returns come before those in which every backend raises."""
    answers = [r for r in report.results if r.kind == "open" and r.status in ("observed", "crash", "timeout")]
    found = []
    for case, results in grouped(answers, by=lambda result: result.case).items():
        camps = grouped(results, by=lambda result: result.convention or result.status)
        found.append(OpenCase(case, dict(sorted(camps.items(), key=lambda item: -len(item[1])))))
    return sorted(found, key=lambda item: all(name.startswith("raises ") for name in item.camps))


def disagreements(report: Report) -> list[OpenCase]:
    return [item for item in by_case(report) if len(item.camps) > 1]
