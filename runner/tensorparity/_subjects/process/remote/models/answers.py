"""Answers the host's questions about one model."""

from __future__ import annotations

import platform
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from .. import wire
from ..adapter import sendable
from . import contract, layouts, limiting, positions, supposing, tables, weights
from .backward import Backward, Differentiated
from .contract import LoadedModel
from .deferred import held
from .jitter import Mover
from .layouts import Layout
from .opening import OpenModel, parameters
from .parcels import Parcels
from .recorder import Enough, Recorder
from .rounding_answers import RoundingAnswers
from .sequences import Fed, Feeding
from .state import ModelState

_OF_A_FILE = ("start_sequence", "token_ids")  # abilities that a model's file can give it
_MOST_BYTES = 10**9  # of the outputs of one call


class OutputsTooLarge(NotImplementedError):
    pass


class Answers:
    def __init__(self, own: ModelState) -> None:
        self._own = self._state = own  # the second is the one that the question is about
        self._twin: ModelState | None = None
        self._wide: ModelState | None = None
        self._layout: Layout | None = None
        self._rounding = RoundingAnswers()
        self._arriving, self._leaving = Parcels(), Parcels()

    def hello(self, device: str) -> dict[str, Any]:
        versions = {name: version for loader in self._opened.loaders for name, version in loader.versions().items()}
        return {
            "python": platform.python_version(),
            "versions": {str(name): str(version) for name, version in {**versions, "numpy": np.__version__}.items()},
            "devices": self._opened.devices,
            "functions": ["disable_tf32"] if device != "cpu" else [],
            "defined": [],
            "parameters": {},
            "native_ops": None,
            "dtypes": {},
        }

    def to(self, request: dict[str, Any]) -> dict[str, Any]:
        """`request` is as the wire gives it. Its question names a method."""
        call = wire.convert(request, lambda array, dtype: array)
        question = call.pop("question")
        if question == "get":
            return {"outcome": "returned", **self._leaving.get(**call)}
        if question == "put":
            return {"outcome": "returned", **self._arriving.put(**call)}
        call = self._arriving.put_back(call)
        self._arriving, self._leaving = Parcels(), Parcels()
        try:
            self._become(**call.pop("form", {}))
            answer = getattr(self, f"_{question}", None) or partial(getattr(self._rounding, question), self._state)
            return {"outcome": "returned", **self._leaving.taken_out(answer(**call))}
        finally:
            if self._state.borrows:  # whoever else holds its arrays must not find them rounded
                self._state.round(None)

    def _become(
        self, unrounded: Any = None, feeding: Any = None, backward: Any = None, layout: Any = None, **form: Any
    ) -> None:
        self._state.fed = self._state.differentiated = None
        self._state, self._layout = self._own, layout and Layout(*layout)
        if unrounded is not None:
            self._state = self._twin = self._twin or self._own.twin(**unrounded)
            self._twin.round(form["rounding"])
        elif form:
            self._own.become(**form)
        self._state.fed = Fed(self._opened, Feeding(*feeding)) if feeding else None
        self._state.differentiated = Differentiated(self._opened, Backward(*backward)) if backward else None

    @property
    def _opened(self) -> OpenModel:
        return self._state.opened

    @property
    def _model(self) -> LoadedModel:
        return self._state.model

    def _describe(self) -> dict[str, Any]:
        model = self._model
        named, takes_others = ([], False) if model.function is None else parameters(model.function)
        declared = {entry["name"]: entry for entry in model.inputs}
        inputs = [{**entry, **declared.pop(entry["name"], {})} for entry in named] + list(declared.values())
        return {
            "shapes": _with_ranges_listed(getattr(self._opened.file, "INPUT_SHAPES", {})),
            "inputs": _with_ranges_listed(inputs),
            "takes_others": takes_others if model.takes_others is None else model.takes_others,
            "dtype": model.dtype,
            "abilities": [*contract.defined(model), *(name for name in _OF_A_FILE if hasattr(self._opened.file, name))],
            "limits": [int(limit) for limit in model.limits],
            "settings": {word: own for word, own in model.settings.items() if isinstance(own[1] or 0, (int, float))},
            "skips_padding": model.skips_padding,
            "withheld": dict(model.withheld),
            "recorded": model.recorded,
            "labels": [sendable(str(label)) for label in model.labels],
            "notes": list(model.notes),
        }

    def _prepare(self) -> dict[str, Any]:
        self._model.prepare()
        return {}

    def _loader_names(self) -> dict[str, Any]:
        return {"names": [contract.defined(loader) for loader in self._opened.loaders]}

    def _weight_shapes(self) -> dict[str, Any]:
        return {"shapes": [[int(size) for size in tensor.shape] for tensor in self._state.weights().values()]}

    def _highest_ids(self) -> dict[str, Any]:
        return {"highest": self._model.highest_ids()}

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

    def _sampling_rate(self) -> dict[str, Any]:
        return {"rate": int(self._model.sampling_rate())}

    def _encode(self, texts: list[list[str]], images: list[str], sounds: list[Any]) -> dict[str, Any]:
        encoded = self._model.encode_sounds(sounds, texts) if sounds else self._model.encode(texts, images)
        return {"inputs": {name: np.asarray(array) for name, array in encoded.items()}}

    def _tokens(self, ids: list[int]) -> dict[str, Any]:
        return {"tokens": [sendable(token) for token in self._model.tokens(ids)]}

    def _tokenised(self, texts: list[str], conversations: list[Any]) -> dict[str, Any]:
        """A file's own tokenizer says nothing of special ids or templates."""
        own, model = getattr(self._opened.file, "token_ids", None), self._model
        has_chat = not own and "chat" in contract.defined(model)
        return {
            "ids": [[int(number) for number in (own or model.token_ids)(text)] for text in texts],
            "special": None if own else model.special_ids(),
            "composes": model.composes,
            "chats": [model.chat(*conversation) for conversation in conversations] if has_chat else None,
        }

    def _call(
        self, inputs: dict[str, Any], jitter: list[Any] | None, trace: bool, keep: list[int] | None, edits: list[Any]
    ) -> dict[str, Any]:
        mover = Mover(*jitter) if jitter else None
        for array in inputs.values() if mover else ():
            mover.move(array)  # type: ignore[union-attr]
        inputs = layouts.arranged(inputs, self._layout)
        given = {} if self._state.differentiated else {name: array.tobytes() for name, array in inputs.items()}
        reader, reply, recorder = self._opened.reader, {}, None
        with self._state.changed(mover, edits, self._model.constants), ExitStack() as stack:
            if trace:
                recorder = self._recorder(inputs, edits, None if keep is None else set(keep), mover)
            elif supposing.of_ops(edits):
                recorder = self._watcher(edits, ())
            if self._state.differentiated and mover and keep == []:
                recorder = None
                stack.enter_context(self._state.differentiated.tapping(mover))
            elif recorder:
                stack.enter_context(self._model.tracing(recorder))
            stack.enter_context(layouts.allocating(self._layout, self._opened.loaders))
            result = self._model(inputs)
            stack.close()
            outputs = reader.outputs(result)
        if recorder and trace:
            ends = {name: recorder.node_of(array) for name, (array, _) in outputs.items()}
            ends = {name: recorder.last_floats(result, name) if end is None else end for name, end in ends.items()}
            ends = {name: end for name, end in ends.items() if end is not None}
            reply = {"nodes": recorder.nodes, "ends": ends, "kept": recorder.kept}
        if (fed := self._state.fed) and fed.feeding.whole:
            outputs = fed.feeding.cut(outputs)
        if (size := sum(array.nbytes for array, _ in outputs.values())) > _MOST_BYTES:
            raise OutputsTooLarge(f"its outputs take {size / 1e9:.1f} GB, and the limit is {_MOST_BYTES / 1e9:g} GB")
        copies = set(self._model.changed)
        return {
            **reply,
            "outputs": {name: array for name, (array, _) in outputs.items()},
            "dtypes": {name: dtype for name, (_, dtype) in outputs.items()},
            "changed": [name for name, content in given.items() if name in copies or inputs[name].tobytes() != content],
            "device": self._model.device or reader.device(result),
            "strayed": list(self._model.strayed),
            "doubt": self._model.doubt if self._state.compiled else "",
        }

    def _in_float64(self, inputs: dict[str, Any]) -> dict[str, Any]:
        with ExitStack() as stack:
            for loader in self._opened.loaders:
                stack.enter_context(loader.in_float64())
            wide = self._wide = self._wide or self._own.in_float64()
            asked = self._state.differentiated
            model = Differentiated(wide.opened, asked.backward) if asked else wide.model
            outputs = wide.opened.reader.outputs(model(inputs))
        return {"outputs": {name: array for name, (array, _) in outputs.items()}}

    def _taps(self, inputs: dict[str, Any], jitter: list[Any] | None) -> dict[str, Any]:
        assert self._state.differentiated
        mover = Mover(*jitter) if jitter else None
        with self._state.changed(mover, []), self._state.differentiated.tapping(mover) as taps:
            self._model(layouts.arranged(inputs, self._layout))
        return {"taps": taps}

    def _limited(self, inputs: dict[str, Any], sites: list[str]) -> dict[str, Any]:
        return limiting.call(self._model, self._opened.reader, inputs, sites)

    def _keeping(self, inputs: dict[str, Any], runs: list[Any], trace: bool) -> dict[str, Any]:
        with self._model.keeping(runs) as (names, advice):
            reply = self._call(inputs, None, trace, None, [])
        return {**reply, "names": names, "advice": advice}

    def _survey(self, inputs: dict[str, Any]) -> dict[str, Any]:
        state, recorder = self._state, self._recorder(inputs, [], set(), None)
        recorder.surveying = True
        with state.counting([], {}) if state.fed else nullcontext([]) as counters:
            state.through(recorder, inputs, [])
        state.tables.update(tables.beside_weights(recorder, state.weights()))
        arrays = {**state.readable_weights(), **state.tables}
        in_pieces = positions.offers(counters, held(arrays), state.fed.feeding.length) if state.fed else ()
        return {"offers": [*in_pieces, *supposing.survey(self._model, recorder, arrays)]}

    def _rehearse(
        self, inputs: dict[str, Any], edits: list[dict[str, Any]], watch: list[str], within: list[str] | None
    ) -> dict[str, Any]:
        """Runs as far as the watched ops. `within` is a module that holds them and the new edits, and a name for it."""
        state, recorder = self._state, self._watcher(edits, watch)
        part = state.part[1] if within and state.part[0] == within else None
        if part:
            recorder.counts = part[1].copy()
        elif within:
            recorder.within = within[0]
        with state.changed(None, edits), suppress(Enough), self._model.tracing(recorder):
            _ = part[0]() if part else self._model(inputs)
        if recorder.part:
            state.part = within, recorder.part
        return {"nodes": recorder.nodes}

    def _whole_weights(self, names: list[str]) -> dict[str, Any]:
        return {"arrays": [self._opened.reader.read(self._state.weights()[name])[0] for name in names]}

    def _describe_weights(self, rounded: str | None) -> dict[str, Any]:
        reader, own = self._opened.reader, self._state.weights()
        return {"weights": [weights.describe(name, tensor, reader, rounded) for name, tensor in own.items()]}

    def _recorder(self, inputs: dict[str, Any], edits: list[Any], keep: Any, jitter: Mover | None) -> Recorder:
        recorder = Recorder(self._opened.reader, self._state.weights(), inputs, keep, jitter)
        recorder.edits = supposing.of_ops(edits)
        return recorder

    def _watcher(self, edits: list[Any], sites: Sequence[str]) -> Recorder:
        recorder = Recorder(self._opened.reader, {}, {})
        recorder.edits, recorder.watch = supposing.of_ops(edits), set(sites)
        return recorder


def _with_ranges_listed(value: Any) -> Any:
    """A range crosses as its start, stop and step."""
    if isinstance(value, dict):
        return {name: _with_ranges_listed(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_ranges_listed(item) for item in value]
    return [value.start, value.stop, value.step] if isinstance(value, range) else value
