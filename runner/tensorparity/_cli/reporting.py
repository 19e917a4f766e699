"""tensorparity report, merge, diff and accept"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tensorparity._cli import options
from tensorparity_core.errors import UsageError, suggestion
from tensorparity_core.text import count, one_line

Folder = Annotated[Path, Argument(metavar="[DIR]", help="A run folder.")]

_FORMATS = {"terminal": "", "markdown": ".md", "html": ".html"}


def report(folder: Folder = Path("tensorparity-report")) -> None:
    """Render a run folder's report.html, junit.xml and summary.md again, and print its summary."""
    from tensorparity._cli.summary import print_summary
    from tensorparity_reports.renderings import files

    print_summary(files.render_again(folder), folder)


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders.")],
    findings: options.Findings = None,
    strict: options.Strict = None,
    out: options.Out = Path("tensorparity-report"),
) -> None:
    """Combine run folders into one report. The exit status is that of a single run, or 2 if a shard is missing."""
    from tensorparity._cli.summary import print_summary
    from tensorparity_reports.renderings import files
    from tensorparity_reports.results import merging, own_findings, run_folder, verdict

    own = all(map(run_folder.is_own, folders))  # first, because `out` may be one of them
    merged = merging.merge(
        folders, out, own_findings.load(findings or _configured_findings()), bool(strict), files.render
    )
    if own:
        run_folder.record_as_own(out)
    print_summary(merged, out)
    raise typer.Exit(verdict.exit_status(merged))


def diff(
    old: Annotated[Path, Argument(metavar="OLD", help="A run folder.")],
    new: Annotated[Path | None, Argument(metavar="[NEW]", help="A later one.")] = None,
    backends: Annotated[
        tuple[str, str] | None, Option(metavar="OLD NEW", help="Compare two backends, each as NAME or NAME:DEVICE.")
    ] = None,
    form: Annotated[
        str | None, Option("--format", metavar="|".join(_FORMATS), help="Default: by --out's suffix, or terminal.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the Markdown or HTML here.")] = None,
    strict: Annotated[
        bool, Option("--strict", help="Also fail where passes are lost, or failures appear in cases not judged before.")
    ] = False,
) -> None:
    """Show what changed between two runs, or two backends of one run. Exit status: 1 on a regression, else 0."""
    from tensorparity._cli.summary import print_lines, width
    from tensorparity_reports.renderings import diff_views
    from tensorparity_reports.results import diffing, run_folder

    form = form or next((name for name, suffix in _FORMATS.items() if out and out.suffix == suffix), "terminal")
    if form not in _FORMATS:
        raise UsageError(f"Unknown format {form!r}. {suggestion(form, _FORMATS)}")
    if out and form == "terminal":
        raise UsageError("--out takes a file that ends in .md or .html, or goes with --format markdown or html.")
    if not (new or backends):
        raise UsageError("Name a second run folder, or two backends of this one with --backends OLD NEW.")

    found = diffing.compare(old, new, backends)
    text = diff_views.as_markdown(found) if form == "markdown" else ""
    if form == "html":
        text = diff_views.as_html(found, out.parent if out else Path())
    if out:
        run_folder.save_diff(out, text)
    if out or not text:
        print_lines(diff_views.as_lines(found, width()))
    else:
        sys.stdout.buffer.write(text.encode())
    raise typer.Exit(found.exit_status(strict))


def accept(
    folder: Folder = Path("tensorparity-report"),
    findings: options.Findings = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why the new failures are accepted.")] = None,
    conventions: Annotated[bool, Option(help="Pin what backends do in cases with no standard answer.")] = True,
) -> None:
    """Record a run's failures as your known findings, and drop the entries that it shows to be stale."""
    from tensorparity._cli.summary import print_lines
    from tensorparity_reports.results import accepting, own_findings, run_folder

    path = findings or _configured_findings() or own_findings.DEFAULT_FILE
    changes = accepting.accept(run_folder.load(folder), path, reason or None, conventions)
    lines = [f"Removed {count(len(entry.cases), 'stale case')} from {entry.id}" for entry in changes.removed]
    lines += [f"Added {count(len(entry.cases), 'case')} to {entry.id}" for entry in changes.added]
    lines += [f"Pinned the size of {count(len(entry.sizes), 'case')} in {entry.id}" for entry in changes.sized]
    lines.append(f"Updated {path}. Review and commit it." if lines else f"Nothing to change in {path}.")
    lines += [f"Stale: {entry.id} may hold elsewhere, so it stays. Edit it by hand." for entry in changes.stale]
    if changes.not_run:
        lines.append(f"{count(changes.not_run, 'case')} did not run, which cannot be accepted. Repeat the run.")
    print_lines([(one_line(line, 4096), "")] for line in lines)


def _configured_findings() -> Path | None:
    from tensorparity._execution.planning import config

    named = config.load().options({}).findings
    return Path(named) if named else None
