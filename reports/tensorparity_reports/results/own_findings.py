"""The user's own findings: reading them, applying them to a report, and noticing those that no longer hold."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from tensorparity_core.errors import UsageError
from tensorparity_reports.results import known_findings
from tensorparity_reports.results.model import BackendInfo, Finding, Incident, Report, Result

DEFAULT_FILE = Path("tensorparity-findings.toml")


@dataclass(frozen=True)
class OwnFindings:
    path: Path | None = None  # None: the user has no file
    entries: list[Finding] = field(default_factory=list)

    def after(self, shipped: Iterable[Finding]) -> list[Finding]:
        """A plugin's findings, then these. An entry with the id of a plugin's replaces it."""
        return list({finding.id: finding for finding in (*shipped, *self.entries)}.values())


def load(named: str | Path | None) -> OwnFindings:
    """A file that the user names must exist. The default one need not."""
    if named is None and not os.path.lexists(DEFAULT_FILE):
        return OwnFindings()
    path = DEFAULT_FILE if named is None else Path(named)
    if not path.exists():
        raise UsageError(
            f"The findings file {path} does not exist. `tensorparity accept DIR --findings FILE` writes one."
        )
    entries = known_findings.read(path)
    for name, times in Counter(entry.id for entry in entries).items():
        if times > 1:
            raise UsageError(f"{path} has {times} findings with the id {name!r}. Give each its own.")
    for entry in entries:
        if "not_run" in entry.statuses:
            raise UsageError(f"{path}: {entry.id!r} lists the status not_run, which cannot be accepted. Remove it.")
    return OwnFindings(path, entries)


def applied(report: Report, own: OwnFindings) -> Report:
    """The report as if its run had had these findings in place of the user's findings that it did have."""
    if own.path is None:
        return report
    replaced = set(report.own_findings)
    shipped = [finding for finding in report.findings if finding.id not in replaced]
    findings = [f for f in own.after(shipped) if any(known_findings.names(f, b.name) for b in report.backends)]
    index = known_findings.Index(findings)
    versions = {backend.key: backend.versions for backend in report.backends}

    def mark(result: Result) -> Result:
        blank = replace(result, known=False, finding=None, other_version=False)
        return index.mark(blank, versions[result.key[:2]])

    explained = {(*result.key, result.status): mark(result).finding for result in incidents(report)}

    def explain(backend: BackendInfo) -> BackendInfo:
        key = backend.key
        return replace(
            backend, incidents=[replace(i, finding=explained[*key, i.case, i.status]) for i in backend.incidents]
        )

    kept = {finding.id for finding in findings}
    return replace(
        report,
        results=[mark(result) for result in report.results],
        backends=[explain(backend) for backend in report.backends],
        findings=findings,
        findings_file=str(own.path),
        own_findings=[entry.id for entry in own.entries if entry.id in kept],
    )


def incidents(report: Report) -> list[Result]:
    """The report's incidents, in the form that findings are matched against."""
    results = {result.key: result for result in report.results}
    return [
        _as_result(incident, results[*backend.key, incident.case])
        for backend in report.backends
        for incident in backend.incidents
    ]


def _as_result(incident: Incident, result: Result) -> Result:
    return replace(
        result,
        status=incident.status,
        message=incident.message,
        known=incident.finding is not None,
        error_ratio=None,
        cause=None,
        suspects=[],
        symptom=None,
        failed_outputs=[],
        convention=None,
        size=None,
    )


def outdated(findings: Sequence[Finding], results: Iterable[Result]) -> defaultdict[str, list[Result]]:
    """By finding's id, the results that it is about and no longer describes.

    A pattern promises a failure in only some of its cases, so it is outdated when it covers none. Crashes and time-outs
    depend on luck, so their absence shows nothing.
    """
    index = known_findings.Index(f for f in findings if not {"crash", "timeout"}.intersection(f.statuses))
    covered, uncovered = defaultdict(set), defaultdict(list)
    for result in results:
        for finding in index.about(result) if result.status not in ("unsupported", "not_run") else ():
            if index.describes(finding, result):
                covered[finding.id].add(result.case)
            elif finding.modes or not result.other_mode:  # one that names no mode was seen in the default one
                uncovered[finding.id].append(result)

    found = defaultdict(list)
    for finding in findings:
        exact, still = set(finding.cases), covered[finding.id]
        for result in uncovered[finding.id]:
            if result.case not in still and (glob.escape(result.case) in exact or not still):
                found[finding.id].append(result)
    return found


def stale(report: Report) -> Iterator[tuple[Finding, list[Result]]]:
    """Each of the user's entries whose cases ran and no longer end that way, changed conventions apart."""
    own = _entries(report)
    by_finding = outdated(own, report.results)
    for finding in own:
        results = [r for r in by_finding[finding.id] if not (_pins_convention(finding) and r.status == "observed")]
        if results:
            yield finding, results


def unbounded(report: Report) -> defaultdict[str, list[Result]]:
    """By id, the wrong answers that one of the user's entries covers and would cover however wrong they became."""
    loose = {finding.id: finding for finding in _entries(report) if not _bounds_the_answer(finding)}
    index = known_findings.Index(loose.values())
    found = defaultdict(list)
    for result in report.results:
        finding = loose.get(result.finding or "")
        wrong_answer = result.status == "mismatch" and result.symptom != "accepted"
        if finding and wrong_answer and not index.has_size(finding, result):
            found[finding.id].append(result)
    return found


def changed_conventions(report: Report) -> Iterator[tuple[Finding, Result]]:
    pins = known_findings.Index(filter(_pins_convention, report.findings))
    for result in report.results:
        if result.status == "observed" and not result.known:
            yield from ((pin, result) for pin in pins.about(result) if pin.convention != result.convention)


def _entries(report: Report) -> list[Finding]:
    own = set(report.own_findings)
    return [finding for finding in report.findings if finding.id in own]


def _bounds_the_answer(finding: Finding) -> bool:
    named = finding.cause not in (None, known_findings.UNEXPLAINED)
    return named or bool(finding.reproduced_by) or finding.max_error_ratio is not None


def _pins_convention(finding: Finding) -> bool:
    return finding.convention is not None and "observed" in finding.statuses
