"""One opened model, with the changes that are in force: its dtype, its compiling, and other values for its weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from typing import Any, Callable, cast

import numpy as np

from . import contract, deferred, positions, supposing, weight_mistakes
from .backward import Differentiated
from .contract import LoadedModel
from .deferred import Deferred, held
from .jitter import Mover
from .memory import Memory
from .opening import OpenModel
from .recorder import Recorder
from .sequences import Fed
from .shelf import Shelf, Shelved

_HALVES = ("float16", "bfloat16")


class ModelState:
    def __init__(self, open_model: Callable[[], OpenModel]) -> None:
        """`open_model` is called again whenever a change to the model cannot be undone otherwise."""
        self.opened = open_model()
        self.fed: Fed | None = None  # the model as the question at hand feeds it
        self.differentiated: Differentiated | None = None  # likewise, where it asks for gradients
        self.tables: dict[str, Any] = {}  # of positions, which are not among the weights
        self.part: tuple[Any, Any] = None, None  # a module that can be called alone, after the host's name for it
        self.taken: dict[str, dict[str, Shelved | str]] = {}  # by target and weight: its values, or a half dtype
        self.steps: Mapping[str, Any] = {}  # in a twin, of the weights that its loader has dequantised
        self.borrows = self.opened.model is not None and "borrows" in contract.defined(self.model)
        self._open = open_model
        self._dtype: str | None = None  # that it was converted to
        self.compiled = False
        self._arrays: dict[str, Any] | None = None
        self._settable = False  # whether the model can be handed those arrays
        self._rounding: str | None = None
        self._unrounded: dict[str, Shelved] = {}  # the own values of each weight that has ever been rounded
        self._changed: list[str] = []  # the weights that are rounded now

    @property
    def model(self) -> LoadedModel:
        return cast(LoadedModel, self.fed or self.differentiated or self.opened.model)

    def become(self, dtype: str | None, compiled: bool, rounding: str | None) -> None:
        """`rounding` is a half dtype for all of its weights, or the name of a target whose rounding it has taken."""
        if dtype != self._dtype:
            self._convert(dtype)
        self.round(rounding)
        if compiled != self.compiled:
            self.model.compile(compiled)
            self.compiled = compiled

    def twin(self, cap: float | None) -> ModelState:
        """The model opened once more, to compute in float32."""
        twin = self._copy()
        twin.steps = twin.model.unround(cap)
        twin.model.convert("float32")
        return twin

    def in_float64(self) -> ModelState:
        """The model opened once more, for the answer with the least rounding."""
        wide = self._copy()
        wide.model.convert("float64")
        return wide

    def _copy(self) -> ModelState:
        copy = type(self)(self._open)
        if not self.borrows and {*map(id, copy.weights().values())} & {*map(id, self.weights().values())}:
            raise NotImplementedError("its file returns the same object each time, so there is no copy to change")
        copy.model.as_source()
        return copy

    def round(self, rounding: str | None) -> None:
        if rounding == self._rounding:
            return
        arrays = self.writable_weights()
        while self._changed:
            if isinstance(array := arrays[self._changed[-1]], Deferred):
                array.instead = None
            else:
                array[...] = self._unrounded[self._changed[-1]]()
            self._changed.pop()
        self._rounding = None
        for name, given in self._values_of(rounding).items():
            if name not in self._unrounded and not isinstance(arrays[name], Deferred):
                self._unrounded[name] = self._shelf.put(arrays[name])
            self._changed.append(name)
            if isinstance(arrays[name], Deferred):
                arrays[name].instead = given
            elif isinstance(given, str):
                weight_mistakes.round_in_place(arrays[name], given)
            else:
                arrays[name][...] = given()
        self._rounding = rounding
        if self._settable:
            self.model.set_weights(arrays, bool(rounding))

    def under(self, rounding: str, name: str) -> Any:
        """The values that one weight has with that rounding, while none is in force."""
        own = np.asarray(self.readable_weights()[name])
        given = self.taken[rounding].get(name, own.view)
        return weight_mistakes.rounded(own, given) if isinstance(given, str) else given()

    def take(self, rounding: str, name: str, values: Any) -> None:
        """Keeps the values that one weight is to have with that rounding."""
        self.taken.setdefault(rounding, {})[name] = self._shelf.put(values)

    @cached_property
    def _shelf(self) -> Shelf:
        return Shelf()

    def weights(self) -> dict[str, Any]:
        found = dict(self.model.weights())
        deferred.adopt(found.values())
        return found

    def readable_weights(self) -> dict[str, Any]:
        """A mapped weight needs no copy for this. Each is an array or a Deferred."""
        return self._arrays or {
            name: tensor.values if deferred.is_deferred(tensor) else self.opened.reader.read(tensor)[0]
            for name, tensor in self.weights().items()
        }

    def writable_weights(self) -> dict[str, Any]:
        """A weight that stays in foreign memory gets a copy, which the model ignores."""
        if self._arrays is None:
            self._unshare()
            arrays, memory = self.readable_weights(), Memory()
            plain = held(arrays)
            foreign = {name for name, array in plain.items() if memory.is_foreign(array)}
            exposed = any(arrays[name].flags.writeable for name in foreign)  # set_weights might write there
            self._settable = not exposed
            self._arrays = arrays | {n: a.copy() for n, a in plain.items() if n in foreign or not a.flags.writeable}
        return self._arrays

    def through(
        self, recorder: Recorder, inputs: dict[str, Any], edits: list[Any], jitter: Mover | None = None, fine: Any = ()
    ) -> Any:
        """Calls it with these changes, and reports its ops to the recorder."""
        recorder.edits = supposing.of_ops(edits)
        with self.changed(jitter, edits, fine), self.model.tracing(recorder):
            return self.model(inputs)

    @contextmanager
    def changed(self, jitter: Mover | None, edits: list[dict[str, Any]], fine: Any = ()) -> Iterator[None]:
        """`fine` names the weights that the jitter moves by float32's step only."""
        moves = jitter is not None or any(edit["kind"] in ("weight", "positions") for edit in edits)
        arrays = self.writable_weights() if moves else {}
        if self.model.defers:
            self.weights()  # which takes charge of their pages
        put = self.model.set_weights if moves and self._settable else None
        with ExitStack() as stack:
            if put:
                stack.callback(put, arrays, bool(self._rounding))
            stack.enter_context(supposing.applied(edits, self.model, {**arrays, **self.tables}))
            if wrong := [edit for edit in edits if edit["kind"] == "positions"]:
                stack.enter_context(self.counting(wrong, {**held(arrays), **self.tables}))
            if jitter:
                stack.enter_context(jitter.moved(arrays, fine))
            if put:
                put(arrays, True)
            yield

    def counting(self, edits: list[dict[str, Any]], arrays: dict[str, Any]) -> AbstractContextManager[list[str]]:
        """Makes these mistakes in its positions, and lists the lines that count those."""
        modules = ["numpy", *(name for loader in self.opened.loaders for name in loader.versions())]
        return positions.counting(modules, self.fed.feeding.pieces if self.fed else (), edits, arrays)

    def _convert(self, dtype: str | None) -> None:
        """Converting changes the weights for good, so the model is loaded again to undo it."""
        self.round(None)
        self._arrays, self._unrounded, self.tables, self.part = None, {}, {}, (None, None)
        if self._dtype:
            self.opened.model = None
            self.opened = self._open()
        elif self.compiled:
            self.model.compile(False)
        self._dtype, self.compiled = dtype, False
        if dtype:
            self.model.convert(dtype)

    def _values_of(self, rounding: str | None) -> dict[str, Any]:
        if rounding not in _HALVES:
            return self.taken[rounding] if rounding else {}
        floating = [name for name, array in self.writable_weights().items() if array.dtype.kind == "f"]
        return {name: rounding for name in floating if name not in self.model.constants}

    def _unshare(self) -> None:
        """Has the model swap each weight that must not be written for a private copy."""
        reader, memory = self.opened.reader, Memory()
        plain = {name: tensor for name, tensor in self.weights().items() if not deferred.is_deferred(tensor)}
        shared = {name: tensor for name, tensor in plain.items() if not memory.is_ours(reader.read(tensor)[0])}
        for tensor in shared.values():
            reader.unshare(tensor)
        if shared:
            self.model.unshare(list(shared))
