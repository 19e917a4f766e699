"""Answers the host's questions about one model."""

from __future__ import annotations

import gc
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import answering, wire
from ..adapter import sendable
from . import weights
from .jitter import Jitter
from .opening import Opened, Refused, parameters
from .recorder import Recorder


class Server:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._state: tuple[str | None, bool] = None, False  # the dtype it was converted to, and whether it is compiled
        self._arrays: dict[str, Any] | None = None
        self._refusal = ""
        try:
            with answering.starting():
                self._opened = Opened(request)
        except (Refused, NotImplementedError) as error:
            self._refusal = sendable(str(error)) or "It raised NotImplementedError while loading."

    def hello(self) -> dict[str, Any]:
        if self._refusal:
            return {"unavailable": self._refusal}
        loaders = self._opened.loaders
        versions = {k: v for loader in loaders if hasattr(loader, "versions") for k, v in loader.versions().items()}
        return {
            "python": platform.python_version(),
            "versions": {str(name): str(version) for name, version in {**versions, "numpy": np.__version__}.items()},
            "devices": self._opened.devices,
            "functions": ["disable_tf32"] if self._request["variant"]["device"] != "cpu" else [],
            "defined": [],
            "parameters": {},
            "native_ops": None,
            "dtypes": self._request["dtypes"],
        }

    def answer(self, request: bytes) -> bytes:
        call = wire.convert(wire.unpack(request), lambda array, dtype: array)
        question = getattr(self, f"_{call.pop('question')}")
        return wire.pack(answering.answer(call.pop("timeout"), lambda: {"outcome": "returned", **question(**call)}))

    @property
    def _model(self) -> Any:
        return self._opened.model

    def _describe(self) -> dict[str, Any]:
        model = self._model
        named, takes_others = parameters(model.function) if hasattr(model, "function") else ([], False)
        declared = {entry["name"]: entry for entry in getattr(model, "inputs", ())}
        inputs = [{**entry, **declared.pop(entry["name"], {})} for entry in named] + list(declared.values())
        return {
            "inputs": inputs,
            "takes_others": getattr(model, "takes_others", takes_others),
            "dtype": getattr(model, "dtype", None),
            "abilities": [name for name in ("convert", "compile", "tracing", "encode") if hasattr(model, name)],
            "recorded": getattr(model, "recorded", False),
            "labels": [sendable(str(label)) for label in getattr(model, "labels", ())],
            "notes": list(getattr(model, "notes", ())),
        }

    def _count_weights(self) -> dict[str, Any]:
        return {"count": sum(int(np.prod(tuple(tensor.shape))) for tensor in self._weights().values())}

    def _highest_ids(self) -> dict[str, Any]:
        return {"highest": self._model.highest_ids() if hasattr(self._model, "highest_ids") else {}}

    def _own_inputs(self) -> dict[str, Any]:
        made = getattr(self._opened.file, "inputs", None)
        if made is None:
            return {"sets": []}
        made = made() if callable(made) else made
        sets = [made] if isinstance(made, Mapping) else list(made) if hasattr(made, "__iter__") else []
        if not sets or not all(isinstance(inputs, Mapping) and inputs for inputs in sets):
            raise TypeError("inputs() must return a dict of NumPy arrays, or a list of such dicts")
        return {"sets": [{str(name): self._input(name, value) for name, value in inputs.items()} for inputs in sets]}

    def _input(self, name: str, value: Any) -> Any:
        array = self._opened.reader.read(value)[0]
        if array.dtype.kind not in "biuf":
            raise TypeError(f"inputs() must give arrays of numbers, and {name} is a {type(value).__name__}")
        return array

    def _encode(self, texts: list[list[str]], images: list[str]) -> dict[str, Any]:
        return {"inputs": {name: np.asarray(array) for name, array in self._model.encode(texts, images).items()}}

    def _tokens(self, ids: list[int]) -> dict[str, Any]:
        return {"tokens": [sendable(token) for token in self._model.tokens(ids)]}

    def _call(
        self,
        inputs: dict[str, Any],
        dtype: str | None,
        compiled: bool,
        jitter: list[Any] | None,
        trace: bool,
        keep: list[int] | None,
    ) -> dict[str, Any]:
        self._become(dtype, compiled)
        mover = Jitter(*jitter) if jitter else None
        for array in inputs.values() if mover else ():
            mover.move(array)  # type: ignore[union-attr]
        reader, reply = self._opened.reader, {}
        with self._moved(mover):
            if trace:
                originals = {name: array.copy() for name, array in inputs.items()}
                recorder = Recorder(reader, self._weights(), originals, None if keep is None else set(keep), mover)
                with self._model.tracing(recorder):
                    result = self._model(inputs)
                outputs = reader.outputs(result)
                ends = {name: recorder.node_of(array) for name, (array, _) in outputs.items()}
                reply = {
                    "nodes": recorder.nodes,
                    "ends": {n: e for n, e in ends.items() if e is not None},
                    "kept": recorder.kept,
                }
            else:
                outputs = reader.outputs(self._model(inputs))
        return {
            **reply,
            "outputs": {name: array for name, (array, _) in outputs.items()},
            "dtypes": {name: dtype for name, (_, dtype) in outputs.items()},
            "device": getattr(self._model, "device", None),
            "doubt": getattr(self._model, "doubt", "") if compiled else "",
        }

    def _describe_weights(self, dtype: str | None) -> dict[str, Any]:
        self._become(dtype, False)
        read = self._opened.reader.read
        return {"weights": [weights.describe(name, *read(tensor)) for name, tensor in self._weights().items()]}

    def _weights(self) -> dict[str, Any]:
        return dict(self._model.weights()) if hasattr(self._model, "weights") else {}

    def _become(self, dtype: str | None, compiled: bool) -> None:
        """Converting rounds the weights for good, so the model is loaded again for another dtype."""
        if dtype != self._state[0]:
            self._arrays = None
            if self._state[0]:
                self._opened.model = None
                gc.unfreeze()
                gc.collect()
                self._opened = Opened(self._request)
            elif self._state[1]:
                self._model.compile(False)
            self._state = dtype, False
            if dtype and hasattr(self._model, "convert"):
                self._model.convert(dtype)
        if compiled != self._state[1]:
            if not hasattr(self._model, "compile"):
                raise NotImplementedError("its loader cannot compile this kind of model")
            self._model.compile(compiled)
            self._state = dtype, compiled

    @contextmanager
    def _moved(self, jitter: Jitter | None) -> Iterator[None]:
        if jitter is None:
            yield
            return
        settable = hasattr(self._model, "set_weights")
        if self._arrays is None:
            arrays = {name: self._opened.reader.read(tensor)[0] for name, tensor in self._weights().items()}
            self._arrays = {n: a.copy() if settable and not a.flags.writeable else a for n, a in arrays.items()}
        try:
            with jitter.moved(self._arrays, getattr(self._model, "constants", ())):
                if settable:
                    self._model.set_weights(self._arrays, True)
                yield
        finally:
            if settable:
                self._model.set_weights(self._arrays, False)
