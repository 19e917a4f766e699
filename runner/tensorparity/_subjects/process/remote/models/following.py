"""Runs the source one op at a time from a target's own tensors, so that no rounding piles up."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import Any, Callable

import numpy as np

from .jitter import Mover
from .recorder import Enough, Recorder
from .state import ModelState
from .tensors import SINGLE, Reader, leaves
from .track import Partner, Track, checksum, errors, rms

_UNRELATED = 0.35  # a mean share of the values; one outlier can make the samples of any two tensors look alike
_CONSTANTS = 1.25  # roundings; that of a constant factor is a gain too
_SAMPLED = 1024  # of a step's errors, for fitting a constant


class Follower(Recorder):
    """A step is named by its op's site, and by the tensor's number where the op has several."""

    replaces = True

    def __init__(self, reader: Reader, weights: dict[str, Any], inputs: dict[str, Any], track: Track) -> None:
        super().__init__(reader, weights, inputs, keep=())
        self.partners: dict[str, Partner] = {}  # by step
        self.reached: dict[str, tuple[int, Any]] = {}  # by step, its node and the source's own result
        self.choose: Callable[[str, Any], Partner | None] = lambda step, array: self.partners.get(step)
        self.until: str | None = None  # the step that ends the call
        self.computing: list[int] = []  # the nodes that do not only lay values out
        self._track = track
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
        values = self._next_values(f"{node['site']}#{self._tensors_of[node['site']]}", number, array)
        if values is None:
            return tensor
        self._checksums[number] = checksum(values)
        self._remember(tensor := put(values), number)
        return tensor

    def _next_values(self, step: str, number: int, array: Any) -> Any:
        """None where the source goes on with its own."""
        values = array
        if partner := self.choose(step, array):
            self.partners[step], self.reached[step] = partner, (number, self._rounded(array))
            if step == self.until:
                raise Enough
            values = self._track.values(partner, array.shape).astype(array.dtype)
        return self._rounded(values) if partner or self.rounding else None

    def _rounded(self, array: Any) -> Any:
        copy = np.array(array, order="C")
        if self.rounding:
            self.rounding(copy)
        return copy


class Following:
    """One target's tensors, with the steps that the latest walk has found in them."""

    def __init__(self, source: ModelState, tensors: dict[str, Any], outputs: dict[str, Any], roundoff: float) -> None:
        self._source = source
        self._track = Track({int(number): array for number, array in tensors.items()})
        self._outputs = outputs  # the target's, under the source's names
        self._roundoff = roundoff
        self._partners: dict[str, Partner] = {}
        self._noise: dict[str, Any] = {}  # by step and row

    def walk(
        self, inputs: dict[str, Any], edits: list[Any], forced: dict[str, int | None], noise: list[Any], half: list[int]
    ) -> dict[str, Any]:
        """`noise` moves a second run. `half` holds the sizes of the target's weights in half precision."""
        source, exact = self._source, self._follower(inputs)
        exact.choose = self._chooser(forced)
        result = source.through(exact, {name: array.copy() for name, array in inputs.items()}, edits)
        self._partners = exact.partners
        results = self._results(exact, result)
        ends = {path or SINGLE: exact.node(leaf) for path, leaf in leaves(result)}
        moved, mover = self._follower(inputs), Mover(*noise)
        moved.partners, moved.rounding = dict(self._partners), mover.move
        for array in inputs.values():
            mover.move(array)
        fine = [name for name in source.model.constants if np.prod(source.weights()[name].shape) not in half]
        self._measure_noise(results, self._results(moved, source.through(moved, inputs, edits, mover, fine)))
        return {
            "nodes": exact.nodes,
            "steps": self._steps(exact, results),
            "ends": {name: node for name, node in ends.items() if name in self._outputs and node is not None},
            "computing": exact.computing,
        }

    def again(self, inputs: dict[str, Any], edits: list[Any], until: str | None) -> list[dict[str, Any]]:
        """The steps of the latest walk, or only one of them, with the same partners and noise."""
        follower, result = self._follower(inputs), None
        follower.partners, follower.until = dict(self._partners), until
        with suppress(Enough):
            result = self._source.through(follower, inputs, edits)
        wanted = {step: array for step, array in self._results(follower, result).items() if until in (None, step)}
        return self._steps(follower, wanted, sampled=bool(until))

    def _follower(self, inputs: dict[str, Any]) -> Follower:
        return Follower(self._source.opened.reader, self._source.weights(), inputs, self._track)

    def _chooser(self, forced: dict[str, int | None]) -> Callable[[str, Any], Partner | None]:
        """`forced` gives some steps their partners, or none."""
        taken: set[int] = set()

        def choose(step: str, array: Any) -> Partner | None:
            if step in forced and forced[step] is None:
                return None
            partner = self._track.nearest(array, taken, forced.get(step))
            if partner is None:
                return None
            shares = errors(array, self._track.values(partner, array.shape))
            if rms(shares) < self._roundoff:
                taken.add(self._track.checksums[partner.number])
            return partner if np.abs(shares).clip(max=1).mean() < _UNRELATED else None

        return choose

    def _measure_noise(self, exact: dict[str, Any], rounded: dict[str, Any]) -> None:
        """Both hold the source's results by step. One sample is enough, since a row has many elements."""
        self._noise = {}
        for step, own in exact.items():
            theirs, moved = self._theirs(step, own), rounded.get(step, own)
            spread = errors(moved if moved.shape == own.shape else own, own, like=theirs)
            self._noise[step] = np.maximum(rms(spread, axis=1), max(rms(spread), self._roundoff / 4))

    def _results(self, follower: Follower, result: Any) -> dict[str, Any]:
        """By step. Each output is a step too, since a target may change a right result before it returns it."""
        outputs = self._source.opened.reader.outputs(result)
        returned = {name: array for name, (array, _) in outputs.items() if name in self._outputs and array.size}
        fitting = {name: array for name, array in returned.items() if array.shape == self._outputs[name].shape}
        return {**{step: array for step, (_, array) in follower.reached.items()}, **fitting}

    def _steps(self, follower: Follower, results: dict[str, Any], sampled: bool = False) -> list[dict[str, Any]]:
        found = []
        for step, own in ((step, own) for step, own in results.items() if step in self._noise):
            shares, noise = errors(own, self._theirs(step, own)), self._noise[step]
            in_noise = (shares / noise[:, None]).ravel()
            gain = abs(float((shares * np.sign(np.nan_to_num(own)).reshape(shares.shape)).mean()))
            partner = self._partners.get(step)
            found.append(
                {
                    "name": step,
                    "node": follower.reached[step][0] if partner else None,
                    "partner": partner and partner.number,
                    "size": own.size,
                    "error": rms(shares),
                    "noise": rms(noise),
                    "worst_row": float((rms(shares, axis=1) / noise).max()),
                    "gain": gain / max(rms(noise), _CONSTANTS * self._roundoff),
                    "errors": in_noise[:: in_noise.size // _SAMPLED | 1] if sampled else None,
                }
            )
        return found

    def _theirs(self, step: str, own: Any) -> Any:
        return self._track.values(self._partners[step], own.shape) if step in self._partners else self._outputs[step]
