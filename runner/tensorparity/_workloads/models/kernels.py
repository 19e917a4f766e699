"""The variations that show a kernel's bugs: sizes that fit no tile, other strides, and memory that is never written."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tensorparity._oracles.models import noise
from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.models.binding import is_structural
from tensorparity._subjects.models.side import ModelEdit, Side
from tensorparity._subjects.process.model import Arrays, Failed, Weight
from tensorparity._subjects.process.remote.models.layouts import POISONED, SLICED, TRANSPOSED, Layout
from tensorparity._workloads.models import values, variations

LAYOUTS = {"transposed": Layout(TRANSPOSED), "sliced": Layout(SLICED), "new-memory": Layout(POISONED)}
REPLACED = (  # the general variations of sizes, which take the first input for a batch
    *(variations.BATCH, variations.ONE_ROW, variations.LARGE_BATCH, variations.LENGTH, variations.ODD_SIZE),
    *(variations.LONG, variations.LARGE_PICTURE, variations.REPEATED),
)
OTHER_WEIGHTS = "other-weights"
SIZE = "size-"  # begins the name of a case in which the axes of one size have another
_PAST_A_TILE = 1031, 263, 131, 67, 35, 19, 11, 7, 3
MOST_SIZES = 6
_CHEAP, _MOST_GROWTH = 2**15, 2.5  # elements of the inputs and outputs, and times those of the first


def of(inputs: Arrays, outputs: Arrays) -> dict[str, Iterator[Arrays]]:
    """Axes of one size are taken to belong together. Only the source can tell whether they do."""
    arrays = [*inputs.values(), *outputs.values()]
    most = max(_CHEAP, _MOST_GROWTH * sum(array.size for array in arrays))

    main = next((array.shape for array in inputs.values() if array.ndim > 1), ())

    def ways(size: int) -> Iterator[Arrays]:
        """An even number of features stays even, since many ops pair them. It is then no multiple of 4."""
        odd = [other for other in _PAST_A_TILE if other > size]
        cheap = [n for n in odd if sum(math.prod(n if own == size else own for own in a.shape) for a in arrays) <= most]
        for other in (*cheap, (size + size // 2) | 3, (size - 4) | 3):
            other -= main[-1:] == (size,) and size % 2 == 0
            yield from _unrepeated(resized(inputs, {size: other})) if 0 < other != size else ()

    offsets = [array for array in inputs.values() if array.dtype.kind in "iu" and array.ndim == 1 and array.size]
    bound = {size for own in offsets if own[0] == 0 and own[-1] in sizes_of(inputs) for size in (own[-1], own.size)}
    sizes = [size for size in sizes_of(inputs) if size not in bound][:MOST_SIZES]
    rows = [dict.fromkeys(main[:axes], 1) for axes in range(len(main) - 1, 0, -1) if main[-1] not in main[:axes]]
    others = {"unequal-axes": _unequal(inputs, () if bound else main)}
    one_row = (resized(inputs, own) for own in rows if max(own) > 1 and not bound)
    return {**{f"{SIZE}{size}": ways(size) for size in sizes}, variations.ONE_ROW: one_row, **others}


def _unequal(inputs: Arrays, main: tuple[int, ...]) -> Iterator[Arrays]:
    """One axis alone gets another size, where it is as long as a later one or is a batch of 1."""
    for axis in [axis for axis, size in enumerate(main[:-1]) if size in main[axis + 1 :] or size == 1][::-1]:
        alike = [name for name, array in inputs.items() if array.shape[: axis + 1] == main[: axis + 1]]
        for names in ([name for name in alike if inputs[name].ndim == len(main)], alike, alike[:1]):
            yield from _unrepeated(
                inputs | {n: inputs[n].take(range(main[axis] + 2), axis, mode="wrap") for n in names}
            )


def far_negative(inputs: Arrays) -> Iterator[Arrays]:
    """In the first floating input. A running maximum that starts from 0 then loses every term."""
    for name in [name for name, array in inputs.items() if array.dtype.kind == "f" and not is_structural(name)][:1]:
        if inputs[name].min(initial=0) < 0 and np.isfinite(inputs[name]).all():
            yield inputs | {name: -64 * (np.abs(inputs[name]) / np.abs(inputs[name]).mean() + 2)}


def has_even_weights(sides: Sequence[Side]) -> bool:
    """Whether the modules have vectors of all ones or all zeros, as a new norm has, that can be changed alike."""
    if any(side.can("borrows") or not side.can("convert") or side.description.dtype != "float32" for side in sides):
        return False
    sizes = {tuple(sorted(weight.size for weight in _even(side))) for side in sides}
    return len(sizes) == 1 and all(sizes)


def edits(variation: str, side: Side) -> tuple[ModelEdit, ...]:
    """What a variation changes in a model."""
    if variation != OTHER_WEIGHTS:
        return ()
    return (ModelEdit("weight", '["uneven"]', None, [[weight.name] for weight in _even(side)]),)


def _even(side: Side) -> list[Weight]:
    vectors = [weight for weight in side.weights if len(weight.shape) == 1 and weight.size > 1]
    return [weight for weight in vectors if weight.ranks is not None and weight.ranks[0] == weight.ranks[-1]]


def resized(inputs: Arrays, sizes: Mapping[int, int]) -> Arrays:
    """Each axis of one of these sizes gets the other."""

    def own(name: str, array: np.ndarray) -> np.ndarray:
        for axis, size in [(axis, size) for axis, size in enumerate(array.shape) if size in sizes]:
            array = array.take(np.arange(sizes[size]), axis, mode="clip" if is_structural(name) else "wrap")
        return array

    return {name: own(name, array) for name, array in inputs.items()}


def takes(source: ModelOracle, inputs: Arrays, layout: Layout) -> bool:
    """Whether the source gives its usual answer in this layout."""
    try:
        again = replace(source.loaded.side, layout=layout).call(inputs).outputs
    except Failed:
        return False
    return not noise.differ(source.first_outputs, again, "float32")


def sizes_of(inputs: Arrays) -> list[int]:
    return list(dict.fromkeys(size for array in inputs.values() for size in array.shape if size > 1))


def _unrepeated(inputs: Arrays) -> Iterator[Arrays]:
    yield from values.others(inputs)
    yield inputs
