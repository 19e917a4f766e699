"""Finds the first wrong op of a backward pass: the one that reads the last tensor whose gradient is wrong."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._locate.tracing import Located
from tensorparity._subjects.models.side import Jitter
from tensorparity._subjects.process.model import Node, Tap
from tensorparity._subjects.process.remote.models.backward import OF_INPUT, OF_WEIGHT
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.expected import THRESHOLD
from tensorparity_reports.results.compared import Culprit

_SAME_VALUES = 1000  # roundings, and at most 2%


@dataclass(frozen=True)
class Reversal:
    """The source's taps, and where among them the target's gradients go wrong."""

    located: Located
    taps: Sequence[Tap] = ()
    start: int = 0  # the first tap that may be to blame
    factor: float | None = None  # by which the last wrong gradient is larger


def locate(both: ModelPair, measured: Measurement, dtype: str) -> Reversal:
    """Raises Failed and Died."""
    source, target = both.source, both.target
    assert source.side.backward
    if not (source.side.can("tracing") and (trace := source.forward().trace)):
        return Reversal(Located())
    ours, moved = (source.side.taps(source.inputs, jitter) for jitter in (None, Jitter(0, dtype)))
    theirs = target.side.taps(target.inputs, None) if target.side.can("tracing") else []
    near = min(_SAME_VALUES * unit_roundoff(dtype), 0.02)
    nodes = [(number, node.size, node.ranks) for number, node in enumerate(trace.nodes) if node.fed]
    in_source, in_target = (
        _Index(nodes, near),
        _Index([(n, tap.size, tap.values) for n, tap in enumerate(theirs)], near),
    )
    own = _Index([(n, tap.size, tap.values) for n, tap in enumerate(ours)], 0.0)

    def is_wrong(number: int) -> bool:
        """Of several tensors with the same values, such as views, any may be the one that gets the whole gradient."""
        tap, others = ours[number], [theirs[n].gradient for n in in_target.find(ours[number])]
        if tap.gradient is None or own.find(tap)[:1] != [number] or not others:
            return False
        again = moved[number].gradient if len(moved) == len(ours) else None
        limit = THRESHOLD * max(unit_roundoff(dtype), 0.0 if again is None else _apart(tap.gradient, again))
        return all(_apart(tap.gradient, 0 * tap.gradient if other is None else other) > limit for other in others)

    last = next(filter(is_wrong, reversed(range(len(ours)))), None)
    readers = [_first_reader(trace.nodes, in_source.find(ours[last]))] if last is not None else []
    # An input's gradient says where it went wrong only if the target shows right ones before it.
    is_shown = last is None and sum(bool(in_target.find(tap)) for tap in ours) > len(source.side.backward.outputs) * 2
    readers += [_reader_of_a_leaf(trace.nodes, name) for name in measured.failed if is_shown or OF_WEIGHT in name]
    if (blamed := max((number for number in readers if number is not None), default=None)) is None:
        return Reversal(Located(), ours)
    node, after, factor = trace.nodes[blamed], None, None
    if last is not None and blamed == readers[0]:
        partners = in_target.find(ours[last])
        after = f"what reads the result of {theirs[partners[0]].where}"  # an op of the user's own may not show
        if (other := theirs[partners[0]].gradient) is not None:
            factor = math.hypot(*other) / (math.hypot(*np.asarray(ours[last].gradient)) + 1e-300)
    culprit = Culprit(layer=node.layer, op=node.op, target=after)
    start = next((n for n, tap in enumerate(ours) if blamed in in_source.find(tap)), 0)
    return Reversal(Located(culprit, details={"call": node.call}), ours, start, factor)


class _Index:
    """Finds tensors by their sorted values."""

    def __init__(self, tensors: Sequence[tuple[int, int, Array | None]], near: float) -> None:
        self._near = near
        self._by_size: dict[int, list[tuple[int, Array]]] = defaultdict(list)
        for number, size, ranks in tensors:
            self._by_size[size] += [] if ranks is None else [(number, ranks)]

    def find(self, tap: Tap) -> list[int]:
        """The nearest, and those that are just as near."""
        if tap.values is None or not (alike := self._by_size[tap.size]):
            return []
        distances = _apart(tap.values, np.array([ranks for _, ranks in alike]))
        return [
            number for (number, _), own in zip(alike, distances, strict=True) if own <= min(self._near, distances.min())
        ]


def _apart(own: Array, others: Array) -> Array:
    own = own.astype(np.float64)
    return np.asarray(np.linalg.norm(others - own, axis=-1) / (np.linalg.norm(own) + 1e-300))


def _first_reader(nodes: Sequence[Node], same: Sequence[int]) -> int | None:
    """A branch comes before the sum that joins it to its residual."""
    return next((n for n, node in enumerate(nodes) if n not in same and set(same).intersection(node.inputs)), None)


def _reader_of_a_leaf(nodes: Sequence[Node], gradient: str) -> int | None:
    if gradient.startswith(OF_WEIGHT):
        return next((n for n, node in enumerate(nodes) if gradient.removeprefix(OF_WEIGHT) in node.weights), None)
    name = gradient.removeprefix(OF_INPUT)
    return _first_reader(nodes, [n for n, node in enumerate(nodes) if (node.op, node.place) == ("input", name)])
