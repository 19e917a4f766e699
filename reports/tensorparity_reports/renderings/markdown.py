"""summary.md: a report in the size of a pull-request comment."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tensorparity_core.array_files import ArrayStore
from tensorparity_core.text import count, listed, one_line
from tensorparity_reports.renderings import model_rounding, model_tables, model_words
from tensorparity_reports.renderings.conventions import disagreements
from tensorparity_reports.renderings.matrix import Matrix
from tensorparity_reports.renderings.model_facts import Fact, facts
from tensorparity_reports.renderings.overview import overview
from tensorparity_reports.renderings.table import Table
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.groups import Group
from tensorparity_reports.results.model import Report
from tensorparity_reports.results.targets import ComparedTarget

_MOST_BYTES = 60_000  # GitHub takes 65,536 characters in a comment
_MOST_ITEMS, _MOST_PROBLEMS = 12, 4

# An underscore inside a word marks nothing, so names such as my_port stay searchable.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def render(report: Report, store: ArrayStore) -> str:
    view = overview(report, store.folder.parent)
    blocks = [f"## tensorparity: {view.word}", f"**{escape(view.sentence)}**", f"{view.tally}."]
    if report.model and view.targets:
        blocks += [f"{escape(model_words.heading(report.model))}.", *_titled(model_tables.of_targets(view.targets))]
        stories = [story for target in view.targets if (story := _target(target, report))]
        blocks += stories[:_MOST_ITEMS]
        blocks += [f"And {count(len(stories) - _MOST_ITEMS, 'more target')}."] if stories[_MOST_ITEMS:] else []
    blocks += _items([f"- **{notice.level}:** {escape(notice.text, 600)}" for notice in view.notices])
    for title, known in (("New failures", False), ("Known findings", True)):
        groups = [group for group in view.groups if group.known == known]
        if groups:
            blocks += [f"### {title}", *_items([_group(group, group.scope) for group in groups])]
    blocks += [f"{purpose}: {code(command, 1000)}" for purpose, command in view.steps]
    blocks += [f"### {escape(view.checkpoint)}"] if view.checkpoint else []
    for part in (*view.checkpoint_tables, *model_tables.in_a_summary(view.targets, report.threshold)):
        blocks += _titled(part)
    if view.matrix.rows and not view.only_models:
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


def _titled(part: Table) -> list[str]:
    shown = part.rows[:_MOST_ITEMS] if part.lengthy else part.rows
    rows = [[f"**{escape(c.text)}**" if c.bad else escape(c.text, 120) for c in row] for row in shown]
    more = [f"And {count(len(part.rows) - len(shown), 'more line')}."] if part.rows[len(shown) :] else []
    return [f"**{escape(part.title)}**", table(list(map(escape, part.header)), rows), *more]


def _target(target: ComparedTarget, report: Report) -> str:
    """Empty where its row in the table says it all."""
    items, of_rounding = [], model_rounding.facts(target)
    for problem in target.problems[:_MOST_PROBLEMS]:
        group, result = problem.group, problem.example.result
        known = [Fact("What", result.message)] if group.fix else []
        known += [fact for fact in facts(result, report) if fact not in of_rounding]
        scope = f"{'known, ' if group.known else ''}in {listed((case.name for case in problem.cases), 3)}"
        items.append(_group(group, scope, known))
    if target.problems[_MOST_PROBLEMS:]:
        items.append(f"- and {count(len(target.problems) - _MOST_PROBLEMS, 'more problem')}")
    items += [f"- {_fact(fact)}" for fact in of_rounding]
    return "\n".join([f"### {escape(target.title)}", "", *items]) if items else ""


def _group(group: Group, scope: str, known: Sequence[Fact] = ()) -> str:
    remark = " (recorded on another version)" if group.other_version else ""
    fix = f" **Fix:** {escape(group.fix)}" if group.fix else ""
    more = "".join(f"\n  - {line}" for line in (*map(_fact, known), *map(escape, group.clues)))
    return f"- **{escape(group.title)}**{remark}: {escape(scope)}. {escape(group.summary)}{fix}{more}"


def _fact(fact: Fact) -> str:
    return f"{fact.label}: {code(fact.text) if fact.code else escape(fact.text, 600)}"


def _matrix(matrix: Matrix) -> str:
    rows = [
        [escape(spec), *(f"**{cell.text}**" if cell.state in ("new", "not_run") else cell.text for cell in cells)]
        for spec, cells in matrix.rows.items()
    ]
    return table(["Spec", *(escape(backend.label) for backend in matrix.backends)], rows, "---:")
