"""A checkpoint's run as tables."""

from collections.abc import Iterator, Sequence

from tensorparity_core.text import count
from tensorparity_reports.renderings.table import Cell, Table, ratio_cell
from tensorparity_reports.results.model import CheckpointOutcome, CheckpointRun, Sample

_MOST_LABELS = 4  # with more, a sample shows only its predicted label's logit


def describe(run: CheckpointRun) -> str:
    heads = {"sequence": count(len(run.labels), "label"), "token": f"{count(len(run.labels), 'label')} for each token"}
    shape = f"{count(run.layers, 'layer')}, hidden size {run.hidden}, {heads.get(run.head, 'no classifier')}"
    return f"{run.source} ({shape}) on {count(run.rows, 'row')}"


def tables(run: CheckpointRun, threshold: float) -> list[Table]:
    found = [*_logits(run), _errors(run, threshold), _labels(run), _changes(run), *_tokenizers(run)]
    return [table for table in found if table.rows]


def _logits(run: CheckpointRun) -> Iterator[Table]:
    def shown(sample: Sample) -> Sequence[int]:
        labels = range(len(sample.logits))
        return labels if len(labels) <= _MOST_LABELS else [max(labels, key=lambda n: sample.logits[n] or 0.0)]

    def logit(values: Sequence[float | None] | None, label: int) -> Cell:
        if not values:
            return Cell("-", number=True)
        return Cell("not finite" if values[label] is None else f"{values[label]:.6f}", number=True)

    several = len(run.labels) > 1
    for dtype in dict.fromkeys(outcome.dtype for outcome in run.outcomes):
        outcomes = [outcome for outcome in run.outcomes if outcome.dtype == dtype and outcome.logits]
        rows = [
            [
                *_place(sample.row, sample.token, sample.text),
                *([Cell(run.labels[label])] if several else []),
                logit(sample.logits, label),
                *(logit(next(iter(outcome.logits[number:]), None), label) for outcome in outcomes),
            ]
            for number, sample in enumerate(run.samples if outcomes else ())
            for label in shown(sample)
        ]
        header = [
            *_place_header(run),
            *(["Label"] if several else []),
            "reference",
            *(outcome.label for outcome in outcomes),
        ]
        note = "The reference is float64, on the weights as they were saved. Rows count from 0."
        yield Table(f"Logits in {dtype}", note, header, rows, lengthy=True)


def _errors(run: CheckpointRun, threshold: float) -> Table:
    def error(outcome: CheckpointOutcome, name: str) -> Cell:
        if name not in outcome.errors:
            return Cell("-", number=True)
        return ratio_cell(outcome.errors[name], threshold)

    names = [name for name in run.outputs if any(name in outcome.errors for outcome in run.outcomes)]
    return Table(
        "Error by layer, in multiples of the rounding noise",
        f"The worst of all rows. Above {threshold:g} is a mismatch, and the first such layer is where to look.",
        ["Backend", "Dtype", *(name.removeprefix("layer_") for name in names)],
        [[Cell(o.label), Cell(o.dtype), *(error(o, name) for name in names)] for o in run.outcomes],
    )


def _labels(run: CheckpointRun) -> Table:
    rows = [
        [
            Cell(o.label),
            Cell(o.dtype),
            Cell("not finite" if o.max_logit_difference is None else f"{o.max_logit_difference:.1e}", number=True),
            Cell(f"{o.changed_rows:,} of {o.rows:,}", number=True, bad=o.changed_rows > 0),
        ]
        for o in run.outcomes
        if o.logits
    ]
    note = "A label can change within the noise, where two logits are close. That is no mismatch."
    if len(run.labels) == 1:
        note += " With one logit, the label is whether it is above 0."
    header = ["Backend", "Dtype", "Largest logit difference", "Rows whose label changes"]
    return Table("Predicted labels, against the reference's", note, header, rows)


def _changes(run: CheckpointRun) -> Table:
    changes = sorted(
        ((c, o) for o in run.outcomes for c in o.changes), key=lambda item: (item[0].row, item[0].token or 0)
    )
    rows = [
        [
            *_place(c.row, c.token, c.text),
            *map(Cell, (o.label, o.dtype, c.expected, c.actual)),
            Cell(f"{c.margin:.2g}", True),
        ]
        for c, o in changes
    ]
    header = [*_place_header(run), "Backend", "Dtype", "From", "To", "Margin"]
    return Table("Labels that change", "The margin is how far the reference's label led.", header, rows, lengthy=True)


def _tokenizers(run: CheckpointRun) -> Iterator[Table]:
    rows = [
        [
            Cell(t.backend),
            Cell(f"{t.differing:,} of {t.rows:,}", True, t.differing > 0),
            Cell(t.problem and f"stopped: {t.problem}"),
        ]
        for t in run.tokenizers
    ]
    note = "Every backend ran on the ids of Google's rule, so this has no bearing on the verdict."
    yield Table("Each backend's own tokenizer", note, ["Backend", "Texts that get other ids", ""], rows)
    examples = sorted(((e, t) for t in run.tokenizers for e in t.examples), key=lambda item: item[0].row)
    rows = [[Cell(str(e.row), True), *map(Cell, (e.text, t.backend, e.expected, e.actual))] for e, t in examples]
    yield Table(
        "Texts that get other ids", "", ["Row", "Text", "Backend", "Google's rule", "Its own"], rows, lengthy=True
    )


def _place_header(run: CheckpointRun) -> list[str]:
    return ["Row", "Token", "Text"] if run.head == "token" else ["Row", "Text"]


def _place(row: int, token: int | None, text: str) -> list[Cell]:
    return [Cell(str(row), number=True), *([] if token is None else [Cell(str(token), number=True)]), Cell(text)]
