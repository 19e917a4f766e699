"""How far rounding moves a model's outputs, measured by running it with its weights jittered."""

from collections.abc import Callable, Iterable

import numpy as np

from tensorparity._backends.process.model import Arrays
from tensorparity._judging.models.side import Jitter
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import smallest_normal, unit_roundoff
from tensorparity_core.expected import Expectation, Expected
from tensorparity_core.pooling import pooled

Jittered = Callable[[Jitter], Arrays]

_RUNS, _RUNS_FOR_FEW, _FEW = 3, 8, 32  # an output of few elements has few to pool


def measure(run: Jittered, centre: Arrays, values: Arrays, dtype: str, more: int = 0) -> Expectation | None:
    """`centre` is what `run` gives without jitter, and `values` are the right answers. None where nothing moves."""
    floating = [name for name in values if values[name].dtype.kind == "f"]
    moving = [name for name in floating if name in centre and centre[name].shape == values[name].shape]
    runs = (_RUNS_FOR_FEW if any(values[name].size < _FEW for name in moving) else _RUNS) + more
    squares = {name: np.zeros(values[name].shape) for name in floating}
    for seed in range(runs) if moving else ():
        sample = run(Jitter(seed, dtype))
        for name in moving:
            if name in sample and sample[name].shape == centre[name].shape:
                with np.errstate(all="ignore"):
                    step = np.subtract(sample[name], centre[name], dtype=np.float64)
                    squares[name] += np.where(np.isfinite(step), np.square(step), 0.0)
    if floating and not any(square.any() for square in squares.values()):
        return None
    noise = {name: _noise(np.sqrt(squares[name] / runs), values[name], dtype) for name in floating}
    return Expectation({name: expected(value, noise.get(name)) for name, value in values.items()})


def expected(value: Array, noise: Array | None) -> Expected:
    kind = {"f": "float32", "b": "bool"}.get(value.dtype.kind, "integer")
    return Expected(value=value, dtype=kind, axes=[f"axis {n}" for n in range(value.ndim)], noise=noise)


def _noise(spread: Array, value: Array, dtype: str) -> Array:
    """A few runs are too erratic for one element, so each also gets what is usual for its row and for its size."""
    size = np.atleast_1d(np.where(np.isfinite(value), np.abs(value), 0.0))
    spread = np.atleast_1d(spread)
    own = np.maximum(spread, unit_roundoff(dtype) * size.astype(np.float64))
    rows = pooled(own, (-1,))
    large = size >= max(_quantile(size, 0.75), smallest_normal("float32"))
    in_proportion = _quantile(spread[large] / size[large], 0.5) * size
    floor = max(_quantile(rows[rows > 0], 0.5), smallest_normal(dtype) * unit_roundoff(dtype))
    noise: Array = np.maximum(np.maximum(own, in_proportion), np.maximum(rows, floor))
    return noise.reshape(value.shape)


def _quantile(values: Array, share: float) -> float:
    return float(np.quantile(values.ravel()[:: values.size // 50_000 * 2 + 1], share)) if values.size else 0.0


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
