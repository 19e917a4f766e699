"""Writes the renderings that a run folder holds beside its report.json."""

from pathlib import Path

from tensorparity_core.array_files import ArrayStore, write_atomically
from tensorparity_core.errors import UsageError
from tensorparity_reports.renderings import junit, markdown
from tensorparity_reports.renderings.html import page
from tensorparity_reports.results import run_folder
from tensorparity_reports.results.generator import replaceable
from tensorparity_reports.results.model import Report

_RENDERERS = {run_folder.PAGE: page.render, run_folder.JUNIT: junit.render, run_folder.SUMMARY: markdown.render}


def render(folder: Path, report: Report) -> None:
    for name, renderer in _RENDERERS.items():
        write_atomically(folder / name, renderer(report, ArrayStore(folder)).encode())


def render_again(folder: Path) -> Report:
    report = run_folder.load(folder)
    for name in _RENDERERS:
        if not replaceable(folder / name):
            raise UsageError(f"tensorparity did not write {folder / name}. Move it away, and repeat the command.")
    try:
        render(folder, report)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. Copy the folder elsewhere.") from error
    return report
