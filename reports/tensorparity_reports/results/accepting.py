"""Works out how a report changes the user's findings."""

import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tensorparity_core.text import listed, one_line
from tensorparity_reports.results import failure_size, findings_file, groups, known_findings, own_findings, verdict
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import DIGEST_TAG, BackendInfo, Finding, Report, Result, Size, label
from tensorparity_reports.results.own_findings import OwnFindings


@dataclass
class Changes:
    added: list[Finding] = field(default_factory=list)  # each with only the cases that it gained
    removed: list[Finding] = field(default_factory=list)  # each with only the cases that it lost
    sized: list[Finding] = field(default_factory=list)  # each with only the sizes that it gained
    stale: list[Finding] = field(default_factory=list)  # broader than this report can refute, so left alone
    not_run: int = 0


def accept(report: Report, path: Path, reason: str | None = None, conventions: bool = True) -> Changes:
    before = own_findings.load(path).entries if path.exists() else []
    changes = Changes(not_run=sum(result.status == "not_run" for result in report.results))
    outdated = own_findings.outdated(before, report.results)
    entries = [_pruned(entry, outdated[entry.id], changes) for entry in before]

    report = own_findings.applied(report, OwnFindings(path, entries))
    unbounded = own_findings.unbounded(report)
    entries = [_sized(entry, unbounded[entry.id], changes) for entry in entries]
    _add(entries, list(_drafts(report, reason, conventions)), report, reason, changes)
    if entries != before:
        findings_file.write(path, before, entries)
    return changes


def _is_narrow(entry: Finding) -> bool:
    """One run is complete evidence only about an entry for one backend and device."""
    return len(entry.backends) == len(entry.devices) == 1


def _pruned(entry: Finding, outdated: Sequence[Result], changes: Changes) -> Finding:
    """The entry without the cases that it names exactly and no longer describes."""
    lost = {glob.escape(result.case) for result in outdated if _is_narrow(entry)}.intersection(entry.cases)
    if lost:
        changes.removed.append(replace(entry, cases=sorted(lost)))
    elif outdated:
        changes.stale.append(entry)
    cases = [case for case in entry.cases if case not in lost]
    return replace(entry, cases=cases, sizes=[size for size in entry.sizes if glob.escape(size.case) not in lost])


def _sized(entry: Finding, unbounded: Sequence[Result], changes: Changes) -> Finding:
    """The entry with sizes for the cases that it names exactly and would accept at any size."""
    named = set(entry.cases) if _is_narrow(entry) else set()
    sizes = _sizes_of([result for result in unbounded if glob.escape(result.case) in named])
    if sizes:
        changes.sized.append(replace(entry, sizes=sizes))
    return replace(entry, sizes=entry.sizes + sizes)


def _add(entries: list[Finding], drafts: list[Finding], report: Report, reason: str | None, changes: Changes) -> None:
    """Each draft joins an entry that pins the same things, or else becomes a new one."""
    taken = {finding.id for finding in (*report.findings, *entries)}
    joinable = {_pins(entry): number for number, entry in enumerate(entries) if reason in (None, entry.reason)}
    for draft in drafts:
        number = joinable.get(_pins(draft))
        if number is None:
            numbered = (draft.id if suffix == 1 else f"{draft.id}-{suffix}" for suffix in count(1))
            entry = replace(draft, id=next(name for name in numbered if name not in taken))
            taken.add(entry.id)
            entries.append(entry)
        else:
            entry = entries[number]
            entries[number] = replace(entry, cases=entry.cases + draft.cases, sizes=entry.sizes + draft.sizes)
        changes.added.append(replace(draft, id=entry.id))


def _pins(entry: Finding) -> bytes:
    """What two entries must share to be one. Conventions are pinned across specs, failures by spec."""
    specs = set() if entry.convention else {case.partition("/")[0] for case in entry.cases}
    return msgspec.json.encode(replace(entry, id="", reason="", cases=sorted(specs), sizes=[]), order="sorted")


def _drafts(report: Report, reason: str | None, conventions: bool) -> Iterator[Finding]:
    backends = {backend.key: backend for backend in report.backends}
    wanted = [result for result in report.results if result.failed and result.status != "not_run"]
    wanted += own_findings.incidents(report)
    wanted += verdict.gaps(report) if report.strict else verdict.holes(report)
    wanted += [result for result in report.results if conventions and result.status == "observed"]
    new = [result for result in wanted if not result.known]

    for results in grouped(new, by=lambda result: _pins(_draft(result, backends[result.key[:2]]))).values():
        first = results[0]
        if first.status == "observed":
            text = "No standard answer exists. Pinned, so that a change is reported."
        elif not first.failed:
            text = reason or one_line(f"Not judged: {listed(result.message for result in results)}.")
        else:
            cause = report.cause_of(first)
            text = reason or (cause and cause.summary) or one_line(first.message, 200)
        cases = list(dict.fromkeys(glob.escape(result.case) for result in results))
        draft = _draft(first, backends[first.key[:2]])
        yield replace(draft, reason=text or first.status, cases=cases, sizes=_sizes_of(results))


def _sizes_of(results: Sequence[Result]) -> list[Size]:
    sizes = {result.case: failure_size.accepted(result) for result in results}
    return [size for size in sizes.values() if size]


def _draft(result: Result, backend: BackendInfo) -> Finding:
    """An entry for one result, without its size."""
    name = backend.original_name or backend.name
    failure = groups.describe(replace(result, suspects=[]))  # the entry cannot pin suspects
    what = ["convention", result.convention or ""] if result.status == "observed" else [result.spec, failure]
    exception = groups.exception_name(result)
    words = [label(name, result.key[1]), *what]
    return Finding(
        id=re.sub(r"\W+", "-", " ".join(words)).strip("-"),
        reason="",
        backends=[name],
        cases=[glob.escape(result.case)],
        statuses=[result.status],
        versions=backend.versions,
        devices=[result.device],
        modes=[backend.mode] if backend.other_mode else [],
        tags=[tag for tag in result.tags if tag.startswith(DIGEST_TAG)],
        symptoms=[result.symptom] if result.symptom else [],
        outputs=[glob.escape(output) for output in result.failed_outputs],
        cause=(result.listed_cause or known_findings.UNEXPLAINED) if result.status == "mismatch" else None,
        convention=result.convention,
        message=f"{exception}:" if exception else None,
    )
