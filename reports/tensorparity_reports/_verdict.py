"""What a report amounts to."""

from tensorparity_reports._model import BackendInfo, Report


def unmet_requirements(report: Report) -> list[tuple[BackendInfo, str]]:
    """Each backend and required spec without a pass."""
    passed = {(r.backend, r.device, r.spec) for r in report.results if r.status == "pass"}
    return [
        (backend, spec)
        for backend in report.backends
        for spec in report.required
        if backend.state == "ready" and (backend.name, backend.device, spec) not in passed
    ]


def nothing_judged(report: Report) -> bool:
    return all(result.status in ("unsupported", "inconclusive") for result in report.results)


def exit_status(report: Report) -> int:
    if report.interrupted:
        return 130
    if nothing_judged(report) or any(backend.state == "failed" for backend in report.backends):
        return 2
    incidents = [incident for backend in report.backends for incident in backend.incidents if not incident.finding]
    return int(bool(incidents or unmet_requirements(report) or any(result.unexpected for result in report.results)))
