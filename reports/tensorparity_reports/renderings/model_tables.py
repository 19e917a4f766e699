"""A comparison of whole models as tables: its targets, cases and outputs, and what rounding changes."""

import math
from collections.abc import Sequence

from tensorparity_reports.renderings import coverage_tables, model_words
from tensorparity_reports.renderings.model_rounding import TopChanges, rounding
from tensorparity_reports.renderings.table import Cell, Table, ratio_cell
from tensorparity_reports.results.compared import NEAR_TIE, Change, OutputFigures
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.targets import ComparedCase, ComparedTarget

_MOST_ROUNDED, _MOST_OUTPUTS = 3, 3  # that a summary has room for: targets, and outputs of each
_OF_OUTPUTS = ["Output", "Error / noise", "SNR, dB", "Cosine", "Max diff", "Top changed", "KL"]
_USUAL = 4  # the most that an error ratio mostly is, in a right target
_FAILING = ("broken", "wrong", "rounded")


def of_targets(targets: Sequence[ComparedTarget]) -> Table:
    rows = [
        [
            Cell(target.backend.label, literal=True),
            Cell(target.form),
            Cell(model_words.standing(target), bad=target.state in _FAILING),
            Cell(model_words.error(target.lead), number=True),
            Cell(target.lead.name),
            Cell(model_words.judged_cases(target)),
        ]
        for target in targets
    ]
    title = "Targets, the worst first" if targets[1:] else "Target"
    return Table(title, "", ["Target", "Dtype", "Result", "Error", "Case", "Judged"], rows)


def in_a_summary(targets: Sequence[ComparedTarget], threshold: float) -> list[Table]:
    """What follows the targets and their problems."""
    rows = [
        [Cell(target.title), Cell(target.lead.name), *row]
        for target in targets
        for row in _output_rows(target.lead, threshold)[:_MOST_OUTPUTS]
    ]
    title = "Outputs against the source's"
    title += ", with all rounding" if any(model_words.where_measured(target.lead) for target in targets) else ""
    outputs = _filled(Table(title, "", ["Target", "Case", *_OF_OUTPUTS], rows, lengthy=True))
    found = [coverage_tables.of_all(targets), outputs]
    rounded = [(target, own) for target in targets if (own := rounding(target)) and not own.has_bug]
    for target, own in rounded[:_MOST_ROUNDED]:
        found.append(of_shares(target.first, f" in {target.title}"))
        found += [of_changes(own.changes, f" in {target.title}")] if own.changes else []
    return [table for table in found if table.rows]


def of_outputs(case: ComparedCase, threshold: float) -> Table:
    note = "SNR is signal to error."
    if any(figures.kl_divergence is not None for figures in case.outcome.outputs):
        note += " KL is the mean divergence from the source's distribution, in nats."
    if case.has_fewer_bits or (case.error and case.error.kind != "outputs"):
        note += " These are its outputs as it runs, with all of its rounding."
    title = "Gradients" if case.is_backward else "Outputs"
    header = [title.removesuffix("s"), *_OF_OUTPUTS[1:]]
    return _filled(Table(title, note, header, _output_rows(case, threshold), lengthy=True))


def _output_rows(case: ComparedCase, threshold: float) -> list[list[Cell]]:
    """The worst first."""

    def ratio(figures: OutputFigures) -> Cell:
        if case.has_fewer_bits or (figures.error_ratio is None and figures.name not in case.result.failed_outputs):
            return Cell("", number=True)
        return ratio_cell(figures.error_ratio, threshold)

    def badness(figures: OutputFigures) -> tuple[float, float]:
        unmeasured = math.inf if figures.name in case.result.failed_outputs else 0.0
        in_noise = unmeasured if figures.error_ratio is None else figures.error_ratio
        return 0.0 if case.has_fewer_bits else in_noise, -(figures.snr_db or 0.0)

    return [
        [
            Cell(figures.name),
            ratio(figures),
            Cell("equal" if figures.max_abs_difference == 0 else model_words.decibels(figures.snr_db), number=True),
            _number(figures.cosine, ".6f"),
            _number(figures.max_abs_difference, ".1e"),
            Cell(
                f"{figures.changed_rows:,} of {figures.rows:,}" if figures.rows and not case.is_backward else "", True
            ),
            Cell("" if figures.kl_divergence is None else model_words.divergence(figures.kl_divergence), number=True),
        ]
        for figures in sorted(case.outcome.outputs, key=badness, reverse=True)
    ]


