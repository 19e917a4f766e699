"""Keeps a run folder's last complete report in previous-run/ for as long as no later run has completed."""

import contextlib
import os
from pathlib import Path

from tensorparity_core.array_files import ArrayStore
from tensorparity_core.errors import UsageError
from tensorparity_reports.results import run_folder, verdict
from tensorparity_reports.results.generator import replaceable
from tensorparity_reports.results.model import Report

FOLDER = "previous-run"


def set_aside(folder: Path) -> None:
    """As a run begins in a claimed folder: moves its report out of the way, so that nobody takes it for the new one."""
    previous, report = folder / FOLDER, _load(folder)
    if report and _is_complete(report) and _is_ours(previous):
        _remove(previous)
        previous.mkdir(exist_ok=True)
        for name in (run_folder.LOGITS, run_folder.REPORT) if run_folder.has_logits(folder) else (run_folder.REPORT,):
            os.replace(folder / name, previous / name)
    run_folder.clear(folder)


def settle(folder: Path, report: Report, render: run_folder.Render) -> Path | None:
    """Before a run's report is written: drops the earlier one, or makes it a whole run folder and returns that."""
    previous = folder / FOLDER
    if not ((previous / run_folder.REPORT).exists() and _is_ours(previous)):
        return None
    if _is_complete(report):
        _remove(previous)
        return None
    if (earlier := _load(previous)) is None:
        return None
    ArrayStore(folder).hand_over(run_folder.array_names(earlier), ArrayStore(previous), run_folder.array_names(report))
    if not report.interrupted:  # someone who presses Ctrl-C does not want to wait for it
        render(previous, earlier)
    return previous


def _is_complete(report: Report) -> bool:
    return verdict.exit_status(report) in (0, 1)


def _load(folder: Path) -> Report | None:
    try:
        return run_folder.load(folder)
    except UsageError:
        return None


def _is_ours(previous: Path) -> bool:
    """Whether the name is free, or a folder in which nobody else's file would be replaced."""
    if previous.is_symlink() or previous.is_file() or ArrayStore(previous).folder.is_symlink():
        return False
    has_own_journal = os.path.lexists(previous / run_folder.JOURNAL)  # someone ran with --out previous-run
    return not has_own_journal and all(replaceable(previous / name) for name in run_folder.FILES)


def _remove(previous: Path) -> None:
    """Removes what we wrote there, and the folders if that was all."""
    run_folder.clear(previous)
    ArrayStore(previous).keep_only(set())
    for empty in (ArrayStore(previous).folder, previous):
        with contextlib.suppress(OSError):
            empty.rmdir()
