"""The cases without a standard answer, and who does what in them."""

from collections import defaultdict
from dataclasses import dataclass

from tensorparity_reports._model import Report, Result, label


@dataclass(frozen=True)
class Disagreement:
    case: str
    camps: dict[str, list[Result]]  # by convention, the most common first

    def followers(self, convention: str) -> list[str]:
        return [label(result.backend, result.device) for result in self.camps[convention]]


def disagreements(report: Report) -> list[Disagreement]:
    """Those in which results differ come before those in which every backend raises, each its own exception."""
    camps: defaultdict[str, defaultdict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results:
        if result.kind == "open" and result.status in ("observed", "crash", "timeout"):
            camps[result.case][result.convention or result.status].append(result)
    found = [
        Disagreement(case, dict(sorted(by_convention.items(), key=lambda item: -len(item[1]))))
        for case, by_convention in camps.items()
        if len(by_convention) > 1
    ]
    return sorted(found, key=lambda item: all(name.startswith("raises ") for name in item.camps))
