"""What a comparison has judged of each target, and what it has not, with the reasons."""

from collections import defaultdict

from tensorparity_core.text import count, listed
from tensorparity_reports.renderings.table import Cell, Table
from tensorparity_reports.results.compared import MODEL
from tensorparity_reports.results.coverage import Coverage, Gap
from tensorparity_reports.results.model import Report, Result


def tables(report: Report) -> list[Table]:
    targets = defaultdict(list)
    for result in report.results:
        if result.spec == MODEL and result.coverage:
            targets[result.label, result.dtype].append((result, result.coverage))
    judged = [[*map(Cell, target), *_judged(results)] for target, results in targets.items()]
    gaps = [[*map(Cell, target), *row] for target, results in targets.items() for row in _gaps(results)]
    gaps.sort(key=lambda row: not row[2].bad)
    note = "A hole keeps a target from passing. The other gaps do not."
    return [
        Table("Judged", "", ["Target", "Dtype", "Outputs", "Elements", "Cases"], judged),
        Table("Not judged", note, ["Target", "Dtype", "What", "Why"], gaps, lengthy=True),
    ]


def _judged(results: list[tuple[Result, Coverage]]) -> list[Cell]:
    cases = [_name(result) for result, coverage in results if coverage.outputs]
    return [
        Cell(listed(name for _, coverage in results for name in coverage.outputs) or "none"),
        Cell(f"{sum(coverage.elements for _, coverage in results):,}", number=True),
        Cell(f"{len(cases)}: {', '.join(cases)}" if cases else "none"),
    ]


def _gaps(results: list[tuple[Result, Coverage]]) -> list[list[Cell]]:
    """One row for each reason."""
    alike: dict[tuple[str, str, bool], list[tuple[Result, Gap]]] = defaultdict(list)
    for result, coverage in results:
        for gap in coverage.gaps:
            alike[gap.part, gap.reason, gap.hole].append((result, gap))
    rows = []
    for (part, reason, hole), gaps in alike.items():
        what = listed((gap.name for _, gap in gaps), 3)
        if part == "elements":
            what = f"{count(sum(gap.elements for _, gap in gaps), 'element')} of {what}"
        cases = list(dict.fromkeys(_name(result) for result, _ in gaps))
        if part != "case" and len(cases) < len(results):
            what += f" in {listed(cases, 2)}"
        rows.append([Cell(f"hole: {what}" if hole else what, bad=hole), Cell(reason)])
    return rows


def _name(result: Result) -> str:
    return result.case.split("/")[1]
