"""Running a selection from Python."""

import os
import tempfile
from collections.abc import Mapping, Sequence

from tensorparity._backends.plugins import registry
from tensorparity._execution.planning import config as configuration
from tensorparity._execution.run import Observer, conduct
from tensorparity._workloads.suite import SuiteRequest
from tensorparity_reports.results.model import Report

StrPath = str | os.PathLike[str]


def run(
    *backends: StrPath,
    python: Mapping[str, StrPath] | None = None,
    specs: Sequence[str] | None = None,
    families: Sequence[str] | None = None,
    keyword: str | None = None,
    dtypes: Sequence[str] | None = None,
    device: str | None = None,
    precision: str | None = None,
    seed: int | None = None,
    examples: int | None = None,
    require: Sequence[str] | None = None,
    strict: bool | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    install: bool | None = None,
    config: StrPath | None = None,
    out: StrPath | None = None,
) -> Report:
    """Does what `tensorparity run` does, silently, and returns the report. None takes the configured default.

    Without `out`, no run folder is kept. Raises UsageError for a selection that cannot run; a backend that fails, or
    cannot be set up, is in the report, and `exit_status` sums that up.
    """
    with tempfile.TemporaryDirectory(prefix="tensorparity-") as scratch:
        given = {
            "backends": [os.fspath(backend) for backend in backends] or None,
            "pythons": [f"{name}={os.fspath(path)}" for name, path in (python or {}).items()],
            "specs": specs,
            "families": families,
            "keyword": keyword,
            "dtypes": dtypes,
            "device": device,
            "precision": precision,
            "seed": seed,
            "examples": examples,
            "require": require,
            "strict": strict,
            "jobs": jobs,
            "timeout": timeout,
            "install": install,
            "out": os.fspath(out or scratch),
        }
        report = conduct(SuiteRequest(), given, configuration.load(config), registry.load(), Observer())
    if report.interrupted:
        raise KeyboardInterrupt
    return report
