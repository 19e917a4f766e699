"""A backend's module, with the defaults for its optional names. docs/backends.md is the contract."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import wire

_LARGEST_OUTPUT = 2**28  # bytes
_PLAIN = (np.ndarray, np.generic, bool, int, float, list)
_DLPACK_HOST = (1, 3, 11)  # the CPU's memory, pinned or not


class Malformed(Exception):
    """The function returned something other than arrays."""


def dlpack_device(tensor: Any) -> str | None:
    if not isinstance(tensor, _PLAIN):  # a NumPy array may be a copy of what a GPU computed
        with contextlib.suppress(Exception):
            return "cpu" if int(tensor.__dlpack_device__()[0]) in _DLPACK_HOST else "cuda"
    return None


class Adapter:
    def __init__(self, module: Any, variant: dict[str, Any], added: dict[str, str]) -> None:
        """By spec, `added` names a module that implements it from outside the backend."""
        self.module = module
        self.device = variant["device"]
        self._switch = f"{variant['mode']}_function" if variant["other_mode"] else None
        self._switched: dict[str, Any] = {}
        self.added = {spec: _imported(spec, name) for spec, name in added.items() if not hasattr(module, spec)}

    def function(self, name: str) -> Any:
        return getattr(self.added.get(name, self.module), name)

    def in_mode(self, name: str) -> Any:
        """The function as it is to run. It is made once, so that a compiler can reuse its work."""
        if self._switch and name not in self._switched:
            self._switched[name] = getattr(self.module, self._switch)(self.function(name))
        return self._switched[name] if self._switch else self.function(name)

    def table(self, name: str) -> dict[str, Any]:
        """One of the dicts by spec, such as NATIVE_OPS, with what the outside implementations add."""
        table = dict(getattr(self.module, name, None) or {})
        for spec, module in self.added.items():
            table.update({key: value for key, value in getattr(module, name, {}).items() if key == spec})
        return table

    def to_native(self, array: Any, dtype: str) -> Any:
        return self.module.to_native(array, dtype, self.device) if hasattr(self.module, "to_native") else array

    def from_native(self, tensor: Any) -> tuple[Any, str]:
        """A NumPy array, and the name of the tensor's dtype."""
        if tensor is None or isinstance(tensor, (tuple, Mapping, str)):
            raise Malformed(f"{'None' if tensor is None else 'a ' + type(tensor).__name__} in place of an array")
        plain = isinstance(tensor, _PLAIN)
        converted = tensor if plain or not hasattr(self.module, "from_native") else self.module.from_native(tensor)
        array, dtype = converted if isinstance(converted, tuple) else (converted, None)
        try:
            array = np.asarray(array)
        except Exception as error:
            raise Malformed(f"a {type(tensor).__name__} that NumPy cannot read ({error}); define from_native") from None
        if (array.dtype.kind not in "biuf" or array.itemsize > 8) and array.dtype.name != "bfloat16":
            raise Malformed(f"a {type(tensor).__name__} of dtype {array.dtype}, which no spec has")
        if array.nbytes > _LARGEST_OUTPUT:
            raise Malformed(f"an array of shape {array.shape}, above the limit of {_LARGEST_OUTPUT >> 20} MB")
        return array, dtype or wire.dtype_name(array.dtype)

    def supports(self, spec: str, dtype: str) -> bool:
        module = self.added[spec] if hasattr(self.added.get(spec), "supports") else self.module
        if hasattr(module, "supports"):
            convertible = dtype != "bfloat16" or hasattr(self.module, "to_native")
            return convertible and bool(module.supports(spec, dtype, self.device))
        return dtype != "bfloat16"

    def device_of(self, tensor: Any) -> str | None:
        if hasattr(self.module, "device_of_output"):
            return str(self.module.device_of_output(tensor))
        return dlpack_device(tensor) or ("cpu" if self.device == "cpu" else None)

    def call(self, spec: str, arguments: dict[str, Any], wrt: list[str], cotangents: Any) -> tuple[Any, list[Any]]:
        """The result, and the kernels that ran with their devices."""
        function, arguments = _flattened(self.in_mode(spec), arguments, wrt)
        # A trace of kernels would hear the compiler's own work.
        traced = hasattr(self.module, "trace_kernels") and self._switch != "compile_function"
        with self.module.trace_kernels() if traced else contextlib.nullcontext() as kernels:
            result = self.module.gradients(function, arguments, wrt, cotangents) if wrt else function(**arguments)
        return result, sorted({(sendable(str(name)), str(device)) for name, device in kernels or ()})


def _imported(spec: str, module: str) -> Any:
    """An outside implementation. One that does not import fails in its own spec, and in no other."""
    try:
        found = importlib.import_module(module)
        getattr(found, spec)
    except Exception as error:
        problem = f"{module} does not give {spec}: {type(error).__name__}: {error}"

        def fail(**_: Any) -> None:
            raise ImportError(problem)

        return SimpleNamespace(**{spec: fail})
    return found


def _flattened(function: Any, arguments: dict[str, Any], wrt: list[str]) -> tuple[Any, dict[str, Any]]:
    """A backend differentiates named tensors, so each item of a list that gets gradients becomes one, as in "xs/0"."""
    lists = {name: arguments[name] for name in {item.partition("/")[0] for item in wrt if item not in arguments}}
    if not lists:
        return function, arguments

    def gathered(**flat: Any) -> Any:
        for name, items in lists.items():
            flat[name] = type(items)(flat.pop(f"{name}/{index}") for index in range(len(items)))
        return function(**flat)

    flat = {name: value for name, value in arguments.items() if name not in lists}
    flat.update({f"{name}/{index}": item for name, items in lists.items() for index, item in enumerate(items)})
    return gathered, flat


def sendable(text: str) -> str:
    """Without the lone surrogates that cannot be sent."""
    return text.encode(errors="replace").decode()
