"""Runs the source one op at a time from a target's own tensors, so that no rounding piles up."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable

import numpy as np

from .recorder import Enough, Recorder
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

    def __init__(self, tensors: dict[str, Any], outputs: dict[str, Any], roundoff: float) -> None:
        self.track = Track({int(number): array for number, array in tensors.items()})
        self._outputs = outputs  # the target's, under the source's names
        self._roundoff = roundoff
        self._partners: dict[str, Partner] = {}
        self._noise: dict[str, Any] = {}  # by step and row

    def pairing(self, follower: Follower, forced: dict[str, int | None]) -> Follower:
        """Makes it choose its partners. `forced` gives some steps theirs, or none."""
        taken: set[int] = set()

        def choose(step: str, array: Any) -> Partner | None:
            if step in forced and forced[step] is None:
                return None
            partner = self.track.nearest(array, taken, forced.get(step))
            if partner is None:
                return None
            shares = errors(array, self.track.values(partner, array.shape))
            if rms(shares) < self._roundoff:
                taken.add(self.track.checksums[partner.number])
            return partner if np.abs(shares).clip(max=1).mean() < _UNRELATED else None

        follower.choose = choose
        self._partners = follower.partners
        return follower

    def repeating(self, follower: Follower) -> Follower:
        """Gives it the partners of the latest walk."""
        follower.partners = dict(self._partners)
        return follower

    def measure_noise(self, exact: dict[str, Any], rounded: dict[str, Any]) -> None:
        """Both hold the source's results by step. One sample is enough, since a row has many elements."""
        self._noise = {}
        for step, own in exact.items():
            theirs, moved = self._theirs(step, own), rounded.get(step, own)
            spread = errors(moved if moved.shape == own.shape else own, own, like=theirs)
            self._noise[step] = np.maximum(rms(spread, axis=1), max(rms(spread), self._roundoff / 4))

    def results(self, follower: Follower, outputs: dict[str, Any]) -> dict[str, Any]:
        """By step. Each output is a step too, since a target may change a right result before it returns it."""
        returned = {name: array for name, array in outputs.items() if name in self._outputs and array.size}
        fitting = {name: array for name, array in returned.items() if array.shape == self._outputs[name].shape}
        return {**{step: array for step, (_, array) in follower.reached.items()}, **fitting}

    def ends(self, follower: Follower, result: Any) -> dict[str, int]:
        """The node of each output."""
        ends = {path or SINGLE: follower.node(leaf) for path, leaf in leaves(result)}
        return {name: node for name, node in ends.items() if name in self._outputs and node is not None}

    def steps(self, follower: Follower, results: dict[str, Any], sampled: bool = False) -> list[dict[str, Any]]:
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
        return self.track.values(self._partners[step], own.shape) if step in self._partners else self._outputs[step]
