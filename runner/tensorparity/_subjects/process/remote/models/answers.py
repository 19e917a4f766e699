"""Answers the host's questions about one model."""

from __future__ import annotations

import platform
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Callable, cast

import numpy as np

from .. import wire
from ..adapter import sendable
from . import contract, dequantised, limiting, supposing, tables, weight_mistakes, weights
from .contract import LoadedModel
from .following import Follower, Following
from .jitter import Mover
from .memory import Memory
from .opening import OpenModel, parameters
from .recorder import Enough, Recorder
from .track import Keeper


class Answers:
    def __init__(self, open_model: Callable[[], OpenModel]) -> None:
        """`open_model` is called again whenever a change to the model cannot be undone otherwise."""
        self._open = open_model
        self._opened = open_model()
        self._state: tuple[str | None, bool] = None, False  # the dtype it was converted to, and whether it is compiled
        self._rounded: str | None = None  # the dtype that its weights were rounded to
        self._arrays: dict[str, Any] | None = None
        self._tables: dict[str, Any] = {}  # of positions, which are not among those arrays
        self._settable = False  # whether the model can be handed those arrays
        self._taken: dict[str, dict[str, Any]] = defaultdict(dict)  # by target, its values for some weights
        self._following: Following | None = None
        self._part: tuple[Any, Any] = None, None  # a module that can be called alone, after the host's name for it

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
        return {"outcome": "returned", **getattr(self, f"_{call.pop('question')}")(**call)}

    @property
    def _model(self) -> LoadedModel:
        return cast(LoadedModel, self._opened.model)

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
            "abilities": contract.defined(model),
            "recorded": model.recorded,
            "labels": [sendable(str(label)) for label in model.labels],
            "notes": list(model.notes),
        }

    def _loader_names(self) -> dict[str, Any]:
        return {"names": [contract.defined(loader) for loader in self._opened.loaders]}

    def _weight_shapes(self) -> dict[str, Any]:
        return {"shapes": [[int(size) for size in tensor.shape] for tensor in self._weights().values()]}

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
        edits: list[dict[str, Any]],
        rounded: str | None,
    ) -> dict[str, Any]:
        self._become(dtype, compiled, rounded)
        mover = Mover(*jitter) if jitter else None
        for array in inputs.values() if mover else ():
            mover.move(array)  # type: ignore[union-attr]
        given = {name: array.tobytes() for name, array in inputs.items()}
        reader, reply, recorder = self._opened.reader, {}, None
        with self._changed(mover, edits, self._model.constants), ExitStack() as stack:
            if trace:
                recorder = self._recorder(inputs, edits, None if keep is None else set(keep), mover)
            elif supposing.of_ops(edits):
                recorder = self._watcher(edits, ())
            if recorder:
                stack.enter_context(self._model.tracing(recorder))
            result = self._model(inputs)
            stack.close()
            outputs = reader.outputs(result)
        if recorder and trace:
            ends = {name: recorder.node_of(array) for name, (array, _) in outputs.items()}
            ends = {name: recorder.last_floats(result, name) if end is None else end for name, end in ends.items()}
            ends = {name: end for name, end in ends.items() if end is not None}
            reply = {"nodes": recorder.nodes, "ends": ends, "kept": recorder.kept}
        copies = set(self._model.changed)
        return {
            **reply,
            "outputs": {name: array for name, (array, _) in outputs.items()},
            "dtypes": {name: dtype for name, (_, dtype) in outputs.items()},
            "changed": [name for name, content in given.items() if name in copies or inputs[name].tobytes() != content],
            "device": self._model.device,
            "doubt": self._model.doubt if compiled else "",
        }

    def _limited(self, inputs: dict[str, Any], dtype: str | None, sites: list[str]) -> dict[str, Any]:
        self._become(dtype, False)
        return limiting.call(self._model, self._opened.reader, inputs, sites)

    def _keeping(self, inputs: dict[str, Any], dtype: str | None, runs: list[Any], trace: bool) -> dict[str, Any]:
        self._become(dtype, False)
        with self._model.keeping(runs) as (names, advice):
            reply = self._call(inputs, dtype, False, None, trace, None, [], None)
        return {**reply, "names": names, "advice": advice}

    def _survey(self, inputs: dict[str, Any], dtype: str | None, rounded: str | None) -> dict[str, Any]:
        self._become(dtype, False, rounded)
        arrays = self._arrays or self._read_weights()  # a target's mapped weights need no copy for this
        recorder = self._recorder(inputs, [], set(), None)
        recorder.surveying = True
        with self._model.tracing(recorder):
            self._model(inputs)
        self._tables.update(tables.beside_weights(recorder, self._weights()))
        return {"offers": supposing.survey(self._model, recorder, {**arrays, **self._tables})}

    def _rehearse(
        self,
        inputs: dict[str, Any],
        dtype: str | None,
        rounded: str | None,
        edits: list[dict[str, Any]],
        watch: list[str],
        within: list[str] | None,
    ) -> dict[str, Any]:
        """Runs as far as the watched ops. `within` is a module that holds them and the new edits, and a name for it."""
        self._become(dtype, False, rounded)
        recorder = self._watcher(edits, watch)
        part = self._part[1] if within and self._part[0] == within else None
        if part:
            recorder.counts = part[1].copy()
        elif within:
            recorder.within = within[0]
        with self._changed(None, edits), suppress(Enough), self._model.tracing(recorder):
            _ = part[0]() if part else self._model(inputs)
        if recorder.part:
            self._part = within, recorder.part
        return {"nodes": recorder.nodes}

    def _tensors(
        self, inputs: dict[str, Any], dtype: str | None, rounded: str | None, edits: list[Any]
    ) -> dict[str, Any]:
        """A target's part in being followed."""
        self._become(dtype, False, rounded)
        keeper = Keeper(self._opened.reader, self._weights(), _copies(inputs))
        outputs = self._opened.reader.outputs(self._through(keeper, inputs, edits))
        arrays, dtypes = ({name: pair[part] for name, pair in outputs.items()} for part in (0, 1))
        return {"outputs": arrays, "dtypes": dtypes, "nodes": keeper.nodes, "kept": keeper.kept}

    def _lead(self, **given: Any) -> dict[str, Any]:
        """Takes the tensors that the source is to follow. Without any, it lets the last ones go."""
        self._following = Following(**given) if given else None
        return {}

    def _follow(
        self, inputs: dict[str, Any], forced: dict[str, int | None], noise: list[Any], half: list[int], **state: Any
    ) -> dict[str, Any]:
        """`noise` moves the second run. `half` holds the sizes of the target's weights in half precision."""
        assert self._following
        self._become(state["dtype"], False, state["rounded"])
        following, edits = self._following, state["edits"]
        exact = following.pairing(self._follower(inputs), forced)
        result = self._through(exact, _copies(inputs), edits)
        results, ends = following.results(exact, self._arrays_of(result)), following.ends(exact, result)
        moved = following.repeating(self._follower(inputs))
        mover = Mover(*noise)
        moved.rounding = mover.move
        for array in inputs.values():
            mover.move(array)
        fine = [name for name, array in self._weight_arrays().items() if array.size not in half]
        result = self._through(moved, inputs, edits, mover, set(fine).intersection(self._model.constants))
        following.measure_noise(results, following.results(moved, self._arrays_of(result)))
        return {
            "nodes": exact.nodes,
            "steps": following.steps(exact, results),
            "ends": ends,
            "computing": exact.computing,
        }

    def _follow_again(self, inputs: dict[str, Any], until: str | None, **state: Any) -> dict[str, Any]:
        assert self._following
        self._become(state["dtype"], False, state["rounded"])
        follower, outputs = self._following.repeating(self._follower(inputs)), {}
        follower.until = until
        with suppress(Enough):
            outputs = self._arrays_of(self._through(follower, inputs, state["edits"]))
        results = self._following.results(follower, outputs)
        wanted = {step: array for step, array in results.items() if until in (None, step)}
        return {"steps": self._following.steps(follower, wanted, sampled=bool(until))}

    def _quantised_weights(self, name: str | None) -> dict[str, Any]:
        """One of them, or else their names."""
        found = self._model.quantised_weights()
        return {"names": list(found)} if name is None else dict(zip(("values", "step"), found[name]))

    def _take_weight(self, owner: str, values: Any, step: Any) -> dict[str, Any]:
        """Checks a target's weight, and keeps it for the calls that ask for that target's."""
        taken = dequantised.take(values, step, self._weight_arrays())
        if taken.values is not None:
            self._taken[owner][taken.partner] = taken.values
        return taken._replace(values=None)._asdict()

    def _follower(self, inputs: dict[str, Any]) -> Follower:
        assert self._following
        return Follower(self._opened.reader, self._weights(), _copies(inputs), track=self._following.track)

    def _through(
        self, recorder: Recorder, inputs: dict[str, Any], edits: list[Any], mover: Mover | None = None, fine: Any = ()
    ) -> Any:
        recorder.edits = supposing.of_ops(edits)
        with self._changed(mover, edits, fine), self._model.tracing(recorder):
            return self._model(inputs)

    def _arrays_of(self, result: Any) -> dict[str, Any]:
        return {name: array for name, (array, _) in self._opened.reader.outputs(result).items()}

    def _recorder(self, inputs: dict[str, Any], edits: list[Any], keep: Any, jitter: Mover | None) -> Recorder:
        recorder = Recorder(self._opened.reader, self._weights(), _copies(inputs), keep, jitter)
        recorder.edits = supposing.of_ops(edits)
        return recorder

    def _watcher(self, edits: list[Any], sites: Sequence[str]) -> Recorder:
        recorder = Recorder(self._opened.reader, {}, {})
        recorder.edits, recorder.watch = supposing.of_ops(edits), set(sites)
        return recorder

    def _whole_weights(self, dtype: str | None, names: list[str]) -> dict[str, Any]:
        self._become(dtype, False)
        return {"arrays": [self._opened.reader.read(self._weights()[name])[0] for name in names]}

    def _describe_weights(self, dtype: str | None) -> dict[str, Any]:
        self._become(dtype, False)
        read = self._opened.reader.read
        return {"weights": [weights.describe(name, *read(tensor)) for name, tensor in self._weights().items()]}

    def _weights(self) -> dict[str, Any]:
        return dict(self._model.weights())

    def _become(self, dtype: str | None, compiled: bool, rounded: str | None = None) -> None:
        """Converting and rounding change the weights for good, so the model is loaded again to undo them."""
        undo = self._rounded not in (None, rounded)
        if dtype != self._state[0] or undo:
            self._arrays, self._tables, self._part = None, {}, (None, None)
            if self._state[0] or self._rounded:
                self._opened.model = None
                self._opened = self._open()
            elif self._state[1]:
                self._model.compile(False)
            self._state, self._rounded = (dtype, False), None
            if dtype:
                self._model.convert(dtype)
        if rounded and not self._rounded:
            self._round(rounded)
        if compiled != self._state[1]:
            self._model.compile(compiled)
            self._state = dtype, compiled

    def _round(self, dtype: str) -> None:
        self._rounded, arrays = dtype, self._weight_arrays()
        for name, array in arrays.items():
            if array.dtype.kind == "f" and array.size > 1 and name not in self._model.constants:
                array[...] = weight_mistakes.rounded(array, dtype)
        if self._settable:
            self._model.set_weights(arrays, True)

    def _weight_arrays(self) -> dict[str, Any]:
        """Arrays that may be written. A weight that stays in foreign memory gets a copy, which the model ignores."""
        if self._arrays is None:
            self._unshare()
            arrays, memory = self._read_weights(), Memory()
            foreign = {name for name, array in arrays.items() if memory.is_foreign(array)}
            exposed = any(arrays[name].flags.writeable for name in foreign)  # set_weights might write there
            self._settable = not exposed
            self._arrays = {n: a.copy() if n in foreign or not a.flags.writeable else a for n, a in arrays.items()}
        return self._arrays

    def _unshare(self) -> None:
        """Has the model swap each weight that must not be written for a private copy."""
        reader, memory = self._opened.reader, Memory()
        shared = {
            name: tensor for name, tensor in self._weights().items() if not memory.is_ours(reader.read(tensor)[0])
        }
        for tensor in shared.values():
            reader.unshare(tensor)
        if shared:
            self._model.unshare(list(shared))

    def _read_weights(self) -> dict[str, Any]:
        return {name: self._opened.reader.read(tensor)[0] for name, tensor in self._weights().items()}

    def _with_its_values(self, edit: dict[str, Any]) -> dict[str, Any]:
        taken = self._taken[edit["key"]]
        return {"kind": "weight", "key": '["given"]', "value": list(taken.values()), "handles": [list(taken)]}

    @contextmanager
    def _changed(self, jitter: Mover | None, edits: list[dict[str, Any]], fine: Any = ()) -> Iterator[None]:
        """`fine` names the weights that the jitter moves by float32's step only."""
        edits = [self._with_its_values(edit) if edit["kind"] == "taken" else edit for edit in edits]
        moves = jitter is not None or any(edit["kind"] == "weight" for edit in edits)
        arrays = self._weight_arrays() if moves else {}
        put = self._model.set_weights if moves and self._settable else None
        with ExitStack() as stack:
            if put:
                stack.callback(put, arrays, bool(self._rounded))
            for edit in (edit for edit in edits if edit["kind"] == "unrounded"):
                stack.enter_context(self._model.unrounded(edit["value"]))
            stack.enter_context(supposing.applied(edits, self._model, {**arrays, **self._tables}))
            if jitter:
                stack.enter_context(jitter.moved(arrays, fine))
            if put:
                put(arrays, True)
            yield


def _copies(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: array.copy() for name, array in arrays.items()}


def _with_ranges_listed(value: Any) -> Any:
    """A range crosses as its start, stop and step."""
    if isinstance(value, dict):
        return {name: _with_ranges_listed(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_ranges_listed(item) for item in value]
    return [value.start, value.stop, value.step] if isinstance(value, range) else value
