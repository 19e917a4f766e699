"""One model as the judge calls it: with the source's inputs, in one dtype and mode."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec

from tensorparity._subjects.models.binding import Binding, bind
from tensorparity._subjects.process import model
from tensorparity._subjects.process.model import Arrays, Description, Failed, Node, Offer, Run, Tap, Weight
from tensorparity._subjects.process.remote.models.backward import UPSTREAM, Backward
from tensorparity._subjects.process.remote.models.layouts import Layout
from tensorparity._subjects.process.remote.models.sequences import Feeding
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
    rounding: str | None = None  # for its weights: a half dtype, or the name under which it has taken a target's
    unrounded: Mapping[str, Any] | None = None  # the settings of its twin in float32, which then answers for it
    feeding: Feeding | None = None  # of a sequence that a target gets in pieces
    backward: Backward | None = None  # with it, its outputs are its gradients
    layout: Layout | None = None  # of its inputs in memory
    is_precise: bool = False  # its answer in float64 counts, where it has one
    _described: dict[str, list[Weight]] = field(default_factory=dict)  # by its form, and shared with its copies

    def ask(self, question: str, **details: Any) -> dict[str, Any]:
        """Only an ordinary call is compiled."""
        compiled = self.compiled and question == "call" and not details["trace"]
        form = {"dtype": self.dtype, "compiled": compiled, "rounding": self.rounding, "unrounded": self.unrounded}
        return model.ask(self.process(), question, form={**form, **self.manner}, **details)

    @property
    def manner(self) -> dict[str, Any]:
        """The fields that say how a case calls it."""
        return {"feeding": self.feeding, "backward": self.backward, "layout": self.layout}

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

    def in_float64(self, inputs: Arrays) -> Arrays:
        return dict(self.ask("in_float64", inputs=self.feeds(inputs))["outputs"])

    def taps(self, inputs: Arrays, jitter: Jitter | None) -> list[Tap]:
        return [
            Tap(**tap) for tap in self.ask("taps", inputs=self.feeds(inputs), jitter=jitter and list(jitter))["taps"]
        ]

    @property
    def weights(self) -> list[Weight]:
        return self.weights_in(None)

    def weights_in(self, half: str | None) -> list[Weight]:
        """As they would be if they were rounded to a half dtype."""
        if (form := f"{self.dtype} {self.rounding} {self.unrounded} {half}") not in self._described:
            try:
                described = self.ask("describe_weights", rounded=half)["weights"]
            except Failed:  # they only add to a diagnosis
                return []
            self._described[form] = [Weight(**weight) for weight in described]
        return self._described[form]

    def whole_weights(self, names: Iterable[str]) -> list[Array]:
        return list(self.ask("whole_weights", names=list(names))["arrays"])

    def survey(self, inputs: Arrays) -> list[Offer]:
        return msgspec.convert(self.ask("survey", inputs=self.feeds(inputs))["offers"], list[Offer])

    def rehearse(self, inputs: Arrays, sites: list[str], within: list[str] | None) -> list[Node]:
        """The nodes of these sites. `within` is a module that may be run alone, and a name for that call of it."""
        reply = self.ask("rehearse", watch=sites, within=within, **self._request(inputs))
        return [Node(**node) for node in reply["nodes"]]

    def tensors(self, inputs: Arrays) -> Run:
        """A trace in which each distinct floating tensor is kept whole."""
        return _run(self.ask("tensors", **self._request(inputs)))

    def follow(
        self, inputs: Arrays, noise: Jitter, forced: Mapping[str, int | None], half: list[int]
    ) -> dict[str, Any]:
        """Runs it along the tensors that lead it. A second run, which is moved, gives each step's noise."""
        return self.ask("follow", forced=forced, noise=noise, half=half, **self._request(inputs))

    def follow_again(self, inputs: Arrays, until: str | None) -> list[dict[str, Any]]:
        return list(self.ask("follow_again", until=until, **self._request(inputs))["steps"])

    def limited(self, inputs: Arrays, sites: list[str]) -> tuple[Arrays, list[str]]:
        """Its outputs when these sites have the range of float16, and the sites that could be given it."""
        reply = self.ask("limited", inputs=self.feeds(inputs), sites=sites)
        return reply["outputs"], reply["limited"]

    def keeping(self, inputs: Arrays, runs: Iterable[Iterable[Node]], trace: bool) -> Kept:
        """Calls it with these runs of ops in float32."""
        ops = [[[node.layer, node.place] for node in run] for run in runs]
        reply = self.ask("keeping", inputs=self.feeds(inputs), runs=ops, trace=trace)
        names, advice = reply.pop("names"), reply.pop("advice")
        return Kept(_run(reply), names, advice)

    def _call(self, inputs: Arrays, jitter: Jitter | None, trace: bool, keep: list[int] | None) -> Run:
        run = _run(self.ask("call", trace=trace, keep=keep, jitter=jitter and list(jitter), **self._request(inputs)))
        return replace(run, outputs=self._edited("output", run.outputs))

    def _request(self, inputs: Arrays) -> dict[str, Any]:
        edits = [edit._asdict() for edit in self.edits if edit.kind not in ("input", "output")]
        return {"inputs": self.feeds(inputs), "edits": edits}

    def feeds(self, inputs: Arrays) -> Arrays:
        upstream = {name: array for name, array in inputs.items() if self.backward and name.startswith(UPSTREAM)}
        return {} if self.description.recorded else self.binding(self._edited("input", inputs)).feeds | upstream

    def _edited(self, kind: str, arrays: Arrays) -> Arrays:
        for edit in (edit for edit in self.edits if edit.kind == kind):
            arrays = edit.handles[0](arrays, edit.value)
        return arrays


def _run(reply: dict[str, Any]) -> Run:
    return Run(**{**reply, "nodes": [Node(**node) for node in reply.get("nodes", ())]})