def of_cases(target: ComparedTarget) -> Table:
    """A row holds the forward and the backward pass on one set of inputs. The cases that the page tells of lead."""
    told = [target.lead, *(problem.example for problem in target.problems), target.first]

    def rank(passes: list[ComparedCase]) -> tuple[int, bool]:
        place = min((told.index(case) for case in passes if case in told), default=len(told))
        return place, all(case.result.status == "pass" for case in passes)

    def cells(case: ComparedCase | None, is_linked: bool = False) -> list[Cell]:
        if case is None:
            return [Cell(""), Cell("", number=True)]
        status = Cell(model_words.status(case), bad=case.result.unexpected, case=case.result.case if is_linked else "")
        return [status, Cell(model_words.error(case), number=True)]

    rows, are_several = [], any(len(case.outcome.outputs) > 1 and not case.is_backward for case in target.cases)
    for passes in sorted(grouped(target.cases, by=lambda case: case.forward_name).values(), key=rank):
        forward = next((case for case in passes if not case.is_backward), None)
        backward = next((case for case in passes if case.is_backward), None)
        named = forward or passes[0]
        worst = next(iter(_output_rows(forward, math.inf)), None) if forward else None
        rows.append(
            [
                Cell(named.name, case=named.result.case),
                *cells(forward),
                *cells(backward, is_linked=True),
                worst[0] if worst and are_several else Cell(""),
                worst[5] if worst else Cell("", number=True),
                Cell(named.outcome.inputs),
            ]
        )
    forward_title = "Forward" if any(case.is_backward for case in target.cases) else "Result"
    header = ["Case", forward_title, "Error", "Backward", "Error", "Worst output", "Top changed", "Inputs"]
    passing = [case.result.error_ratio or 0.0 for case in target.cases if not (case.is_own or case.result.failed)]
    is_rough = not target.first.has_fewer_bits and max(passing, default=0.0) > _USUAL
    note = "A variation that passes may not have all of its noise measured, so its error is an upper bound."
    return _filled(Table("Cases", note if is_rough else "", header, rows, lengthy=True))


def of_shares(case: ComparedCase, whose: str = "") -> Table:
    note = "Each layer's error is a share of its own values. Keep the first few in a wider dtype to gain most."
    rows = [
        [Cell(part.layer or "the model's own code"), _number(part.share, ".0%"), _number(part.error, ".1e")]
        for part in case.outcome.shares
    ]
    return Table(f"Layers that add most error{whose}", note, ["Layer", "Share", "Error"], rows, lengthy=True)


def of_changes(changes: TopChanges, whose: str = "") -> Table:
    shown = changes.shown
    has_spaces = any(token.startswith(" ") for _, change in shown for token in (*change.context, *change.tokens))
    rows = [
        [
            *(Cell(text, literal=True) for text in _choices(change)),
            Cell(("yes" if change.chances[1] >= NEAR_TIE * change.chances[0] else "no") if change.chances else ""),
            Cell(" to ".join(map(model_words.percent, change.chances)), number=True),
            Cell("" if change.chances else f"{change.margin:.2g}", number=True),
            Cell(repr(("" if has_spaces else " ").join(change.context)) if change.context else "", literal=True),
            Cell(f"{changes.output}{change.index}", literal=True),
            Cell(case.name if changes.parts[1:] else ""),
        ]
        for case, change in shown
    ]
    how_many = f"the first {len(shown)} of {changes.changed:,}" if len(shown) < changes.changed else f"{len(shown)}"
    note = "The margin is how far the source's choice led."
    if any(change.chances for _, change in shown):
        note = (
            "The chances are the source's, for its own choice and for the target's. "
            "In a near tie, the second is at least two thirds of the first."
        )
    if all(text.isdigit() for _, change in shown for text in _choices(change)):
        note += f" The models gave no text for their {changes.noun}s, so these are numbers."
    header = ["Source's", "Target's", "Near tie", "Chances", "Margin", "After", "Row", "Case"]
    return _filled(Table(f"Top {changes.noun}s that change{whose}: {how_many}", note, header, rows, lengthy=True))


def _choices(change: Change) -> list[str]:
    """A summary would close up a run of spaces, and a part of a character needs its id to be told from another."""
    texts = [
        repr(token).replace("  ", r"\x20\x20") + (f" ({label})" if "\ufffd" in token or not token else "")
        for token, label in zip(change.tokens, change.labels, strict=False)
    ]
    return texts or [change.expected, change.actual]


def _filled(table: Table) -> Table:
    """Without its empty columns."""
    kept = [number for number in range(len(table.header)) if any(row[number].text for row in table.rows)]
    rows = [[row[number] for number in kept] for row in table.rows]
    return Table(table.title, table.note, [table.header[number] for number in kept], rows, table.lengthy)


def _number(value: float | None, form: str) -> Cell:
    return Cell("-" if value is None else format(value, form), number=True)
