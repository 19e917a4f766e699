"""Other inputs, made from the first: bugs are missed because nobody tried the shape, mask or value that shows them.

Each variation has several ways to make it, the best first. Only running the source tells which it takes.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tensorparity._oracles.models import padding
from tensorparity._subjects.models.binding import first_row, is_structural
from tensorparity._subjects.process.model import Arrays
from tensorparity._workloads.models import masking, values
from tensorparity_core.array_files import Array

OTHER_VALUES, LARGER_VALUES, VOCABULARY = "other-values", "larger-values", "vocabulary-ends"
SMALLER_VALUES, OTHER_SETTINGS = "smaller-values", "other-settings"
NEGATIVE_VALUES, MISSING_VALUES, FAR_NEGATIVE = "negative-values", "missing-values", "far-negative-values"
OUT_OF_RANGE = LARGER_VALUES, SMALLER_VALUES, NEGATIVE_VALUES, FAR_NEGATIVE
BATCH, ONE_ROW, LARGE_BATCH = "other-batch", "one-row", "large-batch"
LENGTH, ODD_SIZE, LONG, ONE_TOKEN = "other-length", "odd-size", "long", "one-token"
LARGE_PICTURE, WHOLE_VALUES, REPEATED = "large-picture", "whole-values", "repeated-token"
DECODER_LENGTH, LONG_DECODER = "other-decoder-length", "long-decoder"
RESIZED = DECODER_LENGTH, LONG_DECODER, BATCH, ONE_ROW, LARGE_BATCH, LENGTH, ODD_SIZE, LONG, ONE_TOKEN, LARGE_PICTURE

_STRIDE = 32  # most vision models divide an image's sides by this much
_LONG = 256  # a longer input is tried shorter first, which costs less
_PAST_A_TILE = 259, 131, 67, 35  # each a few past a power of two
_LENGTHS = (
    1027,
    1024,
    515,
    512,
    259,
    256,
    131,
    128,
    67,
    64,
    35,
    32,
    16,
)  # a table of positions may end at a power of two
_LONGEST = 2**16  # beyond it, correct sums lose too many digits
_PICTURES = (288, 320), (160, 192), (96, 128)  # sides past a tile
_MORE_ROWS = 67, 7  # for the bugs that show in few rows
_MOST_ROWS = 1027
_SHORT = 3  # positions in each row of a large batch
_MOST_GROWTH = 8  # of the inputs of a model that is not small, unless nothing smaller can be had
_CHEAP, _AFFORDABLE, _LARGEST = 2**20, 2**23, 2**24  # elements of the inputs and outputs together


@dataclass(frozen=True)
class Cost:
    """What the first inputs cost, from which that of others is estimated. No clock has a say in it."""

    inputs: Arrays
    elements: int  # of the inputs and outputs together
    small: bool  # the model has few weights

    def allows(self, growth: float, at_a_pinch: bool = False) -> bool:
        elements = growth * self.elements
        if at_a_pinch:
            return elements <= _LARGEST
        return (self.small and elements <= _CHEAP) or (growth <= _MOST_GROWTH and elements <= _AFFORDABLE)

    def growth(self, inputs: Arrays) -> float:
        return _main(inputs).size / _main(self.inputs).size


def of(inputs: Arrays, cost: Cost) -> dict[str, Iterator[Arrays]]:
    """By name, the ways to make each variation. One that does not apply to these inputs has none."""
    ways = {OTHER_VALUES: values.others(inputs), NEGATIVE_VALUES: values.negative(inputs)}
    if not any(array.ndim and array.size for array in inputs.values()):
        return ways
    batch = len(_main(inputs))
    return ways | {
        BATCH: _other_batches(inputs, batch + 1 if batch < 4 else 3, cost),
        ONE_ROW: filter(None, [first_row(inputs)]),
        LENGTH: _other_lengths(inputs),
        ODD_SIZE: _odd_sizes(inputs),
        **masking.variations(inputs),
        masking.RAGGED: (way for base in _with_more_rows(inputs, cost) for way in masking.ragged(base)),
        WHOLE_VALUES: (way for base in _with_more_rows(inputs, cost) for way in values.whole(base)),
        REPEATED: (way for base in _with_more_rows(inputs, cost) for way in values.repeated(base, _main_name(base))),
        LONG: itertools.chain(_long(inputs, cost), _long_lists(inputs, cost)),
        DECODER_LENGTH: _with_decoder(inputs, cost, long=False),
        LONG_DECODER: _with_decoder(inputs, cost, long=True),
        LARGE_PICTURE: _large_pictures(inputs, cost),
        LARGE_BATCH: _large_batches(inputs, cost),
    }


def one_token(inputs: Arrays) -> Iterator[Arrays]:
    """As in the first step of decoding. No row may be left with only padding, which has no right answer."""
    main, hidden = _main(inputs), padding.hidden(inputs)
    if main.dtype.kind == "i" and main.ndim == 2 and main.shape[1] > 1 and (hidden is None or not hidden[:, 0].any()):
        yield with_length(inputs, 1, 1)


def with_room_for(inputs: Arrays, sizes: dict[str, int], cost: Cost) -> Iterator[Arrays]:
    """For a small model, with enough rows for each id of these vocabularies, as far as that is cheap. Then as it is."""
    if cost.small and sizes:
        batch, hidden = len(_main(inputs)), padding.hidden(inputs)
        real = 1.0 if hidden is None else 1 - hidden.mean()
        growth = max(size / (real * inputs[name].size) for name, size in sizes.items())
        rows = min(batch * (math.ceil(growth) + 1), batch * _CHEAP // cost.elements, _MOST_ROWS)
        if growth > 0.5 and rows > batch:
            yield next(_with_rows(inputs, rows, freely=False))
    yield inputs


def _main_name(inputs: Arrays) -> str:
    return min((name for name, array in inputs.items() if array.ndim and array.size), key=is_structural)


def _main(inputs: Arrays) -> Array:
    return inputs[_main_name(inputs)]


def _with_rows(inputs: Arrays, rows: int, freely: bool = True) -> Iterator[Arrays]:
    batch = len(_main(inputs))
    taken = np.arange(rows) % batch
    repeated = {name: array[taken] if array.shape[:1] == (batch,) else array for name, array in inputs.items()}
    yield from _unrepeated(repeated, freely)


def _other_batches(inputs: Arrays, rows: int, cost: Cost) -> Iterator[Arrays]:
    """Where the outputs are very large already, shorter rows come first."""
    is_cheap = cost.allows(rows / len(_main(inputs)), at_a_pinch=True)
    for base in (*(() if is_cheap else _shrunk(inputs)), inputs):
        yield from _with_rows(base, rows)


def _unrepeated(enlarged: Arrays, freely: bool = True) -> Iterator[Arrays]:
    """Enlarging repeats the values, which would hide that a model mixes rows up or cuts them short."""
    yield from values.others(enlarged, freely)
    yield enlarged


def _with_more_rows(inputs: Arrays, cost: Cost) -> Iterator[Arrays]:
    """As many as are cheap, and then the inputs as they are."""
    batch = len(_main(inputs))
    for rows in [rows for rows in _MORE_ROWS if rows > batch and cost.allows(rows / batch)][:1]:
        yield next(_with_rows(inputs, rows, freely=False))
    yield inputs


def _large_batches(inputs: Arrays, cost: Cost) -> Iterator[Arrays]:
    """Many short rows serve as well as many long ones, and cost less."""
    batch = len(_main(inputs))
    bases = [(base, cost.growth(base) / batch) for base in (inputs, *_shrunk(inputs))]
    sizes = [rows for rows in _PAST_A_TILE[1:] if rows > batch]
    cheap = [(base, rows) for rows in sizes for base, growth in bases if cost.allows(rows * growth)]
    fewer = [rows for rows in (*sizes[-1:], 11) if rows > batch]
    costly = [(base, rows) for rows in fewer for base, growth in bases[::-1] if cost.allows(rows * growth, True)]
    for base, rows in (*cheap, *costly):
        yield from _with_rows(base, rows)


def _shrunk(inputs: Arrays) -> Iterator[Arrays]:
    main = _main(inputs)
    for axes in _picture_axes(main)[:1]:
        sides = [side for side in (2 * _STRIDE, _STRIDE) if side < min(main.shape[axis] for axis in axes)]
        yield from (_with_sides(inputs, axes, [side] * len(axes)) for side in sides)
    for axis in _sequence_axes(main):
        lengths = [length for length in (main.shape[axis] // 16, _SHORT) if _SHORT <= length < main.shape[axis]]
        yield from (with_length(inputs, axis, length) for length in lengths)


def _other_lengths(inputs: Arrays) -> Iterator[Arrays]:
    """A picture's sides are made unequal where it may have such, and a length changes between odd and even."""
    main = _main(inputs)
    for axes in _picture_axes(main):
        sides = [main.shape[axis] for axis in axes]
        stepped, halved = [n - _STRIDE if n > 2 * _STRIDE else 2 * n for n in sides], [n // 2 or 1 for n in sides]
        unequal = [[*own[:-1], sides[-1]] for own in (stepped, halved) if own[-2] != sides[-1]]
        yield from (_with_sides(inputs, axes, own) for own in (*unequal, stepped, halved))
    for axis in _sequence_axes(main):
        size = main.shape[axis]
        longer, shorter = size + 3, size - (size // 4 | 1)
        lengths = (shorter, longer, size - size // 4) if size > _LONG else (longer, shorter, size - size // 4, 2 * size)
        yield from (with_length(inputs, axis, length) for length in dict.fromkeys(lengths) if 0 < length != size)


def _odd_sizes(inputs: Arrays) -> Iterator[Arrays]:
    main = _main(inputs)
    for axes in _picture_axes(main)[:1]:
        sides = [(n // 2 if n > 2 * _STRIDE else n + 2) | 1 for n in (main.shape[axis] for axis in axes)]
        yield _with_sides(inputs, axes, [*sides[:-1], max(sides) + 6])
        yield _with_sides(inputs, axes, sides)
    # Two sequences that are equally long, as an encoder's and a decoder's, need not be.
    sequences = [name for name, array in inputs.items() if array.shape == main.shape and not is_structural(name)]
    for name in sequences[1:] if _sequence_axes(main) else ():
        family = {own: array for own, array in inputs.items() if own.split("_")[0] == name.split("_")[0]}
        if sequences[0] not in family:
            yield inputs | with_length(family, 1, main.shape[1] + 3)


def _long(inputs: Arrays, cost: Cost) -> Iterator[Arrays]:
    """Past a window that nobody declared. A single row is taken where the batch would cost too much."""
    main = _main(inputs)
    for axis in _sequence_axes(main):
        size = main.shape[axis]
        grown = [length for length in (8 * size + 3, 2 * size + 3) if cost.small and length <= _LONGEST]
        for length in [length for length in _LENGTHS if length > 1.5 * size] or grown:
            bases = [inputs, first_row(inputs)]
            for base in filter(None, bases[::-1] if length >= 2 * _LONG else bases):
                if cost.allows(cost.growth(base) * length / size):
                    yield from _unrepeated(with_length(base, axis, length))


def _with_decoder(inputs: Arrays, cost: Cost, long: bool) -> Iterator[Arrays]:
    """A decoder's sequence has a length of its own, which that of the encoder's input does not change."""
    own = {name: array for name, array in inputs.items() if name.startswith("decoder") and array.ndim > 1}
    if own and _main_name(inputs) not in own:
        size = _main(own).shape[1]
        longer = [n for n in _PAST_A_TILE if n > 2 * size and cost.elements * n / size <= _AFFORDABLE]
        for length in longer if long else [size + 3]:
            yield from (inputs | way for way in _unrepeated(with_length(own, 1, length)))


def _long_lists(inputs: Arrays, cost: Cost) -> Iterator[Arrays]:
    """For ids that have no row for each of the batch's, as a graph's edges. Inputs that are as long go along."""
    others = {name: array for name, array in inputs.items() if array.ndim and len(array) != len(_main(inputs))}
    for size in sorted({max(others[name].shape) for name in values.ids(others)}):
        axes = {name: array.shape.index(size) for name, array in others.items() if size in array.shape}
        for length in [length for length in _LENGTHS if length > 1.5 * size and cost.allows(length / size)]:
            longer = {name: _resized(name, inputs[name], (axis,), [length]) for name, axis in axes.items()}
            yield from _unrepeated(inputs | longer)


def _large_pictures(inputs: Arrays, cost: Cost) -> Iterator[Arrays]:
    """Only for a small model. The first inputs of a large one are past a tile already."""
    main = _main(inputs)
    for axes in _picture_axes(main)[:1] if cost.small and main.ndim == 4 else ():
        larger = (
            _with_sides(base, axes, [*sides]) for sides in _PICTURES for base in (first_row(inputs), inputs) if base
        )
        longest = max(main.shape[axis] for axis in axes)
        for way in larger:
            if _main(way).shape[axes[0]] > longest and cost.allows(cost.growth(way)):
                yield from _unrepeated(way)


def _picture_axes(main: Array) -> list[tuple[int, ...]]:
    """The sides of an image or a volume, with its channels first or last. The likelier comes first."""
    if main.ndim < 4 or main.dtype.kind not in "fu":
        return []
    first, last = tuple(range(2, main.ndim)), tuple(range(1, main.ndim - 1))
    return [first, last] if main.shape[1] <= main.shape[-1] else [last, first]


def _sequence_axes(main: Array) -> range:
    return range(0) if _picture_axes(main) else range(1, min(main.ndim, 3))


def _with_sides(inputs: Arrays, axes: tuple[int, ...], sides: list[int]) -> Arrays:
    """Other pictures of the same size go along, and so do masks that have no channels."""
    main = _main(inputs)
    own = [main.shape[axis] for axis in axes]

    def resized(name: str, array: Array) -> Array:
        for at in (axes, tuple(range(1, array.ndim))) if array.ndim >= main.ndim - 1 else ():
            if max(at) < array.ndim and [array.shape[axis] for axis in at] == own:
                return _resized(name, array, at, sides)
        return array

    return {name: resized(name, array) for name, array in inputs.items()}


def with_length(inputs: Arrays, axis: int, length: int) -> Arrays:
    main = _main(inputs)
    size = main.shape[axis]

    def resized(name: str, array: Array) -> Array:
        if "length" in name and array.ndim == 1:
            grows = (array == size) & (length > size + 3)  # a few more positions are padding in every row
            return np.asarray(np.where(grows, length, np.minimum(array, length)), array.dtype)
        if array.shape == main.shape:
            return _resized(name, array, (axis,), [length])
        axes = tuple(own for own in range(1, array.ndim) if array.shape[own] == size)
        if "mask" in name and len(axes) > 1 and np.array_equal(array != array.flat[0], _above_diagonal(array)):
            square = (*array.shape[:-2], length, length)  # a causal mask stays causal
            return np.asarray(np.where(_above_diagonal(np.empty(square)), array.flat[1], array.flat[0]))
        return _resized(name, array, axes if "mask" in name else axes[:1], [length] * len(axes))

    return {name: resized(name, array) for name, array in inputs.items()}


def _above_diagonal(like: Array) -> Array:
    return np.triu(np.ones(like.shape, bool), 1)


def _resized(name: str, array: Array, axes: tuple[int, ...], sizes: list[int]) -> Array:
    for axis, size in zip(axes, sizes, strict=False):
        old, places = array.shape[axis], np.arange(size)
        array = np.take(array, places, axis, mode="clip" if is_structural(name) else "wrap")
        if "position" in name and axis == array.ndim - 1:
            array = array + np.maximum(places - old + 1, 0).astype(array.dtype)
    return array


def elements(*arrays: Arrays) -> int:
    return sum(math.prod(array.shape) for named in arrays for array in named.values())
