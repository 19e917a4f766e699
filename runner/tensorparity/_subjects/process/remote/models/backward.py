"""Sends gradients back through a model. It then answers like a model whose outputs are its gradients."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Callable, NamedTuple

import numpy as np

from . import contract, fingerprints
from .jitter import Mover
from .opening import OpenModel
from .recorder import Recorder
from .tensors import SINGLE, leaves

UPSTREAM = "upstream of "  # begins the name of an input that is sent back into the output of that name
OF_INPUT, OF_WEIGHT = "gradient of ", "gradient of parameter "


class Backward(NamedTuple):
    inputs: Sequence[str]  # whose gradients are wanted, beside those of all trained weights
    outputs: Mapping[str, str]  # its own name for each of the source's that gets an upstream gradient
    channels: Sequence[int] | None = None  # the axis that is moved to suit it, and where to
    scaled: Sequence[tuple[int, float]] = ()  # taps whose gradient gets a factor, as an experiment


class Differentiated:
    """The model as the questions see it. All but its call and its tracing are the model's own."""

    changed = ()  # a backward pass may use its upstream gradient's memory

    def __init__(self, opened: OpenModel, backward: Backward) -> None:
        self._opened, self.backward = opened, backward
        self._tapper: Tapper | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened.model, name)

    def __call__(self, inputs: dict[str, Any]) -> Any:
        if self.backward.scaled and not self._tapper:
            with self.tapping(None):
                return self(inputs)
        own = {name: array for name, array in inputs.items() if not name.startswith(UPSTREAM)}
        found = self._opened.model.gradients(own, self.backward.inputs, lambda result: self._sent(result, inputs))
        named = zip((OF_INPUT, OF_WEIGHT), found)
        return {prefix + name: tensor for prefix, part in named for name, tensor in part.items() if tensor is not None}

    def tracing(self, recorder: Recorder) -> AbstractContextManager[Any]:
        return self._opened.model.tracing(recorder)  # type: ignore[no-any-return]

    @contextmanager
    def tapping(self, jitter: Mover | None) -> Iterator[list[dict[str, Any]]]:
        """A call inside it fills the list with the tensors that get a gradient. The jitter moves those too."""
        self._tapper = Tapper(self._opened, dict(self.backward.scaled), jitter)
        try:
            with self.tracing(self._tapper):
                yield self._tapper.taps
        finally:
            self._tapper = None

    def _sent(self, result: Any, inputs: dict[str, Any]) -> list[tuple[Any, Any]]:
        """Each output's tensor with its upstream gradient. The forward pass is over by now."""
        if self._tapper:
            self._tapper.replaces = False
        tensors, sent = {path or SINGLE: leaf for path, leaf in leaves(result)}, []
        for name, own in self.backward.outputs.items():
            array, shape = inputs[UPSTREAM + name], tuple(tensors[own].shape)
            if self.backward.channels and array.ndim > 2:
                moved = np.moveaxis(array, *self.backward.channels)
                array = np.ascontiguousarray(moved) if moved.shape == shape else array
            if array.shape != shape:  # a backward kernel would read outside it
                raise ValueError(f"its {own} has the shape {list(shape)}, and the source's has {list(array.shape)}")
            sent.append((tensors[own], array))
        return sent


class Tapper(Recorder):
    """Fingerprints each tensor of the forward pass, and the gradient that comes back to it."""

    replaces = True

    def __init__(self, opened: OpenModel, scaled: Mapping[int, float], jitter: Mover | None) -> None:
        super().__init__(opened.reader, {}, {}, jitter=jitter)
        self.taps: list[dict[str, Any]] = []
        self._loaders = [loader for loader in opened.loaders if "tapped" in contract.defined(loader)]
        self._scaled = scaled
        self._latest = {"op": "", "place": ""}

    def op(self, name: str, inputs: Any, outputs: Any, call: str = "", place: str = "", *_: Any, **more: Any) -> None:
        self._latest = {"op": name, "place": place}
        if self._jitter and self.replaces and more.get("fresh"):
            for tensor in self.reader.tensors(outputs):
                if any(loader.wants_gradient(tensor) for loader in self._loaders):
                    self._jitter.scale(self.reader.read(tensor)[0])

    def going_on(self, tensor: Any, put: Callable[[Any], Any]) -> Any:
        for loader in self._loaders if self.replaces else ():
            tensor = loader.tapped(tensor, self._tap)
        return tensor

    def _tap(self, value: Any) -> Callable[[Any], Any]:
        number, array = len(self.taps), self.reader.read(value)[0]
        self.taps.append({**self._latest, "layer": self.layer, "size": array.size, "values": _ranks(array)})

        def on_gradient(tensor: Any) -> Any:
            gradient = np.array(self.reader.read(tensor)[0], order="C")
            self.taps[number]["gradient"] = _ranks(gradient)
            if self._jitter:
                self._jitter.scale(gradient)
            gradient *= self._scaled.get(number, 1)
            return gradient if self._jitter or number in self._scaled else None

        return on_gradient


def _ranks(array: Any) -> Any:
    return fingerprints.ranks(np.sort(array, axis=None)) if array.size else None
