"""What is remembered of each batch once its tensors are gone: errors, logits, and labels that changed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from tensorparity._workloads.checkpoint.batch import Batch
from tensorparity._workloads.checkpoint.examination import BatchVerdict
from tensorparity._workloads.checkpoint.rows import Rows
from tensorparity._workloads.readers.checkpoint import Checkpoint
from tensorparity_core.array_files import Array
from tensorparity_reports.results.model import CheckpointOutcome, LabelChange, Sample

_SAMPLES = 50
_MOST_CHANGES = 1000


@dataclass
class Tally:
    """Of one backend, device and dtype."""

    rows: Rows
    answered: int = 0
    errors: dict[str, float] = field(default_factory=dict)
    logits: dict[int, Array] = field(default_factory=dict)  # by row
    difference: float = 0.0
    changed: set[int] = field(default_factory=set)
    changes: list[LabelChange] = field(default_factory=list)

    def add(self, batch: Batch, verdict: BatchVerdict) -> None:
        self.answered += len(batch.values["input_ids"])
        self.errors |= {name: max(ratio, self.errors.get(name, 0.0)) for name, ratio in verdict.errors.items()}
        if verdict.logits is None or batch.logits is None:
            return
        for row, logits in enumerate(verdict.logits, batch.first_row):
            self.logits[row] = logits[: self.rows.widths[row]].copy() if logits.ndim == 2 else logits
        real = batch.values["input_mask"] != 0 if verdict.logits.ndim == 3 else np.ones(len(batch.logits), bool)
        gaps = np.nan_to_num(np.abs(verdict.logits - batch.logits)[real], nan=math.inf, posinf=math.inf)
        self.difference = max(self.difference, float(gaps.max()))
        model = batch.checkpoint
        differs = (_chosen(batch.logits, model) != _chosen(verdict.logits, model)) | np.isnan(verdict.logits)
        for place in map(tuple, np.argwhere(differs.any(axis=-1) & real).tolist()):
            self.changed.add(row := batch.first_row + place[0])
            if len(self.changes) < _MOST_CHANGES:
                exact = batch.logits[place]
                margin = np.abs(exact[differs[place]]).max() if model.thresholded else np.diff(np.sort(exact))[-1]
                where, was, now = _where(self.rows, batch, row, place), _label(exact, model), verdict.logits[place]
                self.changes.append(LabelChange(**where, expected=was, actual=_label(now, model), margin=float(margin)))

    def outcome(self, backend: str, device: str, dtype: str, samples: list[Sample]) -> CheckpointOutcome:
        def at(sample: Sample) -> Any:
            row = self.logits.get(sample.row)
            return None if row is None else strict(row if sample.token is None else row[sample.token])

        return CheckpointOutcome(
            backend=backend,
            device=device,
            dtype=dtype,
            rows=self.answered,
            errors={name: strict(ratio) for name, ratio in self.errors.items()},
            logits=[at(sample) for sample in samples] if self.logits else [],
            max_logit_difference=strict(self.difference) if self.logits else None,
            changed_rows=len(self.changed),
            changes=self.changes,
        )


def _chosen(logits: Array, model: Checkpoint) -> Array:
    """Whether each label is predicted."""
    return logits > 0 if model.thresholded else np.arange(logits.shape[-1]) == logits.argmax(axis=-1, keepdims=True)


def _label(logits: Array, model: Checkpoint) -> str:
    if np.isnan(logits).any():
        return "NaN"
    if len(model.labels) == 1:
        return "above 0" if logits[0] > 0 else "not above 0"
    return ", ".join(compress(model.labels, _chosen(logits, model))) or "none"


def samples_of(rows: Rows, batch: Batch, taken: int) -> Iterator[Sample]:
    """The first rows, or their tokens, which the report shows side by side."""
    if batch.logits is not None:
        real = batch.values["input_mask"] if batch.logits.ndim == 3 else np.ones(len(batch.logits))
        for place in map(tuple, np.argwhere(real)[: _SAMPLES - taken].tolist()):
            yield Sample(**_where(rows, batch, batch.first_row + place[0], place), logits=strict(batch.logits[place]))


def strict(values: Any) -> Any:
    """As plain numbers, with None for those that JSON cannot hold."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _where(rows: Rows, batch: Batch, row: int, place: tuple[int, ...]) -> dict[str, Any]:
    if len(place) == 1:
        return {"row": row, "token": None, "text": rows.text(row)}
    return {"row": row, "token": place[1], "text": rows.token(int(batch.values["input_ids"][place]))}
