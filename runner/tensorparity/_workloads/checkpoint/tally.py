"""What is remembered of each batch once its tensors are gone: errors, logits, and labels that changed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from tensorparity._workloads.checkpoint.batch import Batch
from tensorparity._workloads.checkpoint.readers.checkpoint import Checkpoint
from tensorparity._workloads.checkpoint.rows import Rows
from tensorparity_core import array_files
from tensorparity_core.array_files import Array
from tensorparity_reports.results.model import BackendInfo, CheckpointOutcome, LabelChange, Sample

_SAMPLES = 50
_MOST_CHANGES = 1000


@dataclass(frozen=True)
class Note:
    """What the journal keeps of one backend's answer to one batch."""

    errors: dict[str, float]  # the error ratio of each output
    logits: Array | None
    exact: Array | None  # the reference's logits

    def dumps(self) -> bytes:
        arrays = {"logits": self.logits, "exact": self.exact}
        return array_files.dumps({name: array for name, array in arrays.items() if array is not None}, self.errors)

    @classmethod
    def loads(cls, content: bytes) -> "Note":
        arrays, errors = array_files.loads(content)
        return cls(errors, arrays.get("logits"), arrays.get("exact"))


@dataclass
class Tally:
    """The sum of the notes of one backend, device and dtype."""

    rows: Rows
    model: Checkpoint
    answered: int = 0
    errors: dict[str, float] = field(default_factory=dict)
    logits: dict[int, Array] = field(default_factory=dict)  # by row
    difference: float = 0.0
    changed: set[int] = field(default_factory=set)
    changes: list[LabelChange] = field(default_factory=list)

    def add(self, batch: Batch, note: Note) -> None:
        self.answered += len(batch.values["input_ids"])
        self.errors |= {name: max(ratio, self.errors.get(name, 0.0)) for name, ratio in note.errors.items()}
        if note.logits is None or note.exact is None:
            return
        for row, logits in enumerate(note.logits, batch.first_row):
            self.logits[row] = logits[: self.rows.widths[row]] if logits.ndim == 2 else logits
        real = _real(batch, note.exact)
        gaps = np.nan_to_num(np.abs(note.logits - note.exact)[real], nan=math.inf, posinf=math.inf)
        self.difference = max(self.difference, float(gaps.max()))
        differs = (_chosen(note.exact, self.model) != _chosen(note.logits, self.model)) | np.isnan(note.logits)
        for place in map(tuple, np.argwhere(differs.any(axis=-1) & real).tolist()):
            self.changed.add(batch.first_row + place[0])
            if len(self.changes) < _MOST_CHANGES:
                exact = note.exact[place]
                margin = np.abs(exact[differs[place]]).max() if self.model.thresholded else np.diff(np.sort(exact))[-1]
                was, now = _label(exact, self.model), _label(note.logits[place], self.model)
                where = _where(self.rows, batch, place)
                self.changes.append(LabelChange(**where, expected=was, actual=now, margin=float(margin)))

    def outcome(self, backend: BackendInfo, dtype: str, samples: list[Sample]) -> CheckpointOutcome:
        def at(sample: Sample) -> Any:
            row = self.logits.get(sample.row)
            if row is None:
                return None
            return json_numbers(row if sample.token is None else row[sample.token])

        return CheckpointOutcome(
            backend=backend.name,
            device=backend.device,
            mode=backend.mode,
            other_mode=backend.other_mode,
            dtype=dtype,
            rows=self.answered,
            errors={name: json_numbers(ratio) for name, ratio in self.errors.items()},
            logits=[at(sample) for sample in samples] if self.logits else [],
            max_logit_difference=json_numbers(self.difference) if self.logits else None,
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


def samples_of(rows: Rows, batch: Batch, note: Note, taken: int) -> Iterator[Sample]:
    """The first rows, or their tokens, which the report shows side by side."""
    if note.exact is not None:
        for place in map(tuple, np.argwhere(_real(batch, note.exact))[: _SAMPLES - taken].tolist()):
            yield Sample(**_where(rows, batch, place), logits=json_numbers(note.exact[place]))


def _real(batch: Batch, logits: Array) -> Array:
    """Which rows or tokens are not padding."""
    real: Array = batch.values["input_mask"] != 0 if logits.ndim == 3 else np.ones(len(logits), bool)
    return real


def json_numbers(values: Any) -> Any:
    """As plain numbers, with None for those that JSON cannot hold."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _where(rows: Rows, batch: Batch, place: tuple[int, ...]) -> dict[str, Any]:
    row = batch.first_row + place[0]
    if len(place) == 1:
        return {"row": row, "token": None, "text": rows.text(row)}
    return {"row": row, "token": place[1], "text": rows.token(int(batch.values["input_ids"][place]))}
