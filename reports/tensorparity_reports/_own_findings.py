"""The user's own findings: reading them, applying them to a report, and noticing those that no longer hold."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from tensorparity_reports import _findings
from tensorparity_reports._errors import UsageError
from tensorparity_reports._model import BackendInfo, Finding, Incident, Report, Result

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
    entries = _findings.read(path)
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
    shipped = [finding for finding in report.findings if finding.id not in report.own_findings]
    findings = [f for f in own.after(shipped) if any(_findings.names(f, b.name) for b in report.backends)]
    backends = {(backend.name, backend.device): backend for backend in report.backends}

    def mark(result: Result) -> Result:
        blank = replace(result, known=False, finding=None, other_version=False)
        return _findings.apply(findings, blank, backends[result.backend, result.device])

    def explain(incident: Incident, backend: BackendInfo) -> Incident:
        return replace(incident, finding=mark(as_result(incident, backend, report)).finding)

    return replace(
        report,
        results=[mark(result) for result in report.results],
        backends=[replace(b, incidents=[explain(incident, b) for incident in b.incidents]) for b in report.backends],
        findings=findings,
        findings_file=str(own.path),
        own_findings=[entry.id for entry in own.entries if entry in findings],
    )


def as_result(incident: Incident, backend: BackendInfo, report: Report) -> Result:
    """An incident in the form that findings are matched against."""
    result = next(r for r in report.results if r.key == (backend.name, backend.device, incident.case))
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
    )


def outdated(finding: Finding, results: Iterable[Result]) -> list[Result]:
    """The results that the finding is about and no longer describes.

    A pattern promises a failure in only some of its cases, so it is outdated when it covers none. Crashes and time-outs
    depend on luck, so their absence shows nothing.
    """
    if {"crash", "timeout"}.intersection(finding.statuses):
        return []
    ran = [r for r in results if r.status not in ("unsupported", "not_run") and _findings.selects(finding, r)]
    covered = {result.case for result in ran if _findings.covers(finding, result)}
    exact = set(finding.cases)
    return [r for r in ran if r.case not in covered and (glob.escape(r.case) in exact or not covered)]


def stale(report: Report) -> Iterator[tuple[Finding, list[Result]]]:
    """Each of the user's entries whose cases ran and no longer end that way, changed conventions apart."""
    for finding in report.findings:
        results = outdated(finding, report.results) if finding.id in report.own_findings else []
        if results := [r for r in results if not (_pins_convention(finding) and r.status == "observed")]:
            yield finding, results


def changed_conventions(report: Report) -> Iterator[tuple[Finding, Result]]:
    pins = list(filter(_pins_convention, report.findings))
    for result in report.results:
        if result.status == "observed" and not result.known:
            yield from ((p, result) for p in pins if p.convention != result.convention and _findings.selects(p, result))


def _pins_convention(finding: Finding) -> bool:
    return finding.convention is not None and "observed" in finding.statuses
