"""Findings files, and which outcomes a finding covers."""

import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from tensorparity_reports._errors import UsageError
from tensorparity_reports._model import BackendInfo, Finding, Result

FORMAT = 1
UNEXPLAINED = "unexplained"  # as a finding's cause: the result has none


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    finding: list[Finding] = []


def read(path: Path) -> list[Finding]:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(content.get("format"), int) and content["format"] != FORMAT:
            raise UsageError(f"{path} has findings format {content['format']!r}. Upgrade tensorparity to read it.")
        return msgspec.convert(content, _File).finding
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"Cannot read the findings in {path}: {error}. docs/findings.md has the format.") from error


def names(finding: Finding, backend: str) -> bool:
    """A backend that a merge renamed to name@version keeps its findings."""
    return backend in finding.backends or backend.rpartition("@")[0] in finding.backends


def selects(finding: Finding, result: Result) -> bool:
    """Whether the finding is about this case on this backend, whatever the outcome."""
    return (
        names(finding, result.backend)
        and _matches(result.case, finding.cases)
        and (not finding.devices or result.device in finding.devices)
        and (not finding.kinds or result.kind in finding.kinds)
        and set(finding.tags) <= set(result.tags)
        and set(finding.without_tags).isdisjoint(result.tags)
    )


def covers(finding: Finding, result: Result) -> bool:
    limit, ratio = finding.max_error_ratio, result.error_ratio
    return (
        result.status in finding.statuses
        and selects(finding, result)
        and (not finding.symptoms or result.symptom in finding.symptoms)
        and (not finding.outputs or all(_matches(name, finding.outputs) for name in result.failed_outputs))
        and finding.cause in (None, result.cause or UNEXPLAINED)
        and finding.convention in (None, result.convention)
        and (finding.message or "") in result.message
        and (limit is None or (ratio is not None and ratio <= limit))
    )


def apply(findings: Iterable[Finding], result: Result, backend: BackendInfo) -> Result:
    """The result, marked as known by the first finding that covers it."""
    finding = next((finding for finding in findings if covers(finding, result)), None)
    if finding is None:
        return result
    # A local label such as "+cpu" names a build of the same version.
    installed = {package: version.partition("+")[0] for package, version in backend.versions.items()}
    other = any(installed.get(package) != version.partition("+")[0] for package, version in finding.versions.items())
    return msgspec.structs.replace(result, known=True, finding=finding.id, other_version=other)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
