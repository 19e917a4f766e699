"""How far rounding moves a model's outputs, measured by running it with its weights jittered."""

from collections.abc import Callable, Iterable

import numpy as np

from tensorparity._subjects.models.side import Jitter
from tensorparity._subjects.process.model import Arrays
from tensorparity_core import blocks
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import smallest_normal, unit_roundoff
from tensorparity_core.expected import Expectation, Expected

Jittered = Callable[[Jitter], Arrays]

_RUNS, _RUNS_FOR_FEW, _FEW = 3, 8, 32  # an output of few elements has few to pool
_NEGLIGIBLE = 1e-22  # kernels clamp the argument of exp, which leaves tiny values where zeros belong
_LUCK = 3e4  # once in so many times, a few samples are as far below their noise as `_upper` allows for
_NEARLY = 1e-2
_SAMPLED = 2**16
_BINADES = 2200  # more than float64 has
_ENOUGH_TO_BE_STILL = 32  # samples of a group, none of which moved


def measure(run: Jittered, centre: Arrays, values: Arrays, dtype: str, more: int = 0) -> Expectation | None:
    """`centre` is what `run` gives without jitter, and `values` are the right answers. None where nothing moves."""
    floating = [name for name in values if values[name].dtype.kind == "f"]
    moving = [name for name in floating if name in centre and centre[name].shape == values[name].shape]
    runs = (_RUNS_FOR_FEW if any(values[name].size < _FEW for name in moving) else _RUNS) + more
    moves = {name: _no_moves(values[name]) for name in floating}
    whole = {name for name in floating if is_whole(values[name])}
    for seed in range(runs) if moving else ():
        sample = run(Jitter(seed, dtype))
        for name in moving:
            if name in sample and sample[name].shape == centre[name].shape:
                _add_move(moves[name], sample[name], centre[name])
                whole -= {name} if name in whole and not is_whole(sample[name]) else set()
        del sample  # before the next one comes
    if floating and not any(own.any() for own in moves.values()):
        # In a long sum the steps cancel, which leaves the result's own rounding. Only a larger step shows that.
        far = run(Jitter(0, "bfloat16")) if moving else {}
        if identical({name: centre[name] for name in moving if name in far}, far):
            return None
    # Labels or counts that are returned as floats do not stray, they jump. That is a tie, and no noise.
    jumping = {name for name in whole if moves[name].any()}
    noise = {
        name: estimate(moves[name], runs, values[name], "float32" if name in whole else dtype)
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
    sizes = np.abs(blocks.sample(value))
    sizes = sizes[np.isfinite(sizes)][:_SAMPLED]
    usual = np.median(sizes) if sizes.size else 0.0
    return expected(value, np.broadcast_to(unit_roundoff(dtype) * float(usual) + _NEGLIGIBLE, value.shape))


def is_whole(array: Array) -> bool:
    """Whether it holds only whole numbers, of a size at which float32 could hold fractions too."""
    return all(bool(((part == np.rint(part)) & (np.abs(part) < 2**22)).all()) for (part,) in blocks.zipped(array))


def squared_distance(first: Array, second: Array) -> Array:
    """It is 0 where either is not finite."""
    with np.errstate(all="ignore"):
        squares = np.square(np.subtract(first, second, dtype=np.float64))
    return np.where(np.isfinite(squares), squares, 0.0)


def summed_squares(first: Array, second: Array) -> float:
    return sum(float(squared_distance(a, b).sum()) for a, b in blocks.zipped(first, second))


def _no_moves(value: Array) -> Array:
    """For each element, the root of the sum of its squared moves. Unlike that sum, it has the range of the values."""
    return np.zeros(value.shape, np.float32 if value.size > blocks.LARGE and value.itemsize < 8 else np.float64)


def _add_move(moves: Array, sample: Array, centre: Array) -> None:
    with np.errstate(over="ignore"):
        for own, a, b in blocks.zipped(moves, sample, centre):
            own[...] = np.sqrt(np.square(own, dtype=np.float64) + squared_distance(a, b)).clip(
                max=np.finfo(own.dtype).max
            )


def estimate(moves: Array, runs: int, value: Array, dtype: str) -> Array:
    """Each element's noise, in the memory of its `moves`, which are the root of their summed squares over some runs.

    A few runs are too erratic for one element, so it also gets the noise of the elements that are like it. It belongs
    to three groups: its row, its column, and the elements of about its size. The quietest of them counts, so a
    sentinel, a column of pixels or a large row lends nothing to an element that differs from it in any of these ways.
    """
    if not value.size:
        return np.ones(value.shape)
    noise, values = (array.reshape(-1, value.shape[-1] if value.ndim else 1) for array in (moves, value))
    # Rows and columns count alike. A block takes whole lines along the shorter axis, so few sums must be kept.
    lines, values = (noise, values) if noise.shape[1] <= len(noise) else (noise.T, values.T)
    step = max(blocks.ELEMENTS // lines.shape[1], 1)
    parts = [slice(start, start + step) for start in range(0, len(lines), step)]

    by_binade, across, largest = np.zeros((3, _BINADES)), np.zeros((2, lines.shape[1])), 0.0
    for part in parts:
        size, binade = _sizes(values[part])
        variance = np.square(lines[part], dtype=np.float64) / runs
        by_binade += [np.bincount(binade.ravel(), w, _BINADES) for w in (variance.ravel(), variance.ravel() > 0, None)]
        across += [variance.sum(axis=0), (variance > 0).sum(axis=0)]
        largest = max(largest, float(size.max()))
    of_binades = _upper(by_binade[0], by_binade[1], by_binade[2], runs)
    of_crossing = _upper(across[0], across[1], len(lines), runs)
    floor = max(smallest_normal(dtype) * unit_roundoff(dtype), _NEGLIGIBLE * min(largest, 1.0))
    floor = max(floor, float(np.finfo(noise.dtype).smallest_subnormal))

    for part in parts:
        size, binade = _sizes(values[part])
        variance = np.square(lines[part], dtype=np.float64) / runs
        moved = variance > 0
        own = np.maximum(np.sqrt(variance), unit_roundoff(dtype) * size.astype(np.float64))
        of_lines = _upper(variance.sum(axis=1), moved.sum(axis=1), size.shape[1], runs)[:, None]
        shared = np.where(moved, own * _LUCK ** (1 / runs), np.inf)
        zero = size == 0  # it may be just below a ReLU's corner, however still its neighbours are
        for bound in (of_binades[binade], of_crossing, of_lines):
            np.minimum(shared, bound, out=shared, where=~zero | (bound > 0))
        found = np.maximum(np.maximum(own, floor), np.where(np.isfinite(shared), shared, 0.0))
        lines[part] = found.clip(max=np.finfo(noise.dtype).max)
    return noise.reshape(value.shape)


def _sizes(values: Array) -> tuple[Array, Array]:
    """With the number of each one's binade."""
    size = np.where(np.isfinite(values), np.abs(values), 0.0)
    return size, np.where(size > 0, np.frexp(size)[1] + _BINADES // 2, 0)


def _upper(variances: Array, moved: Array, members: Array | int, runs: int) -> Array:
    """For each group, the most noise that its moving members can have. The fewer they are, the less they say."""
    counted = np.maximum(moved, 1)
    bound = np.sqrt(variances / counted) * _LUCK ** (1 / (counted * runs))
    return np.where((moved > 0) | (members * runs >= _ENOUGH_TO_BE_STILL), bound, np.inf)


def is_finer(wide: Array, own: Array) -> bool:
    """Whether an array is the other in float64. A model may also be another there, with other random weights."""
    if wide.dtype != np.float64 or wide.shape != own.shape or not np.array_equal(np.isfinite(wide), np.isfinite(own)):
        return False
    return summed_squares(wide, own) <= _NEARLY**2 * summed_squares(wide, np.broadcast_to(0.0, wide.shape))


def identical(first: Arrays, second: Arrays) -> bool:
    """Whether the second has each of the first's arrays, exactly."""
    return all(name in second and _are_equal(array, second[name]) for name, array in first.items())


def _are_equal(first: Array, second: Array) -> bool:
    pairs = blocks.zipped(first, second)
    return first.shape == second.shape and all(((a == b) | ((a != a) & (b != b))).all() for a, b in pairs)


def differ(first: Arrays, second: Arrays, dtype: str, names: Iterable[str] | None = None) -> bool:
    """Whether two calls differ by more than adding in another order explains."""
    share = min(1000 * unit_roundoff(dtype), 0.02)
    for name in first if names is None else names:
        a, b = first[name], second.get(name)
        if b is None or a.shape != b.shape:
            return True
        if _are_equal(a, b):
            continue
        squares = np.zeros(2)
        for pair in blocks.zipped(a, b):
            x, y = (np.nan_to_num(part.astype(np.float64), posinf=1e30, neginf=-1e30) for part in pair)
            squares += np.square(x - y).sum(), np.square(x).sum()
        if a.dtype.kind != "f" or squares[0] > share**2 * squares[1]:
            return True
    return False
