"""Finds the smallest shapes on which a kernel still fails."""

from dataclasses import replace

from tensorparity._judge.models.measuring import ModelPair
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.models.binding import Misfit, describe
from tensorparity._subjects.process.model import Failed
from tensorparity._subjects.process.remote.models.backward import UPSTREAM
from tensorparity._subjects.process.remote.models.layouts import POISONED, Layout
from tensorparity._workloads.models.kernels import MOST_SIZES, resized, sizes_of
from tensorparity_core.expected import THRESHOLD

_SMALLER = 1, 2, 3, 5, 9, 17, 33, 65, 129, 257, 513, 1025
_CLEARLY = 4 * THRESHOLD


def smallest_failure(both: ModelPair, dtype: str) -> str:
    """The sentence that gives the least shapes on which the target is still clearly wrong. Raises Died."""
    inputs, chosen = both.source.inputs, dict[int, int]()
    target = replace(both.target.side, layout=both.target.side.layout or Layout(POISONED))

    def fails(sizes: dict[int, int]) -> bool:
        smaller = resized(inputs, sizes)
        try:
            pair = both.between(ModelCall(both.source.side, smaller), ModelCall(target, smaller))
        except (Failed, Misfit):
            return False
        return pair.measure(dtype).ratio > _CLEARLY

    for size in sizes_of(inputs)[:MOST_SIZES]:
        chosen[size] = next((less for less in _SMALLER if less < size and fails(chosen | {size: less})), size)
    smallest = {name: array for name, array in resized(inputs, chosen).items() if not name.startswith(UPSTREAM)}
    return f"The smallest failing shapes that were found are {describe(smallest)}."
