"""Keeps a run folder's last complete report in previous-run/ for as long as no later run has completed."""

import contextlib
import os
from pathlib import Path

from tensorparity_reports import _folder, _verdict
from tensorparity_reports._arrays import ArrayStore
from tensorparity_reports._errors import UsageError
from tensorparity_reports._generator import replaceable
from tensorparity_reports._model import Report

FOLDER = "previous-run"


def set_aside(folder: Path) -> None:
    """As a run begins in a claimed folder: moves its report out of the way, so that nobody takes it for the new one."""
    previous, report = folder / FOLDER, _load(folder)
    if report and _is_complete(report) and _is_ours(previous):
        _remove(previous)
        previous.mkdir(exist_ok=True)
        for name in (_folder.LOGITS, _folder.REPORT) if _folder.has_logits(folder) else (_folder.REPORT,):
            os.replace(folder / name, previous / name)
    _folder.clear(folder)


def settle(folder: Path, report: Report) -> Path | None:
    """Before a run's report is written: drops the earlier one, or makes it a whole run folder and returns that."""
    previous = folder / FOLDER
    earlier = _load(previous) if _is_ours(previous) else None
    if earlier is None:
        return None
    if _is_complete(report):
        _remove(previous)
        return None
    source, target = ArrayStore(folder), ArrayStore(previous)
    for name in _folder.array_names(earlier):
        with contextlib.suppress(UsageError):  # it was copied by an earlier run, or is the inputs of a pass
            target.put(source.get(name))
    _folder.render(previous, earlier)
    return previous


def _is_complete(report: Report) -> bool:
    return _verdict.exit_status(report) in (0, 1)


def _load(folder: Path) -> Report | None:
    try:
        return _folder.load(folder)
    except UsageError:
        return None


def _is_ours(previous: Path) -> bool:
    """Whether the name is free, or a folder in which nobody else's file would be replaced."""
    if previous.is_symlink() or previous.is_file() or ArrayStore(previous).folder.is_symlink():
        return False
    has_own_journal = os.path.lexists(previous / _folder.JOURNAL)  # someone ran with --out previous-run
    return not has_own_journal and all(replaceable(previous / name) for name in _folder.FILES)


def _remove(previous: Path) -> None:
    """Removes what we wrote there, and the folders if that was all."""
    _folder.clear(previous)
    ArrayStore(previous).keep_only(set())
    for empty in (ArrayStore(previous).folder, previous):
        with contextlib.suppress(OSError):
            empty.rmdir()
