"""A caller's own arguments, and a live function that is called with tensors like those."""

import inspect
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from tensorparity._subjects.process.remote.models import contract
from tensorparity._subjects.process.remote.models.contract import LoaderModule
from tensorparity._subjects.process.remote.models.functions import Function
from tensorparity._subjects.process.remote.models.opening import in_use
from tensorparity._subjects.process.remote.models.tensors import SINGLE, Reader
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.errors import UsageError


class Arguments:
    """Its tensors are the inputs, also within tuples, lists and dicts. Any other value is passed on as it is."""

    def __init__(self, given: Mapping[str, Any] | Sequence[Any], source: Any, served: Mapping[str, Sequence[str]]):
        """`served` holds the frameworks of each loader's module. Positional ones get the source's names."""
        self.loaders, self._served = in_use(served, sys.modules), served
        self._reader, self._is_named = Reader(self.loaders), isinstance(given, Mapping)
        self._given = dict(given) if isinstance(given, Mapping) else dict(zip(self._names(source), given, strict=False))
        own = [name for name in itertools.islice(self._names(source), len(self._given)) if name in self._given]
        self._in_order = list(dict.fromkeys([*own, *self._given]))
        self.tensors: dict[str, Any] = {}
        self.written: list[str] | None = None  # the inputs that the source writes into, once it has run
        self._rebuilt(self.tensors.setdefault)
        if not self.tensors:
            raise UsageError("The inputs hold no tensor. Give a dict or a tuple of arrays or tensors.")
        read = {name: self._reader.read(tensor) for name, tensor in self.tensors.items()}
        if complex_ones := [name for name, tensor in self.tensors.items() if "complex" in str(tensor.dtype)]:
            raise UsageError(
                f"The input {complex_ones[0]} is complex. Give its two parts, and join them in the models."
            )
        self.dtypes = {name: dtype for name, (_, dtype) in read.items()}
        floats = {name: dtype for name, dtype in self.dtypes.items() if "float" in dtype}
        self.arrays = {name: np.array(a, np.float32 if name in floats else None) for name, (a, _) in read.items()}
        self.dtype = max(floats.values(), key=unit_roundoff, default=None)

    @property
    def wanting_gradients(self) -> list[str]:
        return [name for name, own in self.tensors.items() if any(one.wants_gradient(own) for one in self.loaders)]

    @property
    def are_plain(self) -> bool:
        """Whether they are all tensors, as a loader passes them to a module."""
        return self._given.keys() == self.tensors.keys()

    def frameworks(self, mentioned: set[str], wants_gradients: bool) -> list[LoaderModule | None]:
        """Whose tensors a function may take, the likeliest first, by the modules that it refers to. None is NumPy."""
        able = [loader for loader in self.loaders if "to_native" in contract.defined(loader)]
        given = next((one for one in able if any(map(one.is_tensor, self.tensors.values()))), None)
        named = [one for one in in_use(self._served, mentioned) if one in able]
        if given and (given in named or (not named and (wants_gradients or "numpy" not in mentioned))):
            return [given]
        return list(dict.fromkeys([*named, given] if named else [None, given]))

    def call(self, function: Callable[..., Any], tensors: Mapping[str, Any]) -> Any:
        values = self._rebuilt(lambda name, _: tensors[name])
        by_name = self._is_named and _takes_by_name(function, values)
        result = function(**values) if by_name else function(*(values[name] for name in self._in_order))
        return {SINGLE: result, **{f"{n} afterwards": tensors[n] for n in self.written}} if self.written else result

    def _rebuilt(self, swap: Callable[[str, Any], Any]) -> dict[str, Any]:
        def rebuilt(name: str, value: Any) -> Any:
            if type(value) in (tuple, list):
                return type(value)(rebuilt(f"{name}.{number}", item) for number, item in enumerate(value))
            if type(value) is dict:
                return {key: rebuilt(f"{name}.{key}", item) for key, item in value.items()}
            return swap(name, value) if self._reader.is_tensor(value) else value

        return {name: rebuilt(name, value) for name, value in self._given.items()}

    def _names(self, source: Any) -> Iterator[str]:
        module = contract.wrapped(self.loaders, source, None)
        try:
            named = list(inspect.signature(module.function if module else source).parameters.values())  # type: ignore[arg-type]
        except (TypeError, ValueError):  # a built-in function may have no signature
            named = []
        names = [own.name for own in named if own.kind in (own.POSITIONAL_ONLY, own.POSITIONAL_OR_KEYWORD)]
        yield from names
        yield from (f"input {number}" for number in range(len(names), sys.maxsize))


