"""A plain function as a model. Its weights are the arrays, and the frameworks' models, that it can reach."""

from __future__ import annotations

import functools
import inspect
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Callable

import numpy as np

from . import contract, lines
from .contract import Gradients, LoaderModule, Upstream
from .memory import Memory
from .recorder import Recorder
from .tensors import Reader

_MOST_OBJECTS = 200_000


class Function:
    borrows = True  # its weights are the very arrays that the function holds

    def __init__(
        self, function: Callable[..., Any], file: Any, reader: Reader, loaders: Sequence[Any], device: str
    ) -> None:
        self.function = function
        self._to_native = getattr(file, "to_native", None)
        self._reader, self._loaders = reader, loaders
        self._device = device
        # Whose tensors it may take, the likeliest first. None stands for NumPy's, or for what its file makes.
        able = [loader for loader in loaders if "to_native" in contract.defined(loader) and not self._to_native]
        self._frameworks: list[LoaderModule | None] = [None, *able]
        self._dtype: str | None = None
        self._arrays: dict[str, Any] = {}
        self._parts: dict[str, Any] = {}
        self._holders: list[tuple[str, Any]] = []  # of settings
        self._reached: list[Any] = []  # all that may hold an array
        self._fed: dict[str, tuple[Any, Any]] = {}  # the last call's inputs, each with what it was converted to
        self._gather(reader, loaders)
        memory = Memory()
        self._checksums = {
            name: _checksum(array)
            for name, array in self._arrays.items()
            if isinstance(array, np.ndarray) and array.flags.writeable and memory.is_foreign(array)
        }

    def __call__(self, inputs: dict[str, Any]) -> Any:
        """Its first answer settles whose tensors it takes."""
        try:
            result = self._call(inputs)
        except Exception as error:
            if len(self._frameworks) == 1:
                raise
            likelier = self._frameworks.pop(0)
            try:
                return Function.__call__(self, inputs)
            except Exception as other:
                self._frameworks.insert(0, likelier)
                raise (other if _blames_numpy(error) else error) from None
        del self._frameworks[1:]
        return result

    def _call(self, inputs: dict[str, Any]) -> Any:
        self._fed = {name: (array, self._native(name, array)) for name, array in inputs.items()}
        return self.function(**{name: native for name, (_, native) in self._fed.items()})

    def call_like(self, function: Callable[..., Any], inputs: dict[str, Any]) -> Any:
        return function(**{name: self._native(name, array) for name, array in inputs.items()})

    def gradients(self, inputs: dict[str, Any], wanted: Sequence[str], upstream: Upstream) -> Gradients:
        tensors = {name: self._native(name, array) for name, array in inputs.items()}
        if (framework := self._framework_of(tensors)) is None:
            raise NotImplementedError("it takes NumPy arrays, and a file must define to_native for a framework's own")
        return framework.gradients(lambda own: self.function(**own), tensors, wanted, self.weights(), upstream)

    @property
    def changed(self) -> list[str]:
        found = []
        for name, (array, native) in self._fed.items():
            with suppress(Exception):  # a buffer may have been donated, and from_native need only know outputs
                if native is not array and self._content(native) != self._content(self._native(name, array)):
                    found.append(name)
        return found

    def convert(self, dtype: str) -> None:
        """Only its inputs can be converted. What it makes of them is its own affair."""
        self._dtype = dtype

    def weights(self) -> dict[str, Any]:
        found = dict(self._arrays)
        for prefix, part in self._prefixed():
            found.update({prefix + name: tensor for name, tensor in part.weights().items()})
        return found

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        for prefix, part in self._prefixed():
            part.set_weights({name: arrays[prefix + name] for name in part.weights()}, moved)

    def unshare(self, names: list[str]) -> None:
        """Shared memory that has changed since loading is no weight but a channel, which a copy would cut."""
        copies = {}
        for name in names:
            array = self._arrays.get(name)
            if name in self._checksums and self._checksums[name] != _checksum(array):
                del self._arrays[name]
            elif isinstance(array, np.ndarray):
                self._arrays[name] = array.copy(order="K")
                copies[id(array)] = array, self._arrays[name]
        for holder in self._reached if copies else ():
            _rebind(holder, copies)
        for prefix, part in self._prefixed():
            part.unshare([name for name in part.weights() if prefix + name in names])

    def parts(self) -> list[tuple[str, Any]]:
        inner = [pair for part in self._parts.values() for pair in part.parts()]
        return [*self._holders, *inner]

    def tracing(self, recorder: Recorder) -> AbstractContextManager[Any]:
        """A function around one framework's model is traced as that model is."""
        parts = list(self._parts.values())
        if len(parts) == 1 and "tracing" in contract.defined(parts[0]):
            return parts[0].tracing(recorder)  # type: ignore[no-any-return]
        if (framework := self._frameworks[0]) and "tracing" in contract.defined(framework):
            return framework.tracing(recorder)
        return lines.tracing(recorder)

    def _framework_of(self, tensors: Mapping[str, Any]) -> LoaderModule | None:
        return next((loader for loader in self._loaders if any(map(loader.is_tensor, tensors.values()))), None)

    def _prefixed(self) -> list[tuple[str, Any]]:
        return [(f"{path}." if len(self._parts) > 1 else "", part) for path, part in self._parts.items()]

    def _native(self, name: str, array: Any) -> Any:
        dtype = self._dtype if self._dtype and array.dtype.kind == "f" else array.dtype.name
        if framework := self._frameworks[0]:
            return framework.to_native(array, dtype, None)
        array = array.astype(np.float32 if dtype == "bfloat16" else dtype, copy=False)
        return self._to_native(array, dtype, self._device) if self._to_native else array

    def _content(self, native: Any) -> bytes | None:
        array = self._reader.read(native)[0]
        return array.tobytes() if array.dtype.kind in "biuf" else None

    def _gather(self, reader: Reader, loaders: Sequence[Any]) -> None:
        waiting: deque[tuple[str, Any]] = deque([("", self.function)])
        seen: dict[int, Any] = {}
        while waiting and len(seen) < _MOST_OBJECTS:
            path, value = waiting.popleft()
            if id(value) in seen or isinstance(value, (str, bytes, int, float)):
                continue
            seen[id(value)] = value
            if reader.is_tensor(value):
                self._arrays[path if path not in self._arrays else f"{path}#{len(self._arrays)}"] = value
            elif part := contract.wrapped(loaders, value, None):
                self._parts[path] = part
            else:
                if _is_users_function(value) or any(map(_is_users_function, vars(type(value)).values())):
                    self._holders.append((getattr(value, "__name__", path), value))
                self._reached.append(value)
                waiting += [(f"{path}.{name}".strip("."), item) for name, item in _held(value)]


