"""The plain measures of an output's error, which need no noise: signal to error, cosine, and changed labels."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tensorparity_core.array_files import Array
from tensorparity_core.expected import Expected
from tensorparity_reports.results.compared import NEAR_TIE, Change, OutputFigures

BEST_DB = 300.0  # for outputs that are equal, since JSON has no infinity
_SCORES = re.compile(r"logit|score|prob|pred|class|^(output_?)?\d*$", re.IGNORECASE)
_MOST_CHANGES = 20
_AT_ONCE = 2**20  # elements; logits can be too large to copy whole

Namer = Callable[[list[int], int], list[str]]  # the names of some labels, of so many


class _Sums(NamedTuple):
    """The first three are sums of squares."""

    right: float
    actual: float
    error: float
    product: float
    largest_error: float

    @property
    def snr_db(self) -> float | None:
        with np.errstate(all="ignore"):
            return finite(min(10 * np.log10(np.divide(self.right, self.error)), BEST_DB) if self.error else BEST_DB)

    @property
    def cosine(self) -> float | None:
        with np.errstate(all="ignore"):
            return finite(self.product / (np.sqrt(self.right) * np.sqrt(self.actual)))


def measure(name: str, target_name: str, expected: Expected, actual: Array, namer: Namer) -> OutputFigures:
    figures = OutputFigures(name=name, target_name=target_name, shape=list(expected.value.shape))
    if actual.shape != expected.value.shape or not actual.size:
        return figures
    judged = np.broadcast_to(True, actual.shape) if expected.judged is None else expected.judged
    sums = _summed(_counted(*part) for part in _parts(expected.value, actual, judged))
    figures = replace(figures, snr_db=sums.snr_db, cosine=sums.cosine, max_abs_difference=finite(sums.largest_error))
    if not are_scores(name, actual):
        return figures
    rows = np.argwhere(judged.all(axis=-1))
    if "logit" in f"{name} {target_name}".lower() and len(rows):
        total = sum(_divergence(*part) for part in _by_rows(rows, expected.value, actual))
        figures = replace(figures, kl_divergence=finite(max(total / len(rows), 0.0)))
    return _with_changes(figures, rows, expected.value, actual, namer)


def are_scores(name: str, array: Array) -> bool:
    return bool(array.dtype.kind == "f" and _SCORES.search(name) and 1 < array.ndim < 4 and array.shape[-1] > 1)


def _parts(right: Array, actual: Array, judged: Array | bool = True) -> Iterator[tuple[Array, ...]]:
    """Flat and in float64. Each is overwritten by the next."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    dtypes = np.float64, np.float64, np.bool_
    yield from np.nditer([right, actual, judged], flags, op_dtypes=dtypes, casting="unsafe", buffersize=_AT_ONCE)


def _counted(right: Array, actual: Array, judged: Array) -> tuple[Array, Array]:
    counted = judged & (np.isfinite(right) | np.isfinite(actual))
    return (right, actual) if counted.all() else (right[counted], actual[counted])


def _summed(parts: Iterator[tuple[Array, ...]]) -> _Sums:
    sums, largest = np.zeros(4), 0.0
    with np.errstate(all="ignore"):
        for right, actual, *_ in parts:
            error = np.abs(right - actual)
            sums += right @ right, actual @ actual, error @ error, right @ actual
            largest = error.max(initial=largest)
    return _Sums._make([*sums, largest])


def _by_rows(rows: Array, right: Array, actual: Array) -> Iterator[tuple[Array, Array]]:
    """The rows at these indices, a few at a time."""
    step = max(_AT_ONCE // right.shape[-1], 1)
    for start in range(0, len(rows), step):
        index = tuple(rows[start : start + step].T)
        yield right[index], actual[index]


def _divergence(right: Array, actual: Array) -> float:
    """From the source's distribution to the target's, in nats, as a sum over the rows of logits."""
    with np.errstate(all="ignore"):
        p, q = _log_softmax(right), _log_softmax(actual)
        return float(np.where(np.isneginf(p), 0.0, np.exp(p) * (p - q)).sum())


def _log_softmax(rows: Array) -> Array:
    shifted = rows - rows.max(axis=-1, keepdims=True).astype(np.float64)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def _with_changes(figures: OutputFigures, rows: Array, right: Array, actual: Array, namer: Namer) -> OutputFigures:
    """Scores between 0 and 1 are taken as probabilities, and others as logits."""
    tops = [np.stack([own.argmax(axis=1) for own in part], axis=1) for part in _by_rows(rows, right, actual)]
    labels = np.concatenate([np.zeros((0, 2), int), *tops])
    differs = labels[:, 0] != labels[:, 1]
    changed, labels = rows[differs], labels[differs]
    figures = replace(figures, rows=len(rows), changed_rows=len(changed), near_ties=0)
    if not len(changed):
        return figures
    are_chances = right.min() >= 0 and right.max() <= 1
    scores = right[(*changed.T[:, :, None], labels)].astype(np.float64)
    shown = labels[:_MOST_CHANGES].tolist()
    names, changes = namer([label for pair in shown for label in pair], right.shape[-1]), []
    with np.errstate(all="ignore"):
        odds = scores[:, 1] / scores[:, 0] if are_chances else np.exp(scores[:, 1] - scores[:, 0])
        for number, (index, pair) in enumerate(zip(changed[:_MOST_CHANGES].tolist(), shown, strict=True)):
            chances = scores[number] if are_chances else np.exp(_log_softmax(right[tuple(index)])[pair])
            change = Change(
                index=index,
                expected=names[2 * number],
                actual=names[2 * number + 1],
                margin=finite(np.subtract(*scores[number])) or 0.0,
                labels=pair,
                chances=chances.tolist() if np.isfinite(chances).all() else [],
            )
            changes.append(change)
    return replace(figures, changes=changes, near_ties=int((odds >= NEAR_TIE).sum()))


def snr_db(right: Array, actual: Array) -> float | None:
    return _summed(_parts(right, actual)).snr_db


def worst_snr(outputs: list[OutputFigures]) -> float | None:
    measured = [output.snr_db for output in outputs if output.snr_db is not None]
    return min(measured) if measured and len(measured) == len(outputs) else None


def finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None
