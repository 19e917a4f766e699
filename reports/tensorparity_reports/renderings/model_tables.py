"""A comparison of whole models as tables: each output's error, the layers that add to it, the labels that change."""

from collections.abc import Iterator

from tensorparity_reports.renderings import coverage_tables
from tensorparity_reports.renderings.table import Cell, Table, ratio_cell
from tensorparity_reports.results.compared import ModelOutcome, ModelRun, OutputFigures
from tensorparity_reports.results.model import Report, Result

_Answers = list[tuple[Result, ModelOutcome]]


def describe(run: ModelRun) -> str:
    return f"{run.source} on {run.inputs}"


def tables(report: Report, run: ModelRun) -> list[Table]:
    outcomes = {outcome.key: outcome for outcome in run.outcomes}
    answers = [(result, outcomes[result.key]) for result in report.results if result.key in outcomes]
    found = [*coverage_tables.tables(report), _outputs(answers, report.threshold), *_shares(answers), _changes(answers)]
    return [table for table in found if table.rows]


def _outputs(answers: _Answers, threshold: float) -> Table:
    def row(result: Result, figures: OutputFigures) -> list[Cell]:
        unmeasured = figures.error_ratio is None and not result.failed_outputs
        return [
            *_place(result),
            Cell(figures.name),
            _number(None, "") if unmeasured else ratio_cell(figures.error_ratio, threshold),
            _number(figures.snr_db, ".1f") if figures.max_abs_difference != 0 else Cell("equal", number=True),
            _number(figures.cosine, ".6f"),
            _number(figures.max_abs_difference, ".1e"),
            Cell(f"{figures.changed_rows:,} of {figures.rows:,}" if figures.rows else "", number=True),
            *([_number(figures.kl_divergence, ".1e")] if has_logits else []),
        ]

    # Every target's worst case comes before any target's second worst.
    rows, places = [], dict[tuple[str, ...], int]()
    pairs = [(result, figures) for result, outcome in answers for figures in outcome.outputs]
    has_logits = any(figures.kl_divergence is not None for _, figures in pairs)
    for result, figures in sorted(pairs, key=lambda pair: _badness(*pair), reverse=True):
        series = *result.key[:2], result.dtype, str(result.mode)
        places[series] = places.get(series, -1) + 1
        rows.append((places[series], row(result, figures)))
    note = (
        f"Error / noise says how many times further an output is from the source's than rounding moves it. Above "
        f"{threshold:g} is a mismatch. SNR is signal to error. Top changed counts the rows whose highest score moves."
    )
    header = ["Target", "Case", "Output", "Error / noise", "SNR, dB", "Cosine", "Max diff", "Top changed"]
    if has_logits:
        header, note = [*header, "KL"], f"{note} KL is the mean divergence of the logits' distributions, in nats."
    ordered = [cells for _, cells in sorted(rows, key=lambda item: item[0])]
    return Table("Outputs against the source's", note, header, ordered, lengthy=True)


def _badness(result: Result, figures: OutputFigures) -> tuple[bool, float]:
    return result.failed, float("inf") if figures.error_ratio is None else figures.error_ratio


def _shares(answers: _Answers) -> Iterator[Table]:
    note = "Each layer's error is a share of its own values. Keep the first few in a wider dtype to gain most."
    for result, outcome in answers:
        rows = [
            [Cell(part.layer or "the model's own code"), _number(part.share, ".0%"), _number(part.error, ".1e")]
            for part in outcome.shares
        ]
        title = f"Layers that add most error in {result.label}, {_case(result)}"
        yield Table(title, note, ["Layer", "Share", "Error"], rows, lengthy=True)


def _changes(answers: _Answers) -> Table:
    rows = [
        [*_place(result), *map(Cell, (f"{figures.name}{c.index}", c.expected, c.actual)), _number(c.margin, ".2g")]
        for result, outcome in answers
        if result.cause or not result.failed  # a wrong model changes them as a matter of course
        for figures in outcome.outputs
        for c in figures.changes
    ]
    header = ["Target", "Case", "Row", "From", "To", "Margin"]
    return Table("Top labels or tokens that change", "The margin is how far the source's led.", header, rows, True)


def _place(result: Result) -> list[Cell]:
    return [Cell(result.label), Cell(_case(result))]


def _case(result: Result) -> str:
    return result.case.partition("/")[2]


def _number(value: float | None, form: str) -> Cell:
    return Cell("-" if value is None else format(value, form), number=True)
