"""summary.md: a report in the size of a pull-request comment."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tensorparity_core.array_files import ArrayStore
from tensorparity_core.text import count, listed, one_line
from tensorparity_reports.renderings.conventions import disagreements
from tensorparity_reports.renderings.matrix import Matrix
from tensorparity_reports.renderings.model_facts import facts
from tensorparity_reports.renderings.overview import overview
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.groups import Group
from tensorparity_reports.results.model import Report

_MOST_BYTES = 60_000  # GitHub takes 65,536 characters in a comment
_MOST_ITEMS = 12

# An underscore inside a word marks nothing, so names such as my_port stay searchable.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def render(report: Report, store: ArrayStore) -> str:
    view = overview(report, store.folder.parent)
    blocks = [f"## tensorparity: {view.word}", f"**{escape(view.sentence)}**", f"{view.tally}."]
    blocks += _items([f"- **{notice.level}:** {escape(notice.text, 600)}" for notice in view.notices])
    for title, known in (("New failures", False), ("Known findings", True)):
        groups = [group for group in view.groups if group.known == known]
        if groups:
            blocks += [f"### {title}", *_items([_group(group, report) for group in groups])]
    blocks += [f"{purpose}: {code(command, 1000)}" for purpose, command in view.steps]
    blocks += [f"### {escape(view.model)}"] if view.model else []
    for part in view.model_tables:
        rows = [[f"**{escape(c.text)}**" if c.bad else escape(c.text, 80) for c in row] for row in part.rows]
        blocks += [
            f"**{escape(part.title)}**",
            table(list(map(escape, part.header)), rows[:_MOST_ITEMS] if part.lengthy else rows),
        ]
    if view.matrix.rows:
        blocks += ["### Specs by backends", _matrix(view.matrix)]
    if split := disagreements(report):
        specs = escape(listed(item.case.partition("/")[0] for item in split))
        blocks.append(f"Backends follow different conventions in {count(len(split), 'open case')}, of {specs}.")
    return document(blocks, "report.html in the run folder has every result.")


def document(blocks: Iterable[str], footer: str) -> str:
    """Leaves out whole blocks that would make it too long for a comment."""
    kept, size = [], 0
    for block in blocks:
        if fits := size + len(block.encode()) < _MOST_BYTES:
            size += len(block.encode()) + 2
        kept.append(block if fits else "(Cut for length.)")
    return "\n\n".join(filter(None, [f"<!-- generator: {GENERATOR} -->", *kept, footer])) + "\n"


def escape(text: str, width: int = 300) -> str:
    """One line that shows as it is written, and neither links nor mentions anyone."""
    escaped = _MARKUP.sub(
        lambda match: {"<": "&lt;", ">": "&gt;"}.get(match[0], f"\\{match[0]}"), one_line(text, width)
    )
    return re.sub(r"([@#])(?=\w)", r"\1&#8288;", escaped)  # GitHub finds @name and #1 after it removes backslashes


def code(text: str, width: int = 300) -> str:
    line = one_line(text, width)
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    padding = " " if "`" in line else ""
    return f"{fence}{padding}{line}{padding}{fence}" if line else ""


def table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "---") -> str:
    def line(cells: Sequence[str]) -> str:  # even inside code, a bare pipe ends a cell
        return "| " + " | ".join(re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in cells) + " |"

    return "\n".join(map(line, [header, ["---", *[align] * (len(header) - 1)], *rows]))


def _items(items: list[str]) -> Iterator[str]:
    if items:
        more = [f"- and {len(items) - _MOST_ITEMS:,} more"] if len(items) > _MOST_ITEMS else []
        yield "\n".join(items[:_MOST_ITEMS] + more)


def _group(group: Group, report: Report) -> str:
    remark = " (recorded on another version)" if group.other_version else ""
    fix = f" **Fix:** {escape(group.fix)}" if group.fix else ""
    more = [f"\n  - {f.label}: {code(f.text) if f.code else escape(f.text)}" for f in facts(group.example, report)]
    more += [f"\n  - {escape(clue)}" for clue in group.clues]
    return f"- **{escape(group.title)}**{remark}: {escape(group.scope)}. {escape(group.summary)}{fix}{''.join(more)}"


def _matrix(matrix: Matrix) -> str:
    rows = [
        [escape(spec), *(f"**{cell.text}**" if cell.state in ("new", "not_run") else cell.text for cell in cells)]
        for spec, cells in matrix.rows.items()
    ]
    return table(["Spec", *(escape(backend.label) for backend in matrix.backends)], rows, "---:")
