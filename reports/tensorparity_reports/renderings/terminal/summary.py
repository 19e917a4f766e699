"""A report as one screen of text."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tensorparity_core.text import count, listed, one_line, printable
from tensorparity_reports.renderings.conventions import by_case, disagreements
from tensorparity_reports.renderings.matrix import Matrix, MatrixCell
from tensorparity_reports.renderings.notices import Notice
from tensorparity_reports.renderings.overview import overview
from tensorparity_reports.renderings.terminal import tables, targets
from tensorparity_reports.renderings.terminal.tables import Line as Line
from tensorparity_reports.renderings.terminal.tables import wrapped
from tensorparity_reports.results.groups import Group
from tensorparity_reports.results.model import Report

HEIGHT = 40
_MOST_NOTICES = 5
_FAILING = ("new", "not_run")
_STYLES = {
    **dict.fromkeys(_FAILING, "bold red"),
    "known": "yellow",
    "pass": "green",
    "unsupported": "dim",
    "absent": "dim",
}
_HEADLINES = {"PASSED": "bold green", "OBSERVED": "bold yellow"}


class Summary(NamedTuple):
    lines: list[Line]
    errors: list[str]  # what kept the run from its job, in full, for stderr


def summary(report: Report, folder: Path, width: int) -> Summary:
    view = overview(report, folder)
    head: list[Line] = [
        [(f"{view.word}: ", _HEADLINES.get(view.word, "bold red")), (one_line(view.sentence), "bold")],
        [(view.tally, "dim")],
        *([(line, "dim")] for line in wrapped(view.time, width, 2)),
    ]
    notices = list(_notices([notice for notice in view.notices if notice.level != "Error"], width))
    tail: list[Line] = [[("Report: ", "bold"), (one_line(str(folder / "report.html"), 4096), "")]]
    tail += [[(f"{purpose}: ", "bold"), (command, "cyan")] for purpose, command in view.steps]

    open_cases = _open_cases(report, width, 12 if view.word == "OBSERVED" else 2)
    room = HEIGHT - sum(len(block) + 1 for block in (head, open_cases, notices, tail) if block) - 1
    wanted = sum(len(_group(group, width)) for group in view.groups)
    table = [] if view.only_models else _table(view.matrix, width, room - min(wanted, 12))
    if view.checkpoint_tables:  # they are what was asked for, so they may take more than a screen, as targets may
        table, room = [[(one_line(view.checkpoint, 4096), "")]], 16
    checkpoint = [tables.lines(part, width) for part in view.checkpoint_tables]
    groups = _groups(view.groups, width, room - len(table))
    compared = targets.blocks(view.targets, report, width)
    blocks = [head, table, *checkpoint, groups, *compared, open_cases, notices, tail]
    lines = [line for block in blocks if block for line in (*block, [])][:-1]
    return Summary(lines, [printable(notice.text) for notice in view.notices if notice.level == "Error"])


def why_not_passed(report: Report) -> str:
    """A comparison's first failure, as plain text."""
    view = overview(report, Path())
    new = [(target, own) for target in view.targets for own in target.problems if not own.group.known]
    new.sort(key=lambda pair: report.results.index(pair[1].example.result))
    lines = ["".join(text for text, _ in line) for pair in new[:2] for line in targets.of_problem(*pair, report, 110)]
    troubles = [notice.text for notice in view.notices if notice.level != "Note" and not new]
    return "\n".join([view.sentence, *lines, *troubles])