def _blames_numpy(error: Exception) -> bool:
    return isinstance(error, (TypeError, AttributeError)) and "ndarray" in str(error)


def _held(value: Any) -> Iterator[tuple[Any, Any]]:
    """What a value holds or refers to, by name. It does not look into libraries."""
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, (list, tuple)):
        yield from enumerate(value)
    elif isinstance(value, functools.partial):
        yield from [("", value.func), *enumerate(value.args), *value.keywords.items()]
    elif isinstance(value, MethodType):
        yield from [("", value.__self__), ("", value.__func__)]
    elif isinstance(value, FunctionType):
        yield from _referred(value)
    elif isinstance(value, ModuleType):
        if lines.is_users(getattr(value, "__file__", None) or "<"):
            yield from ((name, item) for name, item in vars(value).items() if not name.startswith("__"))
    elif not isinstance(value, type):
        yield from getattr(value, "__dict__", {}).items()
        yield from (("", item) for item in vars(type(value)).values() if _is_users_function(item))


def _rebind(holder: Any, copies: dict[int, tuple[Any, Any]]) -> None:
    """Puts copies wherever `_held` finds their originals. Each pair of the two is under the original's id."""

    def swapped(value: Any) -> Any:
        if isinstance(value, tuple):
            items = [swapped(item) for item in value]
            return value if all(a is b for a, b in zip(items, value)) else tuple.__new__(type(value), items)
        return copies[id(value)][1] if id(value) in copies else value

    tables = [holder if isinstance(holder, (dict, list)) else getattr(holder, "__dict__", None)]
    if isinstance(holder, functools.partial):
        holder.__setstate__((holder.func, swapped(holder.args), holder.keywords, vars(holder)))  # type: ignore[attr-defined]
        tables.append(holder.keywords)
    elif _is_users_function(holder):
        holder.__defaults__ = swapped(holder.__defaults__)
        tables += [holder.__kwdefaults__, holder.__globals__]
        for cell in holder.__closure__ or ():
            with suppress(ValueError):  # a variable that was never assigned
                cell.cell_contents = swapped(cell.cell_contents)
    for table in (table for table in tables if isinstance(table, (dict, list))):
        for key, item in list(table.items() if isinstance(table, dict) else enumerate(table)):
            if (copy := swapped(item)) is not item:
                table[key] = copy


def _checksum(array: Any) -> int:
    return zlib.crc32(array.ravel(order="K").view(np.uint8))


def _is_users_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and lines.is_users(value.__code__.co_filename)


def _referred(function: FunctionType) -> Iterator[tuple[str, Any]]:
    if not _is_users_function(function):
        yield "", getattr(function, "__wrapped__", None)
        return
    named = {name: p.default for name, p in inspect.signature(function, follow_wrapped=False).parameters.items()}
    named.update({name: function.__globals__.get(name) for name in _names(function.__code__)})
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            named[name] = cell.cell_contents
        except ValueError:  # a variable that was never assigned
            continue
    yield from (("" if isinstance(item, FunctionType) else name, item) for name, item in named.items())


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
