"""Finds the first wrong op of a backward pass: the one that reads the last tensor whose gradient is wrong."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._locate import depth
from tensorparity._locate.tracing import Located
from tensorparity._subjects.models.side import Jitter
from tensorparity._subjects.process.model import Node, Tap
from tensorparity._subjects.process.remote.models.backward import OF_INPUT, OF_WEIGHT
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.expected import THRESHOLD
from tensorparity_reports.results.compared import Culprit, Step

_SAME_VALUES = 1000  # roundings, and at most 2%


@dataclass(frozen=True)
class Reversal:
    """The source's taps, and where among them the target's gradients go wrong."""

    located: Located
    taps: Sequence[Tap] = ()
    start: int = 0  # the first tap that may be to blame
    factor: float | None = None  # by which the last wrong gradient is larger


class _Passes:
    """Both models' backward passes, paired by the values of their forward ones. It raises Failed and Died."""

    def __init__(self, both: ModelPair, dtype: str) -> None:
        source, target = both.source, both.target
        self.ours, moved = (source.side.taps(source.inputs, jitter) for jitter in (None, Jitter(0, dtype)))
        self.theirs = target.side.taps(target.inputs, None) if target.side.can("tracing") else []
        self.near = min(_SAME_VALUES * unit_roundoff(dtype), 0.02)
        in_target = _Index([(n, tap.size, tap.values) for n, tap in enumerate(self.theirs)], self.near)
        self.partners = [in_target.find(tap) for tap in self.ours]
        # Of several tensors with the same values, such as views, any may be the one that gets the whole gradient.
        firsts = {(tap.size, np.asarray(tap.values).tobytes()): n for n, tap in reversed(list(enumerate(self.ours)))}
        self.steps = {
            number: self._steps(number, moved[number] if len(moved) == len(self.ours) else None, unit_roundoff(dtype))
            for number in sorted(firsts.values())
            if self.ours[number].gradient is not None and self.partners[number]
        }

    def _steps(self, number: int, moved: Tap | None, roundoff: float) -> tuple[Step, Step]:
        """Of its values, and of its gradient."""
        tap = self.ours[number]

        def step(own: Array | None, others: list[Array | None], again: Array | None) -> Step:
            assert own is not None
            error = float(np.min([_apart(own, 0 * own if other is None else other) for other in others]))
            noise = max(roundoff, 0.0 if again is None else float(_apart(own, again)))
            place = self.theirs[self.partners[number][0]].where
            figures = {"error": depth.short(error), "noise": depth.short(noise)}
            return Step(
                layer=tap.layer, op=tap.op, wrong=error > THRESHOLD * noise, target=place, culprit=False, **figures
            )

        others = [self.theirs[other] for other in self.partners[number]]
        return (
            step(tap.values, [other.values for other in others], moved.values if moved else None),
            step(tap.gradient, [other.gradient for other in others], moved.gradient if moved else None),
        )

    def details(self, numbers: Sequence[int], marked: int | None = None) -> dict[str, Any]:
        if not numbers:
            return {"untraced": "No tensor that gets a gradient has a partner in the target."}
        return {
            "steps": [self.steps[number][0] for number in numbers],
            "backward": [replace(self.steps[number][1], culprit=number == marked) for number in numbers],
        }


def traced(both: ModelPair, dtype: str) -> Located:
    """For gradients that pass, so a tensor whose gradient is another one is no true partner. Raises Failed and Died."""
    if not both.source.side.can("tracing"):
        return Located(details={"untraced": "The source cannot be traced."})
    passes = _Passes(both, dtype)
    right = [number for number, pair in passes.steps.items() if not any(step.wrong for step in pair)]
    return Located(details=passes.details(right))


def locate(both: ModelPair, measured: Measurement, dtype: str) -> Reversal:
    """Raises Failed and Died."""
    source = both.source
    assert source.side.backward
    if not (source.side.can("tracing") and (trace := source.forward().trace)):
        return Reversal(Located(details={"untraced": "The source cannot be traced."}))
    passes = _Passes(both, dtype)
    ours, theirs, paired = passes.ours, passes.theirs, list(passes.steps)
    in_source = _Index([(n, node.size, node.ranks) for n, node in enumerate(trace.nodes) if node.fed], passes.near)
    last = next((number for number in reversed(paired) if passes.steps[number][1].wrong), None)
    readers = [_first_reader(trace.nodes, in_source.find(ours[last]))] if last is not None else []
    # An input's gradient says where it went wrong only if the target shows right ones before it.
    is_shown = last is None and sum(map(bool, passes.partners)) > len(source.side.backward.outputs) * 2
    readers += [_reader_of_a_leaf(trace.nodes, name) for name in measured.failed if is_shown or OF_WEIGHT in name]
    details = passes.details(paired, last)
    if (blamed := max((number for number in readers if number is not None), default=None)) is None:
        return Reversal(Located(details=details), ours)
    node, after, factor = trace.nodes[blamed], None, None
    if last is not None and blamed == readers[0]:
        partner = theirs[passes.partners[last][0]]
        after = f"what reads the result of {partner.where}"  # an op of the user's own may not show
        if partner.gradient is not None:
            factor = math.hypot(*partner.gradient) / (math.hypot(*np.asarray(ours[last].gradient)) + 1e-300)
    culprit = Culprit(layer=node.layer, op=node.op, target=after)
    start = next((n for n, tap in enumerate(ours) if blamed in in_source.find(tap)), 0)
    return Reversal(Located(culprit, details={"call": node.call, **details}), ours, start, factor)


class _Index:
    """Finds tensors by their sorted values."""

    def __init__(self, tensors: Sequence[tuple[int, int, Array | None]], near: float) -> None:
        self._near = near
        self._by_size: dict[int, list[tuple[int, Array]]] = defaultdict(list)
        for number, size, ranks in tensors:
            self._by_size[size] += [] if ranks is None else [(number, ranks)]
        self._ranks = {size: np.array([ranks for _, ranks in alike]) for size, alike in self._by_size.items()}

    def find(self, tap: Tap) -> list[int]:
        """The nearest, and those that are just as near."""
        if tap.values is None or not (alike := self._by_size[tap.size]):
            return []
        distances = _apart(tap.values, self._ranks[tap.size])
        return [alike[index][0] for index in np.flatnonzero(distances <= min(self._near, distances.min()))]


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
