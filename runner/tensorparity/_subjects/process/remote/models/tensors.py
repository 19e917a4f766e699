"""Finds the tensors of any framework in nested values, and reads them as NumPy arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..adapter import dlpack_device
from .deferred import is_deferred

SINGLE = "output"  # the name of a result that is one tensor
_PLAIN = {int, float, bool, str, slice, type(None)}  # most of the arguments of ops


class Reader:
    def __init__(self, loaders: Sequence[Any], file: Any = None) -> None:
        """`file` is the user's module, whose own from_native serves a framework without a loader."""
        self._loaders = loaders
        self._from_native = getattr(file, "from_native", None)
        self._device_of = getattr(file, "device_of_output", dlpack_device)

    def is_tensor(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            return value.dtype.kind in "biufc" or value.dtype.name == "bfloat16"
        return type(value) not in _PLAIN and (any(own.is_tensor(value) for own in self._loaders) or is_deferred(value))

    def read(self, tensor: Any, shared: bool = False) -> tuple[Any, str]:
        """An array, which shares the tensor's memory where it can, and the name of the tensor's dtype.

        A complex one gets an axis for its two parts, and is a copy unless it is to be `shared`.
        """
        if is_deferred(tensor):
            return tensor.values(...), "float32"
        loader = next((loader for loader in self._loaders if loader.is_tensor(tensor)), None)
        if loader:
            tensor = loader.from_native(tensor)
        elif self._from_native and not isinstance(tensor, (np.ndarray, np.generic, int, float, list)):
            tensor = self._from_native(tensor)
        array, dtype = tensor if isinstance(tensor, tuple) else (tensor, None)
        array = np.asarray(array)
        if array.dtype.name == "bfloat16":
            return array.astype(np.float32), "bfloat16"
        if array.dtype.kind == "c":
            array = array[..., None].view(array.real.dtype) if shared else np.stack([array.real, array.imag], axis=-1)
        return array, dtype or array.dtype.name

    def unshare(self, tensor: Any) -> None:
        """Gives a framework's tensor a private copy of its memory, if its loader can."""
        for loader in self._loaders:
            if loader.is_tensor(tensor):
                loader.unshare(tensor)

    def tensors(self, value: Any) -> list[Any]:
        return [leaf for _, leaf in leaves(value) if self.is_tensor(leaf)]

    def device(self, result: Any) -> str | None:
        """Where a result's tensors are. One on the CPU counts for all, and one that does not tell leaves it open."""
        places = {self._device_of(leaf) for _, leaf in leaves(result) if hasattr(leaf, "shape")}
        return "cpu" if "cpu" in places else None if None in places else next(map(str, places), None)

    def outputs(self, result: Any) -> dict[str, tuple[Any, str]]:
        """A model's result by name. What is no number, such as a cache object, is left out."""
        found = {}
        for name, leaf in leaves(result):
            numeric = isinstance(leaf, (int, float, list)) or hasattr(leaf, "__array__")
            if numeric or self.is_tensor(leaf) or (self._from_native and hasattr(leaf, "shape")):
                array, dtype = self.read(leaf)
                if array.dtype.kind in "biuf":
                    found[name or SINGLE] = array.copy(), dtype  # it may be a view of a weight, which jitter moves
        return found


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with its dotted path. A list of plain numbers is one leaf."""
    items: Any
    if isinstance(value, Mapping):
        items = value.items()
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        items = zip(value._fields, value)
    elif isinstance(value, tuple) or (isinstance(value, list) and not _holds_numbers(value)):
        items = enumerate(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        items = ((field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value))
    else:
        yield path, value
        return
    for name, item in items:
        yield from leaves(item, f"{path}.{name}" if path else str(name))


def _holds_numbers(items: list[Any]) -> bool:
    return bool(items) and all(isinstance(item, (int, float)) for item in items)
