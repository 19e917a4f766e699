"""The commands that a report tells its reader to type. Each spells out what a configuration could otherwise change."""

import shlex
from pathlib import Path

from tensorparity_core.text import printable
from tensorparity_reports.results.compared import MODEL
from tensorparity_reports.results.model import OWN_INPUTS, BackendInfo, Report, Result


def rerun(result: Result, backend: BackendInfo, report: Report, folder: Path) -> str | None:
    """None where the report does not say how to select the backend, or to generate the case.

    It writes a folder of its own, so that the run being read stays.
    """
    if report.interrupted and result.status == "not_run":  # there may be thousands, and --resume runs them all
        return None
    generated = result.options is not None
    if report.model and result.spec == MODEL:
        return None
    if not backend.arguments or OWN_INPUTS in result.tags or (generated and not result.arguments):
        return None
    file = next((spec.file for spec in report.specs if spec.name == result.spec), "")
    selection = ["-k", result.case, "--seed", str(result.seed), "-s", file or result.spec]
    selection += result.arguments if generated else ["--dtype", result.dtype]
    if report.required:  # a configured requirement of another spec could not be met
        selection += ["--require", result.spec]
    variant = ["--device", result.device, *_mode(backend)]
    return _command("run", *backend.arguments, *selection, *variant, "--out", str(folder / "rerun"))


def explain(result: Result, backend: BackendInfo, folder: Path) -> str:
    """It names no file to run, since the report may be someone else's."""
    words = ["explain", str(folder), result.case, "-b", result.backend, "--device", result.device]
    return _command(*words, *_mode(backend))


def investigate(result: Result, report: Report, folder: Path) -> str:
    """The one to start with."""
    backend = next(b for b in report.backends if b.key == result.key[:2])
    return (result.status == "not_run" and rerun(result, backend, report, folder)) or explain(result, backend, folder)


def accept(report: Report, folder: Path) -> str:
    named = report.findings_file not in ("", "tensorparity-findings.toml")
    return _command("accept", str(folder), *(["--findings", report.findings_file] if named else []))


def _mode(backend: BackendInfo) -> list[str]:
    return ["--mode", backend.mode] if backend.other_mode else []


def _command(*words: str) -> str:
    return printable(shlex.join(["tensorparity", *words])).replace("\n", "\\n")
