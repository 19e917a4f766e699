"""Where a failure's tensors leave the reference, reduced to what the page draws."""

import math
from typing import Any

import numpy as np

from tensorparity_core import array_files
from tensorparity_core.array_files import Array, ArrayStore
from tensorparity_core.expected import Expectation, Expected, summarised, widen
from tensorparity_core.text import ratio_text, value_text
from tensorparity_reports.results.compared import MODEL
from tensorparity_reports.results.model import Result

_MOST_ROWS, _MOST_COLUMNS = 24, 48
_MOST_MAPS = 3
_WORST = 5


def differences(result: Result, store: ArrayStore, threshold: float) -> dict[str, Any]:
    """Raises UsageError when the arrays are missing or damaged."""
    expectation = store.read(str(result.expected), Expectation.loads)
    outputs = store.read(str(result.outputs), array_files.values)
    deviations = {
        name: expected.deviation(outputs[name])
        for name, expected in expectation.outputs.items()
        if name in outputs and outputs[name].shape == expected.value.shape and expected.value.size
    }
    wrong = [name for name in result.failed_outputs if name in deviations and deviations[name].max() > threshold]
    if result.spec == MODEL:  # a spec's outputs follow from each other, and a model's need not
        wrong.sort(key=lambda name: -summarised(deviations[name]))
    return {
        "outputs": [[name, _finite(summarised(deviation))] for name, deviation in deviations.items()],
        "gradient": bool(expectation.cotangents),
        "tensors": [
            _tensor(name, expectation.outputs[name], outputs[name], deviations[name], threshold)
            for name in wrong[:_MOST_MAPS]
        ],
    }


def _tensor(name: str, expected: Expected, actual: Array, deviation: Array, threshold: float) -> dict[str, Any]:
    axes = expected.axes if len(expected.axes) == deviation.ndim else [f"dim{n}" for n in range(deviation.ndim)]
    padding = np.broadcast_to(False if expected.padding is None else expected.padding, deviation.shape)
    order = np.argsort(-deviation, axis=None, kind="stable")[:_WORST]
    indices = [index for index in (np.unravel_index(flat, deviation.shape) for flat in order) if deviation[index] > 0]
    steps = []
    if "time" in axes:
        by_step, size = _binned(np.moveaxis(deviation, axes.index("time"), 0), 0, _MOST_COLUMNS)
        steps = [[str(number * size), _finite(part.max())] for number, part in enumerate(by_step)]
    return {
        "name": name,
        "axes": axes,
        "shape": deviation.shape,
        "wrong": int((deviation > threshold).sum()),
        "map": _heat_map(deviation, padding, axes, threshold) if deviation.ndim else None,
        "steps": steps,
        "worst": [
            [
                [int(i) for i in index],
                value_text(widen(actual)[index].item(), expected.dtype),
                value_text(expected.value[index].item(), expected.dtype),
                ratio_text(float(deviation[index])) if np.isfinite(deviation[index]) else "∞",
                bool(padding[index]),
            ]
            for index in indices
        ],
    }


def _heat_map(deviation: Array, padding: Array, axes: list[str], threshold: float) -> dict[str, Any]:
    """Two axes of the tensor, each cell the worst of the elements behind it.

    A cell is a level from "0", within the threshold, to "5", no finite distance; "a" to "f" are the same in padding.
    """

    def interest(axis: int) -> tuple[bool, ...]:
        bounds_padding = bool((padding.any(axis) != padding.all(axis)).any())
        return bounds_padding, axes[axis] == "time", deviation.shape[axis] > 1

    shown = sorted(sorted(range(deviation.ndim), key=lambda axis: (interest(axis), axis))[-2:])
    shown.sort(key=lambda axis: axes[axis] == "time")  # time runs to the right
    hidden = tuple(axis for axis in range(deviation.ndim) if axis not in shown)

    def flattened(array: Array) -> tuple[Array, list[int]]:
        plane = np.atleast_2d(array.transpose(*hidden, *shown).max(tuple(range(len(hidden)))))
        plane, rows = _binned(plane, 0, _MOST_ROWS)
        plane, columns = _binned(plane, 1, _MOST_COLUMNS)
        return plane, [rows, columns]

    (worst, bins), (valid, _) = flattened(deviation), flattened(~padding)
    levels = np.searchsorted([threshold, threshold * 10, threshold * 1e3, threshold * 1e5, 1e300], worst)
    cells = np.array(list("012345abcdef"))[levels + 6 * ~valid]
    return {
        "axes": [None, *(axes[axis] for axis in shown)][-2:],
        "hidden": [axes[axis] for axis in hidden],
        "bins": bins,
        "rows": ["".join(row) for row in cells],
    }


def _binned(array: Array, axis: int, most: int) -> tuple[Array, int]:
    size = math.ceil(array.shape[axis] / most)
    return np.maximum.reduceat(array, np.arange(0, array.shape[axis], size), axis), size


def _finite(number: float) -> float | None:
    return float(f"{number:.7g}") if math.isfinite(number) else None
