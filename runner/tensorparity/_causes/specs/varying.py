"""Fresh arguments that are like the given ones, for a case that no seed can draw again."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tensorparity_core.array_files import Array
from tensorparity_core.expected import widen
from tensorparity_specs import Draw
from tensorparity_specs.internal import Arguments, generator
from tensorparity_specs.internal.evaluation import map_floats, resident

# Of the first array, so that a mistake's effect changes and a rounded constant's does not.
_GAINS = (1.0, 0.5, 1.4, 0.7)
_NUDGE = 0.05  # far more than any dtype's rounding


def variations(arguments: Arguments, dtype: str) -> Iterator[Arguments]:
    """Without end. A checkpoint keeps its weights, and gets its ids in another order."""
    for number in count(1):
        draw = Draw(generator("variation", number), dtype)
        yield _shuffled(arguments, draw) if resident(arguments) else _nudged(arguments, draw, _GAINS[number % 4])


def _nudged(arguments: Arguments, draw: Draw, gain: float) -> Arguments:
    gains = iter([gain])

    def nudged(array: Array) -> Array:
        factors = next(gains, 1.0) * (1 + _NUDGE * draw.rng.standard_normal(array.shape))
        with np.errstate(over="ignore"):
            return draw.cast(widen(array) * factors)

    return dict(map_floats(nudged, arguments))


def _shuffled(arguments: Arguments, draw: Draw) -> Arguments:
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    ids = max(arrays, key=lambda name: np.unique(arrays[name]).size)
    return {**arguments, ids: draw.rng.permuted(arrays[ids], axis=-1)}
