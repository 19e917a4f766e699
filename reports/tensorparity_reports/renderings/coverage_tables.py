"""What a comparison has not judged of its targets, with the reasons."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tensorparity_core.text import count, listed
from tensorparity_reports.renderings.table import Cell, Table
from tensorparity_reports.results.coverage import Gap
from tensorparity_reports.results.targets import ComparedCase, ComparedTarget

_NOTE = "A hole keeps a target from passing. The other gaps do not."


def of_all(targets: Sequence[ComparedTarget]) -> Table:
    """Targets that have the same gap share its row."""
    sharing = defaultdict(list)
    for target in targets:
        for row in _gaps(target.cases):
            sharing[row].append(target.title)
    rows = [[Cell(listed(titles, 3)), *row] for row, titles in sharing.items()]
    rows.sort(key=lambda row: not row[1].bad)
    return Table("Not judged", _NOTE, ["Target", "What", "Why"], rows, lengthy=True)


def of_cases(cases: Sequence[ComparedCase]) -> Table:
    rows = sorted(map(list, _gaps(cases)), key=lambda row: not row[0].bad)
    note = _NOTE if any(row[0].bad for row in rows) else "None of these gaps is a hole, so none fails a run."
    return Table("Not judged", note, ["What", "Why"], rows, lengthy=True)


def _gaps(cases: Sequence[ComparedCase]) -> Iterator[tuple[Cell, Cell]]:
    """One row for each reason."""
    alike: dict[tuple[str, str, bool], list[tuple[str, Gap]]] = defaultdict(list)
    for case in cases:
        for gap in case.result.coverage.gaps if case.result.coverage else ():
            general = re.sub(rf"(?<!\S){re.escape(gap.name)}(?!\S)", "each", gap.reason) if gap.part == "output" else ""
            alike[gap.part, general or gap.reason, gap.hole].append((case.name, gap))
    for (part, reason, hole), gaps in alike.items():
        what = listed((gap.name for _, gap in gaps), 3)
        is_one = len({gap.reason for _, gap in gaps}) == 1
        if part == "elements":
            what = f"{count(sum(gap.elements for _, gap in gaps), 'element')} of {what}"
        names = list(dict.fromkeys(name for name, _ in gaps))
        if part != "case" and len(names) < len(cases):
            what += f" in {listed(names, 2)}"
        yield Cell(f"hole: {what}" if hole else what, bad=hole), Cell(gaps[0][1].reason if is_one else reason)
