"""What differs between a backend's eager and compiled runs of the same cases."""

from collections import defaultdict

from tensorparity_reports.results.compared import COMPILED
from tensorparity_reports.results.model import Report, Result, label


def failing_only_when_compiled(report: Report) -> dict[str, list[Result]]:
    """By backend and device, the compiled failures of cases that pass eagerly."""

    def twin(result: Result) -> tuple[str, ...]:
        case = result.case.replace(f"{COMPILED}/", "/") if report.model else result.case
        return result.backend, result.device, case

    compiled = [r for r in report.results if r.failed and r.status != "not_run" and r.mode == "compile"]
    passing = {twin(r) for r in report.results if compiled and r.status == "pass" and r.mode == "eager"}
    found = defaultdict(list)
    for result in compiled:
        if twin(result) in passing:
            found[label(result.backend, result.device)].append(result)
    return found
