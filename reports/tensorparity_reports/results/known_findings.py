"""Findings files, and which outcomes a finding covers."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec

from tensorparity_core.errors import UsageError
from tensorparity_reports.results import failure_size
from tensorparity_reports.results.migration import is_same_cause
from tensorparity_reports.results.model import Finding, Result, release

FORMAT = 1
UNEXPLAINED = "unexplained"  # as a finding's cause: the result has none of the listed ones

_WILDCARD = re.compile(r"[*?\[]")


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    finding: list[Finding] = []


def read(path: Path) -> list[Finding]:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(content.get("format"), int) and content["format"] != FORMAT:
            raise UsageError(f"{path} has findings format {content['format']!r}. Upgrade tensorparity to read it.")
        if shared := {key: content.pop(key) for key in ("backends", "versions") if key in content}:
            entries = msgspec.convert(content.get("finding", []), list[dict[str, Any]])
            content["finding"] = [shared | entry for entry in entries]
        return msgspec.convert(content, _File).finding
    except (OSError, ValueError, msgspec.ValidationError) as error:
        step = "Each [[finding]] needs an id, a reason, backends, cases and statuses, as `tensorparity accept` writes."
        raise UsageError(f"Cannot read the findings in {path}: {error}. {step}") from error


def names(finding: Finding, backend: str) -> bool:
    """A backend that a merge renamed to name@version keeps its findings."""
    return backend in finding.backends or backend.rpartition("@")[0] in finding.backends


class Index:
    """Findings, filed by case id, so that a result is matched against the few that can be about it."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._findings = list(findings)
        self._by_case: defaultdict[str, list[int]] = defaultdict(list)
        # A pattern is filed under the whole parts of an id that precede its first wildcard, such as "gru/".
        self._by_prefix: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
        for number, finding in enumerate(self._findings):
            for pattern in finding.cases:
                if wildcard := _WILDCARD.search(pattern):
                    self._by_prefix[pattern[: pattern.rfind("/", 0, wildcard.start()) + 1]].append((pattern, number))
                else:
                    self._by_case[pattern].append(number)
        self._statuses = {status for finding in self._findings for status in finding.statuses}
        self._naming: dict[str, list[Finding]] = {}  # by case
        self._sizes = {(finding.id, size.case): size for finding in self._findings for size in finding.sizes}

    def about(self, result: Result) -> list[Finding]:
        """The findings that are about this case on this backend, whatever its outcome, in their order."""
        return [finding for finding in self.naming(result.case) if _applies(finding, result)]

    def naming(self, case: str) -> list[Finding]:
        """The findings whose patterns match this case's id."""
        if case not in self._naming:
            self._naming[case] = self._that_name(case) if self._findings else []
        return self._naming[case]

    def _that_name(self, case: str) -> list[Finding]:
        numbers = set(self._by_case.get(case, ()))
        for prefix in ["", *(case[: slash.end()] for slash in re.finditer("/", case))]:
            numbers.update(number for pattern, number in self._by_prefix.get(prefix, ()) if fnmatchcase(case, pattern))
        return [self._findings[number] for number in sorted(numbers)]

    def covering(self, result: Result) -> Finding | None:
        """The first finding that is about this case and describes its outcome."""
        return next((finding for finding in self.about(result) if self.describes(finding, result)), None)

    def describes(self, finding: Finding, result: Result) -> bool:
        """Whether a finding that is about this case agrees with its outcome."""
        limit, ratio = finding.max_error_ratio, result.error_ratio
        size = self._sizes.get((finding.id, result.case))
        return (
            result.status in finding.statuses
            and (not finding.symptoms or result.symptom in finding.symptoms)
            and (not finding.outputs or all(_matches(name, finding.outputs) for name in result.failed_outputs))
            and (finding.cause is None or _shares([finding.cause], [result.cause, result.listed_cause or UNEXPLAINED]))
            and (not finding.reproduced_by or _shares(finding.reproduced_by, result.reproduced_by))
            and finding.form in (None, result.size and result.size.form)
            and finding.convention in (None, result.convention)
            and (finding.message or "") in result.message
            and (limit is None or (ratio is not None and ratio <= limit))
            and (size is None or failure_size.holds(size, result))
        )

    def has_size(self, finding: Finding, result: Result) -> bool:
        return (finding.id, result.case) in self._sizes

    def mark(self, result: Result, versions: Mapping[str, str]) -> Result:
        """The result, marked as known if a finding covers it. `versions` are its backend's."""
        finding = self.covering(result) if result.status in self._statuses else None
        if finding is None:
            return result
        other = any(release(versions.get(package, "")) != release(seen) for package, seen in finding.versions.items())
        return msgspec.structs.replace(result, known=True, finding=finding.id, other_version=other)


def _applies(finding: Finding, result: Result) -> bool:
    return (
        names(finding, result.backend)
        and (not finding.devices or result.device in finding.devices)
        and (not finding.modes or result.mode in finding.modes)
        and (not finding.kinds or result.kind in finding.kinds)
        and set(finding.tags) <= set(result.tags)
        and set(finding.without_tags).isdisjoint(result.tags)
    )


def _shares(stored: Sequence[str], found: Sequence[str | None]) -> bool:
    return any(is_same_cause(cause, other) for cause in stored for other in found)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
