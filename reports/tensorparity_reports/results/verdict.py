"""What a report amounts to."""

from collections.abc import Sequence

from tensorparity_reports.results import own_findings
from tensorparity_reports.results.compared import MODEL
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import OWN_INPUTS, BackendInfo, Report, Result

_UNJUDGED = ("unsupported", "inconclusive")


def exit_status(report: Report) -> int:
    if report.interrupted:
        return 130
    if nothing_judged(report) or any(backend.state == "failed" for backend in report.backends):
        return 2
    incidents = [incident for backend in report.backends for incident in backend.incidents if not incident.finding]
    if incidents or unmet_requirements(report) or any(result.unexpected for result in report.results):
        return 1
    if unchecked(report) or holes(report) or unjudged_backends(report) or missing_shards(report):
        return 2
    if report.strict and (new_gaps(report) or own_findings.unbounded(report)):
        return 1
    return 0


def unmet_requirements(report: Report) -> list[tuple[BackendInfo, str]]:
    """Each backend and required spec without a pass."""
    passed = {(*r.key[:2], r.spec) for r in report.results if r.status == "pass"}
    return [
        (backend, spec)
        for backend in report.backends
        for spec in report.required
        if backend.state == "ready" and (*backend.key, spec) not in passed
    ]


def only_observed(results: Sequence[Result]) -> bool:
    """Whether these are all open cases, which have no answer to judge by, and some of them ran."""
    return all(result.kind == "open" for result in results) and any(r.status == "observed" for r in results)


def nothing_judged(report: Report) -> bool:
    """Someone who selects open cases alone asks for no verdict, unless they add --strict."""
    return _none_judged(report.results) and (report.strict or not only_observed(report.results))


def unjudged_backends(report: Report) -> dict[str, list[Result]]:
    """The results of each that the user named, and that had no case judged. A lone shard leaves that to the merge."""
    results = grouped(report.results, by=lambda result: result.backend)
    named = [b.name for b in report.backends if b.named and b.state == "ready" and not b.missing_shards]
    return {name: results[name] for name in named if _none_judged(results[name]) and not only_observed(results[name])}


def _none_judged(results: Sequence[Result]) -> bool:
    return all(result.status in (*_UNJUDGED, "observed") for result in results)


def missing_shards(report: Report) -> list[BackendInfo]:
    """The backends of a merged report that lack some of their shards."""
    return [b for b in report.backends if report.merged and b.state == "ready" and b.missing_shards]


def gaps(report: Report) -> list[Result]:
    """The cases left unjudged in the specs that a backend implements, or that the user asked for by name."""
    asked = {*report.required, *report.asked}
    implemented = {(*b.key, spec) for b in report.backends for spec in b.specs}
    ready = {b.key for b in report.backends if b.state == "ready"}

    def is_expected(result: Result) -> bool:
        if (*result.key[:2], result.spec) in implemented:
            return not result.unclaimed  # an argument that its spec gained later takes no pass away
        return result.spec in asked

    unjudged = (r for r in report.results if r.status in _UNJUDGED and r.kind != "open" and r.key[:2] in ready)
    return list(filter(is_expected, unjudged))


def new_gaps(report: Report) -> list[Result]:
    return [result for result in gaps(report) if not result.known]


def holes(report: Report) -> list[Result]:
    """The results of a comparison that neither pass nor fail. A model passes only without any."""
    return [r for r in report.results if r.spec == MODEL and r.status in _UNJUDGED and not r.known]


def unchecked(report: Report) -> list[Result]:
    """Of the user's own inputs: what no backend took, and the batches that a backend skipped among others."""
    own = [result for result in report.results if OWN_INPUTS in result.tags]
    taken = [result for result in own if result.status != "unsupported"]
    cases, series = {r.case for r in taken}, {(*r.key[:2], r.dtype, r.kind) for r in taken}
    return [
        r for r in own if r.status == "unsupported" and (r.case not in cases or (*r.key[:2], r.dtype, r.kind) in series)
    ]
