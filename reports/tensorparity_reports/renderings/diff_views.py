"""A diff for the terminal, as Markdown and as HTML."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from tensorparity_core.text import count, one_line
from tensorparity_reports.renderings import markdown
from tensorparity_reports.renderings.html import templating
from tensorparity_reports.renderings.markdown import code, escape
from tensorparity_reports.renderings.terminal.summary import Line
from tensorparity_reports.results.diffing import REGRESSIONS, Diff, Row
from tensorparity_reports.results.run_folder import PAGE

_MOST_ROWS = 15  # of a section, except in HTML


def as_lines(diff: Diff, width: int) -> Iterator[Line]:
    yield [(one_line(diff.sentence, 1000), "bold green" if diff.word == "NO REGRESSION" else "bold red")]
    for backend, changes in diff.versions.items():
        yield [(one_line(f"Versions of {backend}: {changes}", 1000), "")]
    for title, rows in diff.sections.items():
        yield []
        yield [(f"{title} ({diff.size(title):,})", "bold red" if title == REGRESSIONS else "bold")]
        for row in rows[:_MOST_ROWS]:
            yield [(f"  {one_line(f'{_scope(row)}: {row.change}')}", "")]
            yield [(f"      {one_line(': '.join(filter(None, row.cases[0])), width - 6)}", "dim")]
        if hidden := rows[_MOST_ROWS:]:
            yield [(f"  ... and {len(hidden)} more; --format html lists every case", "dim")]
    for note in diff.notes:
        yield []
        yield [(f"Note: {one_line(note, 1000)}", "yellow")]


def as_markdown(diff: Diff) -> str:
    blocks = ["## tensorparity diff", f"**{escape(diff.sentence)}**"]
    blocks += [f"Versions of {escape(backend)}: {code(changes)}" for backend, changes in diff.versions.items()]
    blocks += [f"**Note:** {escape(note)}" for note in diff.notes]
    for title, rows in diff.sections.items():
        cells = [[escape(_scope(r)), code(r.change), code(": ".join(filter(None, r.cases[0])))] for r in rows]
        blocks += [f"### {title} ({diff.size(title):,})"]
        blocks += [markdown.table(["Where", "Change", "First case"], cells[:_MOST_ROWS])]
        if hidden := rows[_MOST_ROWS:]:
            blocks.append(f"And {len(hidden)} more; `--format html` lists every case.")
    return markdown.document(blocks, "")


def as_html(diff: Diff, folder: Path) -> str:
    """`folder` is where the page will lie. Its links lead from there to the runs' own pages."""

    def case_link(row: Row, case: str) -> str:
        page = os.path.relpath((row.folder / PAGE).resolve(), folder.resolve())
        return f"./{quote(os.fsencode(page))}{templating.link(case=case, on=row.label)}"

    return templating.render("diff.html", diff=diff, case_link=case_link)


def _scope(row: Row) -> str:
    return f"{count(len(row.cases), 'case')} of {row.spec} on {row.backend}"
