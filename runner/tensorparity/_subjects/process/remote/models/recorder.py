"""Turns the ops that a loader reports into a graph of fingerprints. No whole tensor is kept unless it is asked for."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Callable

import numpy as np

from . import fingerprints
from .jitter import Mover
from .tensors import SINGLE, Reader, leaves

_MOST_NODES = 100_000
_MOST_KEPT = 2**24  # elements of one tensor


class Enough(BaseException):
    """All of the ops that were to be watched have run."""


class Recorder:
    """A loader's `tracing` gets one. It sets `layer` and calls `op`; the rest is the server's."""

    replaces = False  # whether it changes results, so that each must be reported before it is read

    def __init__(
        self,
        reader: Reader,
        weights: dict[str, Any],
        inputs: dict[str, Any],
        keep: Collection[int] | None = None,
        jitter: Mover | None = None,
    ) -> None:
        """With `keep`, those nodes are kept whole, with their weights, and no fingerprint is taken."""
        self.layer = ""  # the dotted path of the module that is running
        self.nodes: list[dict[str, Any]] = []
        self.kept: dict[str, Any] = {}  # by a node's number, a weight's name or "NODE/ARGUMENT"
        self.reader = reader
        self._weights = weights
        self.expect(inputs)
        self._keep = keep
        self._jitter = jitter
        self._origins: dict[int, tuple[Any, int | str]] = {}  # by a tensor's id: a reference, and its node or weight
        for name, tensor in weights.items():
            self._remember(tensor, name)
        # The rest serves experiments. A site names one op in a way that holds from run to run.
        self.edits: dict[str, list[tuple[Any, float | None]]] = {}  # by site
        self.surveying = False
        self.offers: list[tuple[str, str, dict[str, Any]]] = []  # each after its site and layer
        self.constants: dict[int, tuple[str, Any]] = {}  # in a survey, by id: the layer that first read it, and it
        self.watch: set[str] | None = None  # only these sites become nodes, and the last ends the call
        self.within: str | None = None  # a module that holds them all
        self.part: tuple[Callable[[], Any], Counter[str]] | None = None  # calls it again, from these counts
        self.pieces: Sequence[int] = ()  # the lengths of those in which a target gets the sequence that this call has
        self.shown: Callable[[Any], Any] = lambda array: array  # the part of a tensor that becomes its node
        self.counts: Counter[str] = Counter()
        self.rounding: Callable[[Any], object] | None = None  # moves an array in place, as a target would round it

    def expect(self, inputs: dict[str, Any]) -> None:
        self._inputs = {name: array.copy() for name, array in inputs.items()}  # the model may write into those

    def site(self, name: str) -> str:
        """Counts an op that is about to run. `op` does so itself, unless it is given the site."""
        prefix = f"{self.layer}|{name}|"
        self.counts[prefix] += 1
        return f"{prefix}{self.counts[prefix]}"

    def wants(self, site: str) -> bool:
        return self.watch is None or site in self.watch

    def offer(self, site: str, offers: Iterable[dict[str, Any]]) -> None:
        """The mistakes that the loader could make in this op. They are read only in a survey."""
        if self.surveying:
            self.offers += [(site, self.layer, offer) for offer in offers]

    def entering(self, capture: Callable[[], Callable[[], Any]]) -> None:
        """A module begins. `capture` returns a function that calls it again with the same arguments."""
        if self.within and self.layer and not self.nodes and f"{self.within}.".startswith(f"{self.layer}."):
            self.part = capture(), self.counts.copy()

    def op(
        self,
        name: str,
        inputs: Any,
        outputs: Any,
        call: str = "",
        place: str = "",
        fresh: bool = False,
        code: Callable[[], str] | None = None,
        site: str | None = None,
        numbers: Sequence[float] = (),
    ) -> None:
        """`inputs` and `outputs` hold tensors, nested in any way.

        `call` shows the op's settings, and `place` names it where the layer does not. `fresh` says that the outputs
        have new memory, so that changing them reaches later ops and nothing else. `code` returns the call as a Python
        expression, in which `arguments[N]` is the Nth tensor of the inputs as an array. `numbers` are the plain ones
        among its arguments.
        """
        site = site or self.site(name)
        if self.watch is not None:
            self._watch(name, outputs, site)
            return
        if len(self.nodes) >= _MOST_NODES:
            return
        origins = [origin for origin in map(self._origin, self.reader.tensors(inputs)) if origin is not None]
        for tensor in self.reader.tensors(inputs) if self.surveying else ():
            if not self.knows(tensor):
                self.constants.setdefault(id(tensor), (self.layer, tensor))
        weights = list(dict.fromkeys(origin for origin in origins if isinstance(origin, str)))
        nodes = list(dict.fromkeys(origin for origin in origins if isinstance(origin, int)))
        for tensor in self.reader.tensors(outputs):
            array, dtype = self.reader.read(tensor)
            if len(weights) == 1 and self._only_lays_out(weights[0], nodes, array):
                self._remember(tensor, weights[0])
                continue
            if fresh and self._jitter:
                self._jitter.move(array)
                if name == "sigmoid":  # its tail has the rounding error of 1
                    self._jitter.shift(array)
            named = {"op": name, "call": call[:300], "place": place, "site": site, "numbers": list(numbers)}
            self._add(tensor, array, dtype, inputs=nodes, weights=weights, **named)
            if code and not self.pieces and self._keep and len(self.nodes) - 1 in self._keep:
                self._keep_arguments(inputs, code())

    def going_on(self, tensor: Any, put: Callable[[Any], Any]) -> Any:
        """The tensor to go on with, in place of one that was just reported. `put` makes it from an array."""
        return tensor

    def knows(self, tensor: Any) -> bool:
        """Whether it is a weight, or the output of an op that was reported."""
        reference, _ = self._origins.get(id(tensor), (None, None))
        return reference is not None and reference() is tensor

    def node(self, tensor: Any) -> int | None:
        origin = self._origins[id(tensor)][1] if self.knows(tensor) else None
        return origin if isinstance(origin, int) else None

    def node_of(self, array: Any) -> int | None:
        """The last node that has these values in this order."""
        if array.dtype.kind != "f" or not array.size or self._keep is not None:
            return None
        wanted = fingerprints.of(array)
        for number in reversed(range(len(self.nodes))):
            node = self.nodes[number]
            alike = "ranks" in node and np.prod(node["shape"]) == array.size
            if (
                alike
                and (node["ranks"] == wanted["ranks"]).all()
                and (node["samples"][0] == wanted["samples"][0]).all()
            ):
                return number
        return None

    def last_floats(self, result: Any, name: str) -> int | None:
        """For an output of labels or decisions, the last floating node that it was made from."""
        tensor = next((leaf for path, leaf in leaves(result) if (path or SINGLE) == name), None)
        waiting = {origin} if (origin := self.node(tensor)) is not None else set()
        while waiting and "ranks" not in self.nodes[max(waiting)]:
            waiting = waiting.union(self.nodes[max(waiting)]["inputs"]) - {max(waiting)}
        return max(waiting, default=None)

    def _watch(self, name: str, outputs: Any, site: str) -> None:
        if self.watch and site in self.watch:
            for tensor in self.reader.tensors(outputs):
                self._add(
                    tensor, *self.reader.read(tensor), op=name, inputs=[], weights=[], call="", place="", site=site
                )
            self.watch.remove(site)
            if not self.watch:
                raise Enough

    def _keep_arguments(self, inputs: Any, code: str) -> None:
        if all(map(_can_be_kept, self.reader.tensors(inputs))):
            arrays = [self.reader.read(tensor)[0] for tensor in self.reader.tensors(inputs)]
            self.nodes[-1]["code"] = code
            self.kept.update({f"{len(self.nodes) - 1}/{n}": array.copy() for n, array in enumerate(arrays)})

    def _only_lays_out(self, weight: str, nodes: list[int], array: Any) -> bool:
        """A weight that was transposed or cast is still that weight."""
        from_values = any("float" in self.nodes[node]["dtype"] or self.nodes[node]["fed"] for node in nodes)
        return not from_values and array.size == np.prod(tuple(self._weights[weight].shape))

    def _origin(self, tensor: Any) -> int | str | None:
        """None for a constant."""
        if not self.knows(tensor):
            size = np.prod(tuple(tensor.shape))
            for name, given in self._inputs.items():
                if given.size == size and size:
                    array, dtype = self.reader.read(tensor)
                    if np.allclose(array.reshape(given.shape), given, rtol=0.01, atol=1e-4, equal_nan=True):
                        self._add(tensor, array, dtype, op="input", inputs=[], weights=[], call="", place=name)
                        break
        return self._origins[id(tensor)][1] if self.knows(tensor) else None

    def _add(self, tensor: Any, array: Any, dtype: str, **node: Any) -> None:
        number, array = len(self.nodes), self.shown(array)
        fed = node["op"] == "input" or any(self.nodes[other]["fed"] for other in node["inputs"])
        node.update(layer="" if node["op"] == "input" else self.layer, shape=list(array.shape), dtype=dtype, fed=fed)
        if self._keep is None and array.dtype.kind == "f" and array.size:
            node.update(fingerprints.of(array))
        elif self._keep and number in self._keep:
            whole = {str(number): array, **{name: self._weights[name] for name in node["weights"]}}
            self.kept.update(
                {name: self.reader.read(own)[0].copy() for name, own in whole.items() if _can_be_kept(own)}
            )
        self.nodes.append(node)
        self._remember(tensor, number)

    def _remember(self, tensor: Any, origin: int | str) -> None:
        reference: Any
        try:
            reference = weakref.ref(tensor)
        except TypeError:  # then it must stay alive, or another tensor could get its id
            reference = lambda: tensor  # noqa: E731
        self._origins[id(tensor)] = reference, origin


def _can_be_kept(tensor: Any) -> bool:
    return bool(np.prod(tuple(tensor.shape)) <= _MOST_KEPT)
