"""The plain measures of an output's error, which need no noise: signal to error, cosine, and changed labels."""

import math
import re
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from tensorparity_core.array_files import Array
from tensorparity_core.expected import Expected
from tensorparity_reports.results.compared import Change, OutputFigures

BEST_DB = 300.0  # for outputs that are equal, since JSON has no infinity
_SCORES = re.compile(r"logit|score|prob|pred|class|^(output_?)?\d*$", re.IGNORECASE)
_MOST_CHANGES = 20

Namer = Callable[[list[int], int], list[str]]  # the names of some labels, of so many


def measure(name: str, target_name: str, expected: Expected, actual: Array, namer: Namer) -> OutputFigures:
    figures = OutputFigures(name=name, target_name=target_name, shape=list(expected.value.shape))
    if actual.shape != expected.value.shape or not actual.size:
        return figures
    judged = np.ones(actual.shape, bool) if expected.judged is None else expected.judged
    counted = judged & (np.isfinite(expected.value) | np.isfinite(actual))
    a, b = expected.value[counted].astype(np.float64), actual[counted].astype(np.float64)
    with np.errstate(all="ignore"):
        figures = replace(
            figures,
            snr_db=snr_db(a, b),
            cosine=finite(float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))),
            max_abs_difference=finite(np.abs(a - b).max(initial=0.0)),
        )
    if not are_scores(name, actual):
        return figures
    rows = judged.all(axis=-1)
    if "logit" in f"{name} {target_name}".lower() and rows.any():
        figures = replace(figures, kl_divergence=_divergence(expected.value[rows], actual[rows]))
    right, chosen = expected.value.argmax(axis=-1), actual.argmax(axis=-1)
    changed = [tuple(index) for index in np.argwhere((right != chosen) & rows).tolist()]
    changes = []
    for index in changed[:_MOST_CHANGES]:
        labels = [int(right[index]), int(chosen[index])]
        first, second = namer(labels, actual.shape[-1])
        margin = finite(np.subtract(*expected.value[index][labels])) or 0.0
        changes.append(Change(index=list(index), expected=first, actual=second, margin=margin))
    return replace(figures, rows=int(rows.sum()), changed_rows=len(changed), changes=changes)


def are_scores(name: str, array: Array) -> bool:
    return bool(array.dtype.kind == "f" and _SCORES.search(name) and 1 < array.ndim < 4 and array.shape[-1] > 1)


def _divergence(right: Array, actual: Array) -> float | None:
    """From the source's distribution to the target's, in nats, as a mean over the rows of logits."""
    with np.errstate(all="ignore"):
        logs = [rows - rows.max(axis=1, keepdims=True).astype(np.float64) for rows in (right, actual)]
        p, q = (rows - np.log(np.exp(rows).sum(axis=1, keepdims=True)) for rows in logs)
        return finite(max(np.where(np.isneginf(p), 0.0, np.exp(p) * (p - q)).sum(axis=1).mean(), 0.0))


def snr_db(right: Array, actual: Array) -> float | None:
    with np.errstate(all="ignore"):
        signal, error = np.linalg.norm(right.astype(np.float64)), np.linalg.norm(actual - right.astype(np.float64))
        return finite(min(20 * np.log10(signal / error), BEST_DB) if error else BEST_DB)


def worst_snr(outputs: list[OutputFigures]) -> float | None:
    measured = [output.snr_db for output in outputs if output.snr_db is not None]
    return min(measured) if measured and len(measured) == len(outputs) else None


def finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None