def _table(matrix: Matrix, width: int, height: int) -> list[Line]:
    if not matrix.rows:
        return []
    rows = list(matrix.rows.items())
    if len(rows) >= height:  # the specs with failures keep their rows, as far as there is room
        troubled = [row for row in rows if any(cell.state in (*_FAILING, "known") for cell in row[1])]
        troubled.sort(key=lambda row: all(cell.state not in _FAILING for cell in row[1]))
        kept = dict(troubled[: max(height - 2, 0)])
        rest = Matrix(matrix.backends, {spec: cells for spec, cells in rows if spec not in kept})
        rows = [row for row in rows if row[0] in kept] + [(count(len(rest.rows), "other spec"), rest.totals)]
    labels = [one_line(backend.label, 40) for backend in matrix.backends]
    for short in (False, True):
        lines = _aligned(labels, rows, short)
        if sum(len(text) for text, _ in lines[0]) <= width:
            return [*lines, [("* and known findings", "dim")]] if short else lines
    by_backend = sorted(zip(labels, matrix.totals, strict=True), key=lambda item: item[1].state not in _FAILING)
    return _aligned(["all specs"], [(name, [cell]) for name, cell in by_backend[: max(height - 1, 1)]])


def _aligned(labels: list[str], rows: list[tuple[str, list[MatrixCell]]], short: bool = False) -> list[Line]:
    grid = [[("", ""), *((name, "bold") for name in labels)]]
    for name, cells in rows:
        texts = [(cell.short_text if short else cell.text, _STYLES.get(cell.state, "")) for cell in cells]
        grid.append([(one_line(name, 40), ""), *texts])
    first, *widths = [max(len(text) for text, _ in column) for column in zip(*grid, strict=True)]
    return [
        [(name.ljust(first), ""), *((text.rjust(w + 2), style) for (text, style), w in zip(cells, widths, strict=True))]
        for (name, _), *cells in grid
    ]


def _groups(groups: list[Group], width: int, height: int) -> list[Line]:
    lines: list[Line] = []
    for number, group in enumerate(groups):
        block = _group(group, width)
        if number and len(lines) + len(block) + (number < len(groups) - 1) > height:
            new = sum(not other.known for other in groups[number:])
            rest = [(new, "more new cause"), (len(groups) - number - new, "more known finding")]
            return [*lines, [(f"... and {listed(count(*part) for part in rest if part[0])} in the report", "dim")]]
        lines += block
    return lines


def _group(group: Group, width: int) -> list[Line]:
    if group.known:
        remark = " (recorded on another version)" if group.other_version else ""
        return [[("known ", "yellow"), (one_line(f"{group.title}{remark}: {group.scope}", width - 6), "")]]
    most = 2 * (1 + group.title.count("+"))  # lines, for each of several causes
    details = wrapped(group.summary, width - 6, most)
    details += wrapped(f"Fix: {group.fix}", width - 6, most) if group.fix else []
    details += [line for clue in group.clues for line in wrapped(clue, width - 6, 2)]
    title: Line = [("NEW   ", "bold red"), (one_line(f"{group.title}: {group.scope}", width - 6), "bold")]
    return [title, *([(f"      {line}", "")] for line in details)]


def _open_cases(report: Report, width: int, most: int) -> list[Line]:
    """What the backends did where no answer is standard, beginning where they differ."""
    cases, differing = by_case(report), disagreements(report)
    if not cases:
        return []
    title = f"{count(len(cases), 'open case')}, with no standard answer"
    title += f"; backends differ in {len(differing)}" if differing else ""
    shown = (differing or cases)[:most]
    title += ", such as:" if len(shown) < len(differing or cases) else ":"
    lines: list[Line] = [[(one_line(title, width), "bold")]]
    for item in shown:
        answers = "; ".join(f"{name} ({listed(item.followers(name), 2)})" for name in item.camps)
        lines.append([(f"  {one_line(f'{item.case}: {answers}', width - 2)}", "")])
    return lines


def _notices(notices: list[Notice], width: int) -> Iterator[Line]:
    for notice in notices[:_MOST_NOTICES]:
        style = {"Failure": "red", "Note": ""}.get(notice.level, "yellow")
        yield from ([(line, style)] for line in wrapped(f"{notice.level}: {notice.text}", width, 3))
    if hidden := notices[_MOST_NOTICES:]:
        yield [(f"... and {count(len(hidden), 'more notice')} in the report", "dim")]
