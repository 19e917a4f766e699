"""Seeded random inputs."""

import hashlib
from collections.abc import Sequence

import numpy as np

from tensorparity_core.dtypes import FLOATS, Array, numpy_dtype

Lengths = str | Sequence[int]


def generator(*key: object) -> np.random.Generator:
    """A generator that depends on the key alone, in any process."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:16]))


def lopsided(size: int) -> Array:
    """Factors for one side of a product and divisors for the other, so that clipping or flushing either one shows."""
    return np.resize([1e7, 1e-7], size)


def with_outliers(array: Array, size: float = 5000.0) -> Array:
    """A copy with two huge features, one of each sign, as the activations of real models have."""
    result = array.copy()
    result[..., 1], result[..., -2] = size, -size / 2
    return result


class Draw:
    """The random values of one case, already in its dtype."""

    def __init__(self, rng: np.random.Generator, dtype: str) -> None:
        self.rng = rng
        self.dtype = dtype

    def cast(self, values: Array) -> Array:
        return np.asarray(values).astype(numpy_dtype(self.dtype))

    def normal(self, *shape: int, scale: float = 1.0, mean: float = 0.0) -> Array:
        return self.cast(mean + scale * self.rng.standard_normal(shape))

    def weight(self, *shape: int, gain: float = 1.0) -> Array:
        """Scaled by fan-in, the last axis. The usual small initialisations hide a wrong activation."""
        return self.normal(*shape, scale=gain / np.sqrt(max(shape[-1], 1)))

    def values(self, *shape: int, above: int = 0) -> Array:
        """Data to move or compare, in any dtype. Integers are odd and past `above` when that is given."""
        if self.dtype in FLOATS:
            return self.normal(*shape)
        if self.dtype == "bool":
            return self.rng.random(shape) < 0.5
        return self.cast(self.integers(*shape, above=above))

    def integers(self, *shape: int, above: int = 0) -> Array:
        if above:
            return above + 1 + 2 * self.rng.integers(0, 1000, shape)
        return self.rng.integers(-50, 1000, shape)

    def lengths(self, pattern: Lengths, count: int, longest: int) -> Array:
        """`count` lengths up to `longest`: as listed, or by pattern.

        "full": all the longest. "ragged": unsorted, from 1 to the longest. "short": none reaches the longest.
        "tied": two values, repeated. "empty": ragged, with zeros among them.
        """
        if not isinstance(pattern, str):
            return np.minimum(np.resize(np.array(pattern, np.int64), count), longest)
        if pattern == "full":
            return np.full(count, longest)
        top = max(longest - 2, 1) if pattern == "short" else longest
        if pattern == "tied":
            lengths = np.resize([top, (top + 1) // 2], count)
        else:
            lengths = self.rng.integers(1, max(top, 2), count)
            lengths[:1] = top
            lengths[1:2] = 1 if count > 2 else lengths[1:2]
        if pattern == "empty":
            lengths[2::2] = 0
        # Neither sorted nor led by the longest, with a sorting permutation that is not its own inverse.
        for _ in range(20):
            lengths = self.rng.permutation(lengths)
            order = np.argsort(-lengths, kind="stable")
            if count < 3 or (order[0] and (order[order] != np.arange(count)).any() and (np.diff(lengths) < 0).any()):
                break
        return lengths
