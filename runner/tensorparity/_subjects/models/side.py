"""One model as the judge calls it: with the source's inputs, in one dtype and mode."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec

from tensorparity._subjects.models.binding import Binding, bind
from tensorparity._subjects.process import model
from tensorparity._subjects.process.model import Arrays, Description, Failed, Node, Offer, Run, Weight
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity_core.array_files import Array
from tensorparity_core.suspects import Hypothesis


class Jitter(NamedTuple):
    """Moves the weights and the floating inputs by a unit in the last place of a dtype, doubled so many times."""

    seed: int
    dtype: str
    doublings: int = 0


class ModelEdit(NamedTuple):
    """A mistake that is made in the model for one call."""

    kind: str
    key: str
    value: Any
    handles: list[Any]  # of an input or output, functions of the arrays and the value


class Kept(NamedTuple):
    """A call with some parts kept in float32."""

    run: Run
    names: list[str]
    advice: str  # how a user keeps those {names}


@dataclass(frozen=True)
class Side:
    """Its methods raise Failed and Died."""

    name: str
    description: Description
    process: Callable[[], RunningSubject]
    dtype: str | None = None  # to convert it to; None leaves it as it is
    compiled: bool = False
    edits: tuple[ModelEdit, ...] = ()
    rounded: str | None = None  # a dtype to round its weights to
    _described: dict[str | None, list[Weight]] = field(default_factory=dict)  # by dtype, and shared with its copies

    def can(self, ability: str) -> bool:
        return ability in self.description.abilities

    def binding(self, inputs: Arrays) -> Binding:
        return bind(self.description, inputs, strict=False)

    def supposing(self, hypothesis: Hypothesis) -> "Side":
        """The model with these mistakes in it."""
        edits = [
            ModelEdit(s.edit.offer.kind, s.edit.offer.key, s.edit.arrays or s.value, [p.handle for p in s.edit.spots])
            for s in hypothesis
        ]
        return replace(self, edits=(*self.edits, *edits))

    def call(self, inputs: Arrays, jitter: Jitter | None = None) -> Run:
        return self._call(inputs, jitter, trace=False, keep=None)

    def trace(self, inputs: Arrays, jitter: Jitter | None = None, keep: Iterable[int] | None = None) -> Run:
        """It is never compiled. With `keep`, those nodes come whole, and none has a fingerprint."""
        return self._call(inputs, jitter, trace=True, keep=None if keep is None else list(keep))

    @property
    def weights(self) -> list[Weight]:
        if any(edit.kind == "unrounded" for edit in self.edits):  # those that it stores are not the ones in use
            return []
        if self.dtype not in self._described:
            try:
                described = model.ask(self.process(), "describe_weights", dtype=self.dtype)["weights"]
            except Failed:  # they only add to a diagnosis
                return []
            self._described[self.dtype] = [Weight(**weight) for weight in described]
        return self._described[self.dtype]

    def whole_weights(self, names: Iterable[str]) -> list[Array]:
        return list(model.ask(self.process(), "whole_weights", dtype=self.dtype, names=list(names))["arrays"])

    def survey(self, inputs: Arrays) -> list[Offer]:
        reply = model.ask(self.process(), "survey", inputs=self._feeds(inputs), dtype=self.dtype, rounded=self.rounded)
        return msgspec.convert(reply["offers"], list[Offer])

    def rehearse(self, inputs: Arrays, sites: list[str], within: list[str] | None) -> list[Node]:
        """The nodes of these sites. `within` is a module that may be run alone, and a name for that call of it."""
        reply = model.ask(self.process(), "rehearse", watch=sites, within=within, **self._request(inputs))
        return [Node(**node) for node in reply["nodes"]]

    def tensors(self, inputs: Arrays) -> Run:
        """A trace in which each distinct floating tensor is kept whole."""
        reply = model.ask(self.process(), "tensors", **self._request(inputs))
        return Run(**{**reply, "nodes": [Node(**node) for node in reply["nodes"]]})

    def follow(self, inputs: Arrays, dtype: str, forced: Mapping[str, int | None], half: list[int]) -> dict[str, Any]:
        """Runs it along the tensors that lead it. A second run, which rounds to the dtype, gives each step's noise."""
        noise = list(Jitter(0, dtype, doublings=-1))
        return model.ask(self.process(), "follow", forced=forced, noise=noise, half=half, **self._request(inputs))

    def follow_again(self, inputs: Arrays, until: str | None) -> list[dict[str, Any]]:
        return list(model.ask(self.process(), "follow_again", until=until, **self._request(inputs))["steps"])

    def limited(self, inputs: Arrays, sites: list[str]) -> tuple[Arrays, list[str]]:
        """Its outputs when these sites have the range of float16, and the sites that could be given it."""
        reply = model.ask(self.process(), "limited", inputs=self._feeds(inputs), dtype=self.dtype, sites=sites)
        return reply["outputs"], reply["limited"]

    def keeping(self, inputs: Arrays, runs: Iterable[Iterable[Node]], trace: bool) -> Kept:
        """Calls it with these runs of ops in float32."""
        ops = [[[node.layer, node.place] for node in run] for run in runs]
        reply = model.ask(
            self.process(), "keeping", inputs=self._feeds(inputs), dtype=self.dtype, runs=ops, trace=trace
        )
        nodes = [Node(**node) for node in reply.get("nodes", ())]
        return Kept(Run(reply["outputs"], reply["dtypes"], nodes=nodes), reply["names"], reply["advice"])

    def _call(self, inputs: Arrays, jitter: Jitter | None, trace: bool, keep: list[int] | None) -> Run:
        settings = {"compiled": self.compiled and not trace, "jitter": jitter and list(jitter)}
        run = model.call(self.process(), trace=trace, keep=keep, **settings, **self._request(inputs))
        return replace(run, outputs=self._edited("output", run.outputs))

    def _request(self, inputs: Arrays) -> dict[str, Any]:
        edits = [edit._asdict() for edit in self.edits if edit.kind not in ("input", "output")]
        return {"inputs": self._feeds(inputs), "dtype": self.dtype, "rounded": self.rounded, "edits": edits}

    def _feeds(self, inputs: Arrays) -> Arrays:
        return {} if self.description.recorded else self.binding(self._edited("input", inputs)).feeds

    def _edited(self, kind: str, arrays: Arrays) -> Arrays:
        for edit in (edit for edit in self.edits if edit.kind == kind):
            arrays = edit.handles[0](arrays, edit.value)
        return arrays
