"""The culprit's whole tensors: laid out alike, tested for where in a fused step the error arose, and shown."""

import numpy as np

from tensorparity._judge.models.figures import finite
from tensorparity._subjects.process.remote.models.fingerprints import axis_orders
from tensorparity_core import blocks
from tensorparity_core.array_files import Array
from tensorparity_reports.results.compared import SideBySide

_SHOWN = 6
_PROBES = 4096


def aligned(source: Array, target: Array) -> Array | None:
    """The target's tensor in the source's layout: the order of axes in which the two are nearest."""
    if source.size != target.size:
        return None
    own, other = source.squeeze(), target.squeeze()
    layouts = [(own, other.transpose(order), tuple(range(own.ndim))) for order in axis_orders(other.ndim)]
    layouts += [(own.transpose(order), other, order) for order in axis_orders(own.ndim)]
    places = np.random.default_rng(0).integers(source.size, size=_PROBES)

    def distance(layout: tuple[Array, Array, tuple[int, ...]]) -> float:
        a, b = (np.nan_to_num(array.flat[places].astype(np.float64)).clip(-1e30, 1e30) for array in layout[:2])
        return float(np.abs(a - b).sum())

    nearest = min(layouts, key=distance)
    shaped, values, order = nearest if distance(nearest) < 0.8 * distance(layouts[0]) else layouts[0]
    return values.reshape(shaped.shape).transpose(np.argsort(order)).reshape(source.shape)


def follows_from(before: Array, difference: Array) -> bool:
    """Whether a tensor is a function of `before` element by element: one curve, or a line for each channel."""
    if before.shape != difference.shape or before.ndim < 2 or not np.isfinite(difference).all():
        return False
    x, y = before.astype(np.float64), difference.astype(np.float64)
    roughness = np.linalg.norm(np.diff(y.ravel()[np.argsort(x, axis=None)]))
    leftovers = [_left_by_lines(*(np.moveaxis(a, axis, 0) for a in (x, y))) for axis in (1, -1)]
    return bool(min(roughness / 3, *leftovers) < 0.1 * np.linalg.norm(y))


def _left_by_lines(x: Array, y: Array) -> float:
    """What a straight line for each row leaves of y. A line fits a very few points whatever they are."""
    x, y = (a.reshape(len(a), -1) - a.reshape(len(a), -1).mean(axis=1, keepdims=True) for a in (x, y))
    if x.shape[1] < 8:
        return np.inf
    slopes = np.vecdot(x, y) / np.maximum(np.vecdot(x, x), 1e-300)
    return float(np.linalg.norm(y - slopes[:, None] * x))


def side_by_side(role: str, source: Array, target: Array | None, agrees: bool) -> SideBySide:
    flat, other = source.ravel(), np.zeros(0) if target is None else target.ravel()
    gaps = blocks.mapped(_gaps, np.result_type(flat, other, np.float32), flat, other) if other.size else other
    worst = int(gaps.argmax()) if gaps.size and not agrees else 0
    start = max(min(worst, flat.size - _SHOWN), 0)
    return SideBySide(
        role=role,
        shape=list(source.shape),
        start=[int(index) for index in np.unravel_index(start, source.shape)],
        source=list(map(finite, flat[start : start + _SHOWN])),
        target=list(map(finite, other[start : start + _SHOWN])),
        max_abs_difference=finite(gaps.max()) if gaps.size else None,
        agrees=agrees,
    )


def _gaps(first: Array, second: Array) -> Array:
    with np.errstate(invalid="ignore"):
        gaps = np.where(first == second, 0.0, np.abs(np.subtract(first, second, dtype=np.float64)))
    return np.where(np.isnan(gaps), np.inf, gaps)
