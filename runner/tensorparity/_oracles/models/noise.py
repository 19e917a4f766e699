"""How far rounding moves a model's outputs, measured by running it with its weights jittered."""

from collections.abc import Callable, Iterable

import numpy as np

from tensorparity._subjects.models.side import Jitter
from tensorparity._subjects.process.model import Arrays
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import smallest_normal, unit_roundoff
from tensorparity_core.expected import Expectation, Expected

Jittered = Callable[[Jitter], Arrays]

_RUNS, _RUNS_FOR_FEW, _FEW = 3, 8, 32  # an output of few elements has few to pool
_NEGLIGIBLE = 1e-22  # kernels clamp the argument of exp, which leaves tiny values where zeros belong
_LUCK = 3e4  # once in so many times, a few samples are as far below their noise as `_upper` allows for
_NEARLY = 1e-2
_SAMPLED = 2**16
_ENOUGH_TO_BE_STILL = 32  # samples of a group, none of which moved


def measure(run: Jittered, centre: Arrays, values: Arrays, dtype: str, more: int = 0) -> Expectation | None:
    """`centre` is what `run` gives without jitter, and `values` are the right answers. None where nothing moves."""
    floating = [name for name in values if values[name].dtype.kind == "f"]
    moving = [name for name in floating if name in centre and centre[name].shape == values[name].shape]
    runs = (_RUNS_FOR_FEW if any(values[name].size < _FEW for name in moving) else _RUNS) + more
    squares = {name: np.zeros(values[name].shape) for name in floating}
    whole = {name for name in floating if is_whole(values[name])}
    for seed in range(runs) if moving else ():
        sample = run(Jitter(seed, dtype))
        for name in moving:
            if name in sample and sample[name].shape == centre[name].shape:
                squares[name] += squared_distance(sample[name], centre[name])
                whole -= {name} if name in whole and not is_whole(sample[name]) else set()
    if floating and not any(square.any() for square in squares.values()):
        # In a long sum the steps cancel, which leaves the result's own rounding. Only a larger step shows that.
        far = run(Jitter(0, "bfloat16")) if moving else {}
        if all(np.array_equal(far[name], centre[name], equal_nan=True) for name in moving if name in far):
            return None
    # Labels or counts that are returned as floats do not stray, they jump. That is a tie, and no noise.
    jumping = {name for name in whole if squares[name].any()}
    noise = {
        name: estimate(squares[name], runs, values[name], "float32" if name in whole else dtype)
        for name in floating
        if name not in jumping
    }
    return Expectation({name: expected(value, noise.get(name)) for name, value in values.items()})


def expected(value: Array, noise: Array | None) -> Expected:
    kind = {"f": "float32", "b": "bool"}.get(value.dtype.kind, "integer")
    return Expected(value=value, dtype=kind, axes=[f"axis {n}" for n in range(value.ndim)], noise=noise)


def of_rounding(value: Array, dtype: str) -> Expected:
    """With the noise of one rounding of its usual size, which takes no run to know."""
    if value.dtype.kind != "f":
        return expected(value, None)
    sizes = np.abs(value[np.isfinite(value)][:_SAMPLED])
    usual = np.median(sizes) if sizes.size else 0.0
    return expected(value, np.broadcast_to(unit_roundoff(dtype) * float(usual) + _NEGLIGIBLE, value.shape))


def is_whole(array: Array) -> bool:
    """Whether it holds only whole numbers, of a size at which float32 could hold fractions too."""
    return all(bool(((part == np.rint(part)) & (np.abs(part) < 2**22)).all()) for part in (array.flat[:64], array))


def squared_distance(first: Array, second: Array) -> Array:
    """It is 0 where either is not finite."""
    with np.errstate(all="ignore"):
        squares = np.square(np.subtract(first, second, dtype=np.float64))
    return np.where(np.isfinite(squares), squares, 0.0)


def estimate(squares: Array, runs: int, value: Array, dtype: str) -> Array:
    """Each element's noise, from the sum of its squared moves over some runs.

    A few runs are too erratic for one element, so it also gets the noise of the elements that are like it. It belongs
    to three groups: its row, its column, and the elements of about its size. The quietest of them counts, so a
    sentinel, a column of pixels or a large row lends nothing to an element that differs from it in any of these ways.
    """
    if not value.size:
        return np.ones(value.shape)
    rows = (-1, value.shape[-1] if value.ndim else 1)
    size = np.where(np.isfinite(value), np.abs(value), 0.0).reshape(rows)
    variance = squares.reshape(rows) / runs
    moved = variance > 0
    own = np.maximum(np.sqrt(variance), unit_roundoff(dtype) * size.astype(np.float64))

    binade = np.where(size > 0, np.frexp(size)[1] + 1100, 0)
    variances, moves, members = (np.bincount(binade.ravel(), w) for w in (variance.ravel(), moved.ravel(), None))
    groups = [_upper(variances, moves, members, runs)[binade]]
    for axis in (0, 1):
        variances, moves = (part.sum(axis, keepdims=True) for part in (variance, moved))
        groups.append(_upper(variances, moves, size.shape[axis], runs))

    shared = np.where(moved, own * _LUCK ** (1 / runs), np.inf)
    zero = size == 0  # it may be just below a ReLU's corner, however still its neighbours are
    for bound in groups:
        np.minimum(shared, bound, out=shared, where=~zero | (bound > 0))
    floor = max(smallest_normal(dtype) * unit_roundoff(dtype), _NEGLIGIBLE * min(float(size.max()), 1.0))
    noise: Array = np.maximum(np.maximum(own, floor), np.where(np.isfinite(shared), shared, 0.0))
    return noise.reshape(value.shape)


def _upper(variances: Array, moved: Array, members: Array | int, runs: int) -> Array:
    """For each group, the most noise that its moving members can have. The fewer they are, the less they say."""
    counted = np.maximum(moved, 1)
    bound = np.sqrt(variances / counted) * _LUCK ** (1 / (counted * runs))
    return np.where((moved > 0) | (members * runs >= _ENOUGH_TO_BE_STILL), bound, np.inf)


def is_finer(wide: Array, own: Array) -> bool:
    """Whether an array is the other in float64. A model may also be another there, with other random weights."""
    if wide.dtype != np.float64 or wide.shape != own.shape or not np.array_equal(np.isfinite(wide), np.isfinite(own)):
        return False
    return bool(squared_distance(wide, own).sum() <= _NEARLY**2 * squared_distance(wide, np.zeros(())).sum())


def identical(first: Arrays, second: Arrays) -> bool:
    """Whether the second has each of the first's arrays, exactly."""
    return all(name in second and np.array_equal(a, second[name], equal_nan=True) for name, a in first.items())


def differ(first: Arrays, second: Arrays, dtype: str, names: Iterable[str] | None = None) -> bool:
    """Whether two calls differ by more than adding in another order explains."""
    share = min(1000 * unit_roundoff(dtype), 0.02)
    for name in first if names is None else names:
        a, b = first[name], second.get(name)
        if b is None or a.shape != b.shape:
            return True
        if np.array_equal(a, b, equal_nan=a.dtype.kind == "f"):
            continue
        a, b = (np.nan_to_num(array.astype(np.float64), posinf=1e30, neginf=-1e30) for array in (a, b))
        if first[name].dtype.kind != "f" or np.linalg.norm(a - b) > share * np.linalg.norm(a):
            return True
    return False
