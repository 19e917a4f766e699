"""Brings a stored report up to date as it is loaded. No other code knows what earlier releases wrote."""

import os
import re

from msgspec.structs import replace

from tensorparity_core import catalogue
from tensorparity_reports.results.model import BackendInfo, Part, Report, config_flag

_MISSING_SHARDS = "The report lacks the cases of --shard"  # a warning that merges stored; it is worked out anew now


def up_to_date(report: Report) -> Report:
    """Fills in the fields that format 1 has gained, from what a report without them says."""
    return replace(
        report,
        backends=[_backend(backend, report) for backend in report.backends],
        results=[result if result.mode else replace(result, mode="eager") for result in report.results],
        warnings=[warning for warning in report.warnings if not warning.startswith(_MISSING_SHARDS)],
    )


def is_same_cause(first: str | None, second: str | None) -> bool:
    """Whether two causes are one, though either may have been stored under ids that have since merged into others.

    A former id can have several successors, and so it cannot simply be replaced at load.
    """
    if first == second or not (first and second):
        return first == second
    return _covers(first, second) and _covers(second, first)


def _covers(cause: str, other: str) -> bool:
    """A cause of several mistakes is their ids, joined by +."""
    return all(any(_is_same_mistake(own, theirs) for own in cause.split("+")) for theirs in other.split("+"))


def _is_same_mistake(first: str, second: str) -> bool:
    return first == second or first in catalogue.successors(second) or second in catalogue.successors(first)


def _backend(backend: BackendInfo, report: Report) -> BackendInfo:
    shards = [re.fullmatch(r"(\d{1,6})/([1-9]\d{0,5})", shard) for shard in report.shards]
    answered = (r.spec for r in report.results if r.key[:2] == backend.key and r.status != "unsupported")
    return replace(
        backend,
        parts=backend.parts or [Part(selection="", number=int(s[1]), total=int(s[2])) for s in shards if s],
        specs=backend.specs or list(dict.fromkeys(answered)),
        configuration=backend.configuration or next(filter(os.path.isfile, config_flag(backend.arguments)[1:]), ""),
    )
