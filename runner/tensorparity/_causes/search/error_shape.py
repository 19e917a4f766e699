"""Says what form an unexplained error has: a factor, an offset, a shift, another order, or one edge."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorparity_core import blocks
from tensorparity_core.array_files import Array
from tensorparity_core.expected import THRESHOLD, Expected, widen

_FEWEST = 4  # elements; fewer have any form
_MOST = 4 * blocks.LARGE  # of more, only the place is sought, since the other forms take many copies


def describe(name: str, expected: Expected, actual: Array) -> list[str]:
    """At most one sentence."""
    if actual.shape != expected.value.shape or actual.size < _FEWEST:
        return []
    with np.errstate(all="ignore"):
        forms = list(_places(expected, actual))
        if actual.size <= _MOST:
            right, answer = widen(expected.value), widen(actual)
            forms = [*_lines(expected, right, answer), *_orders(expected, right, answer), *forms]
    return [f"{name} {form}." for form in forms[:1]]


def _lines(expected: Expected, right: Array, answer: Array) -> Iterator[str]:
    counted = np.isfinite(right) & np.isfinite(answer) & (True if expected.judged is None else expected.judged)
    x, y = right[counted].astype(np.float64), answer[counted].astype(np.float64)
    if x.size < _FEWEST or not np.ptp(x):
        return
    if not np.ptp(y):
        yield f"is {y[0]:.6g} everywhere"
    weights = 1 / expected.noise[counted] ** 2 if expected.noise is not None else np.ones(x.size)
    factor, offset = (weights * x) @ y / ((weights * x) @ x), weights @ (y - x) / weights.sum()
    if f"{factor:.6g}" not in ("0", "1") and expected.error_ratio(answer / factor) <= THRESHOLD:
        yield f"is the right one times {factor:.6g}"
    if expected.error_ratio(answer - offset) <= THRESHOLD:
        yield f"is the right one plus {offset:.6g}"
    if expected.noise is not None and right.ndim and right.shape[-1] >= _FEWEST and right.size > right.shape[-1]:
        factors = (np.vecdot(right, answer) / np.vecdot(right, right))[..., None]
        if expected.error_ratio(answer / factors) <= THRESHOLD:
            yield f"is right but for a factor in each row, from {factors.min():.4g} to {factors.max():.4g}"
        if expected.error_ratio(answer - (answer - right).mean(axis=-1, keepdims=True)) <= THRESHOLD:
            yield "is right but for an offset in each row"
        if expected.error_ratio(answer - (answer - right).reshape(-1, right.shape[-1]).mean(axis=0)) <= THRESHOLD:
            yield f"is right but for an offset that depends only on {_axis(expected, -1)}, like a bias"


def _orders(expected: Expected, right: Array, answer: Array) -> Iterator[str]:
    if np.unique(right).size < _FEWEST:
        return
    for axis, size in enumerate(right.shape):
        if expected.error_ratio(np.flip(answer, axis)) <= THRESHOLD:
            yield f"is the right one reversed along {_axis(expected, axis)}"
        for shift in (shift for shift in (1, -1, 2, -2) if size > 2 * abs(shift)):
            deviation = expected.deviation(np.roll(answer, -shift, axis))
            if deviation.take(range(max(-shift, 0), size - max(shift, 0)), axis).max() <= THRESHOLD:
                yield f"is the right one shifted by {shift} along {_axis(expected, axis)}"
    order = np.argsort(right, axis=None)
    noise = None if expected.noise is None else np.maximum(expected.noise.ravel()[order], np.median(expected.noise))
    in_order = replace(expected, value=right.ravel()[order], noise=noise, judged=None)
    # Any two samples of one distribution are alike once sorted, to about one part in the root of their size.
    sharp = noise is None or np.median(noise) * THRESHOLD < 0.1 * right.std() / np.sqrt(right.size)
    if sharp and in_order.error_ratio(np.sort(answer, axis=None)) <= THRESHOLD:
        yield "has the right values in another order"


def _places(expected: Expected, answer: Array) -> Iterator[str]:
    deviation = expected.deviation(answer)
    if deviation.max() < 8 * THRESHOLD:  # then which elements lie beyond the limit is chance
        return
    parts = []
    for axis, size in enumerate(deviation.shape):
        others = tuple(other for other in range(deviation.ndim) if other != axis)
        wrong = np.flatnonzero(deviation.max(axis=others) > THRESHOLD).tolist()
        name = _axis(expected, axis)
        if len(wrong) == size:
            continue
        if wrong in ([0], [size - 1], [0, size - 1]):
            edges = " and ".join("last" if index else "first" for index in wrong)
            parts.append(f"at the {edges} index of {name}")
        elif wrong == list(range(wrong[0], size)):
            parts.append(f"from index {wrong[0]} of {name} on")
        elif len(wrong) == 1:
            parts.append(f"at index {wrong[0]} of {name}")
    if parts:
        yield f"is wrong only {', and '.join(parts[:2])}"


def _axis(expected: Expected, axis: int) -> str:
    return expected.axes[axis] if len(expected.axes) == expected.value.ndim else f"axis {axis % expected.value.ndim}"