def _takes_by_name(function: Any, values: Mapping[str, Any]) -> bool:
    """The `apply` of a class with its own backward pass takes any names, and gives gradients only to those in order."""
    if isinstance(getattr(function, "__self__", None), type) and function.__name__ == "apply":
        return False
    try:
        inspect.signature(function).bind(**values)
    except TypeError:
        return False
    except ValueError:  # a built-in function may have no signature
        pass
    return True


@dataclass(frozen=True)
class Bound:
    """A live model with the arguments that it is to take."""

    model: Any
    arguments: Arguments
    wants_gradients: bool

    @property
    def __name__(self) -> str:
        return str(getattr(self.model, "__name__", type(self.model).__name__))

    @property
    def is_module(self) -> bool:
        """Whether a loader would call it just as its owner does. Any other is called as a function."""
        module = contract.wrapped(self.arguments.loaders, self.model, None)
        if module is None or not callable(self.model):
            return module is not None
        return bool(module.weights()) and self.arguments.are_plain and self.arguments.dtype in (None, module.dtype)


class BoundFunction(Function):
    """It gets tensors of the dtypes and on the devices of the caller's."""

    takes_others = True

    def __init__(self, bound: Bound, reader: Reader, is_source: bool) -> None:
        super().__init__(bound.model, None, reader, bound.arguments.loaders, "cpu")
        self._arguments, self._model, self.dtype = bound.arguments, bound.model, bound.arguments.dtype
        self._is_source = is_source
        self.function = lambda **tensors: self._arguments.call(self._model, tensors)
        reached = [*self._reached, *(part.function for part in self._parts.values()), *map(type, self._arrays.values())]
        names = (own.__name__ if isinstance(own, ModuleType) else getattr(own, "__module__", "") for own in reached)
        mentioned = {str(name).partition(".")[0] for name in names}
        self._frameworks = self._arguments.frameworks(mentioned, bound.wants_gradients)
        if is_source and "numpy" in mentioned and None not in self._frameworks:  # a target must work on its own kind
            self._frameworks.append(None)

    def __call__(self, inputs: dict[str, Any]) -> Any:
        originals = {name: array.copy() for name, array in inputs.items() if self._is_source}
        result = super().__call__(inputs)
        if self._is_source and self._arguments.written is None:
            changed = [name for name in inputs if inputs[name].tobytes() != originals[name].tobytes()]
            self._arguments.written = sorted({*changed, *self.changed})
            return self(originals) if self._arguments.written else result
        return result

    @property
    def holds_halves(self) -> bool:
        """Then it cannot take its inputs in float32."""
        return any("float16" in str(weight.dtype) for weight in self.weights().values())

    def _framework_of(self, tensors: Mapping[str, Any]) -> LoaderModule | None:
        return self._frameworks[0]

    def _native(self, name: str, array: Any) -> Any:
        framework, like = self._frameworks[0], self._arguments.tensors[name]
        dtype = self._dtype if self._dtype and array.dtype.kind == "f" else self._arguments.dtypes[name]
        if framework:
            return framework.to_native(array, dtype, like if framework.is_tensor(like) else None)
        return array.astype(np.float32 if dtype == "bfloat16" else dtype, copy=False)
