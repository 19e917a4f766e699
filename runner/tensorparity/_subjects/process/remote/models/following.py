"""Runs the source one op at a time from a target's own tensors, so that no rounding piles up."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import Any, Callable, NamedTuple

import numpy as np

from .jitter import Mover
from .recorder import Enough, Recorder
from .shelf import Shelf, Shelved
from .state import ModelState
from .tensors import SINGLE, leaves
from .track import Partner, Track, checksum, errors, rms

_UNRELATED = 0.35  # a mean share of the values; one outlier can make the samples of any two tensors look alike
_CONSTANTS = 1.25  # roundings; that of a constant factor is a gain too
_SAMPLED = 1024  # of a step's errors, for fitting a constant


class Difference(NamedTuple):
    """Of one step. Its errors are by row, as shares of the values."""

    node: int | None  # None for an output
    errors: Shelved
    size: int
    rows: Any  # the root mean square of each
    gain: float  # the mean error away from zero

    @classmethod
    def between(cls, own: Any, theirs: Any, node: int | None) -> Difference:
        shares = errors(own, theirs)
        signs = np.copysign(own != 0, own, dtype=np.float32).reshape(shares.shape)
        return cls(
            node, shares.view, shares.size, rms(shares, axis=1), abs(float(np.vdot(shares, signs))) / shares.size
        )


Visit = Callable[[str, int, Any], Any]  # takes a step, its node and its result, and gives the values to go on with


class Follower(Recorder):
    """A step is named by its op's site, and by the tensor's number where the op has several."""

    replaces = True

    def __init__(self, source: ModelState, inputs: dict[str, Any], visit: Visit) -> None:
        super().__init__(source.opened.reader, source.weights(), inputs, keep=())
        self.computing: list[int] = []  # the nodes that do not only lay values out
        self._visit = visit
        self._checksums: dict[int, int] = {}  # by node, of the values that the model goes on with
        self._tensors_of: Counter[str] = Counter()

    def going_on(self, tensor: Any, put: Callable[[Any], Any]) -> Any:
        number = self.node(tensor)
        if number is None or number in self._checksums or not self.nodes[number]["fed"]:
            return tensor
        node, array = self.nodes[number], self.reader.read(tensor)[0]
        if array.dtype.kind != "f" or array.size < 2 or "complex" in str(tensor.dtype):
            return tensor
        if any(np.may_share_memory(array, self.reader.read(self._weights[name])[0]) for name in node["weights"]):
            self._remember(tensor, node["weights"][0])  # a view of a weight, which must never be written
            return tensor
        self._tensors_of[node["site"]] += 1
        self._checksums[number] = checksum(array)
        only_moves = self._checksums[number] in map(self._checksums.get, node["inputs"])
        if only_moves or 0 in array.squeeze().strides:
            return tensor
        self.computing.append(number)
        values = self._visit(f"{node['site']}#{self._tensors_of[node['site']]}", number, array)
        if values is None:
            return tensor
        self._checksums[number] = checksum(values := np.array(values, array.dtype, order="C"))
        self._remember(tensor := put(values), number)
        return tensor


class Following:
    """One target's tensors, with the steps that the latest walk has found in them."""

    def __init__(self, source: ModelState, outputs: dict[str, Any], roundoff: float) -> None:
        self.track = Track()
        self._source = source
        self._outputs = outputs  # the target's, under the source's names
        self._roundoff = roundoff
        self._partners: dict[str, Partner] = {}
        self._noise: dict[str, Any] = {}  # by step and row

    def walk(
        self, inputs: dict[str, Any], edits: list[Any], forced: dict[str, int | None], noise: list[Any], half: list[int]
    ) -> dict[str, Any]:
        """`forced` gives some steps their partners, or none. `half` holds the sizes of the target's half weights."""
        found, taken, self._partners = dict[str, Difference](), set[int](), {}
        shelf = Shelf()

        def pair(step: str, node: int, array: Any) -> Any:
            if forced.get(step, 0) is None or not (partner := self.track.nearest(array, taken, forced.get(step))):
                return None
            theirs = self.track.values(partner, array.shape)
            difference = Difference.between(array, theirs, node)
            if (error := rms(difference.rows)) < self._roundoff:
                taken.add(self.track.checksums[partner.number])
            if error >= _UNRELATED and np.abs(difference.errors()).clip(max=1).mean() >= _UNRELATED:
                return None
            self._partners[step] = partner
            found[step] = difference._replace(errors=shelf.put(difference.errors()))
            return theirs

        follower = Follower(self._source, inputs, pair)
        result = self._source.through(follower, {name: array.copy() for name, array in inputs.items()}, edits)
        ends = {path or SINGLE: follower.node(leaf) for path, leaf in leaves(result)}
        found |= self._at_outputs(result)
        self._measure_noise(found, inputs, edits, Mover(*noise), half)
        return {
            "nodes": follower.nodes,
            "steps": [self._step(*item) for item in found.items()],
            "ends": {name: node for name, node in ends.items() if name in self._outputs and node is not None},
            "computing": follower.computing,
        }

    def again(self, inputs: dict[str, Any], edits: list[Any], until: str | None) -> list[dict[str, Any]]:
        """The steps of the latest walk, or only one of them, with the same partners and noise."""
        steps = []

        def repeat(step: str, node: int, array: Any) -> Any:
            if (theirs := self._theirs(step, array)) is not None and until in (None, step):
                steps.append(self._step(step, Difference.between(array, theirs, node), sampled=bool(until)))
                if until:
                    raise Enough
            return theirs

        with suppress(Enough):
            found = self._at_outputs(self._source.through(Follower(self._source, inputs, repeat), inputs, edits))
            steps += [self._step(n, found[n], bool(until)) for n in found if until in (None, n) and n in self._noise]
        return steps

    def _measure_noise(
        self, exact: dict[str, Difference], inputs: dict[str, Any], edits: list[Any], mover: Mover, half: list[int]
    ) -> None:
        """From a run that rounds as the target would. One is enough, since a row has many elements."""

        def moved(array: Any) -> Any:
            mover.move(copy := np.array(array, order="C"))
            return copy

        def note(step: str, shares: Any) -> None:
            spread = rms(shares - exact[step].errors(), axis=1)
            self._noise[step] = np.maximum(self._noise[step], np.maximum(spread, rms(spread)))

        def rounded(step: str, node: int, array: Any) -> Any:
            if (theirs := self._theirs(step, array)) is None:
                return moved(array)
            note(step, errors(moved(array), theirs))
            return moved(theirs)

        self._noise = {step: np.full(len(own.rows), self._roundoff / 4) for step, own in exact.items()}
        source, follower = self._source, Follower(self._source, inputs, rounded)
        follower.rounding = mover.move
        fine = [name for name in source.model.constants if np.prod(source.weights()[name].shape) not in half]
        result = source.through(follower, {name: moved(array) for name, array in inputs.items()}, edits, mover, fine)
        for name, difference in self._at_outputs(result).items():
            if name in exact:
                note(name, difference.errors())

    def _theirs(self, step: str, own: Any) -> Any:
        return self.track.values(self._partners[step], own.shape) if step in self._partners else None

    def _at_outputs(self, result: Any) -> dict[str, Difference]:
        """Each output is a step too, since a target may change a right result before it returns it."""
        return {
            name: Difference.between(array, self._outputs[name], None)
            for name, (array, _) in self._source.opened.reader.outputs(result).items()
            if name in self._outputs and array.size and array.shape == self._outputs[name].shape
        }

    def _step(self, name: str, difference: Difference, sampled: bool = False) -> dict[str, Any]:
        rows, noise, partner = difference.rows, self._noise[name], self._partners.get(name)
        size = difference.size
        return {
            "name": name,
            "node": difference.node,
            "partner": partner and partner.number,
            "size": size,
            "error": rms(rows),
            "noise": rms(noise),
            "worst_row": float((rows / noise).max()),
            "gain": difference.gain / max(rms(noise), _CONSTANTS * self._roundoff),
            "errors": (difference.errors() / noise[:, None]).ravel()[:: size // _SAMPLED | 1] if sampled else None,
        }
