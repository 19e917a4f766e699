"""The cases without a standard answer, and who does what in them."""

from collections import defaultdict
from dataclasses import dataclass

from tensorparity_reports.results.model import Report, Result


@dataclass(frozen=True)
class OpenCase:
    case: str
    camps: dict[str, list[Result]]  # by convention, the most common first

    def followers(self, convention: str) -> list[str]:
        return [result.label for result in self.camps[convention]]


def by_case(report: Report) -> list[OpenCase]:
    """Those in which some backend returns come before those in which every backend raises."""
    camps: defaultdict[str, defaultdict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results:
        if result.kind == "open" and result.status in ("observed", "crash", "timeout"):
            camps[result.case][result.convention or result.status].append(result)
    found = [
        OpenCase(case, dict(sorted(by_convention.items(), key=lambda item: -len(item[1]))))
        for case, by_convention in camps.items()
    ]
    return sorted(found, key=lambda item: all(name.startswith("raises ") for name in item.camps))


def disagreements(report: Report) -> list[OpenCase]:
    return [item for item in by_case(report) if len(item.camps) > 1]
