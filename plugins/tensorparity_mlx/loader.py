"""The model loader for MLX's modules, which also reads its arrays for plain functions."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import mlx.core as mx
from mlx import nn
from mlx.utils import tree_flatten, tree_unflatten

from . import tracing as traces
from . import unrounding
from .tensors import dtype_of, from_native, is_tensor, to_array, to_native
from .tracing import of_functions as tracing

__all__ = ["from_native", "is_tensor", "to_native", "tracing"]


def versions() -> dict[str, str]:
    return {"mlx": mx.__version__}


def seed(number: int) -> None:
    mx.random.seed(number)


def setup(device: str) -> None:
    """On a Mac it would pick the GPU, under the label cpu."""
    mx.set_default_device(mx.cpu)


def wrap(value: Any, device: str | None) -> MlxModule | None:
    return MlxModule(value) if isinstance(value, nn.Module) else None


class MlxModule:
    device = "cpu"

    def __init__(self, module: Any) -> None:
        self.module = self._running = module
        self.function = module.__call__
        self._converted: str | None = None
        self.changed: list[str] = []  # the inputs that the last call wrote into, which were only copies

    @property
    def dtype(self) -> str | None:
        """That of its first floating weight, which its inputs get."""
        return next((own for own in map(dtype_of, self._parameters().values()) if "float" in own), self._converted)

    @property
    def notes(self) -> list[str]:
        layers, notes = self.module.modules(), []
        if any(layer.training and type(layer).__name__.startswith(("Dropout", "BatchNorm")) for layer in layers):
            notes.append("is in training mode. If that is not meant, call its eval() first.")
        if formats := sorted({(layer.bits, layer.group_size) for layer in filter(unrounding.is_quantised, layers)}):
            kinds = " and ".join(f"{bits} bits in groups of {size}" for bits, size in formats)
            notes.append(f"has weights of {kinds}, and computes in {self.dtype}.")
        return notes

    def __call__(self, inputs: dict[str, Any]) -> Any:
        return self.call_like(self._run, inputs)

    def call_like(self, function: Any, inputs: dict[str, Any]) -> Any:
        dtype = self.dtype
        given = {
            n: to_native(a, dtype if dtype and a.dtype.kind == "f" else a.dtype.name, None) for n, a in inputs.items()
        }
        before = {name: mx.array(array) for name, array in given.items()}
        result = function(**given)
        self.changed = [name for name, array in before.items() if bytes(array) != bytes(given[name])]
        return result

    def weights(self) -> dict[str, Any]:
        return self._parameters()

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        floats = {name: own for name, own in self._parameters().items() if "float" in dtype_of(own)}
        self.module.update(tree_unflatten([(name, to_array(arrays[name], own.dtype)) for name, own in floats.items()]))

    def parts(self) -> Iterator[tuple[str, Any]]:
        yield from self.module.named_modules()

    def convert(self, dtype: str) -> None:
        self._converted = dtype
        if self.dtype != dtype or dtype == "float32":  # a model may keep some weights wider than the rest
            self.module.set_dtype(getattr(mx, dtype))

    def compile(self, wanted: bool) -> None:
        self._running = mx.compile(self.module, inputs=self.module.state) if wanted else self.module

    def unround(self, cap: float | None) -> dict[str, Any]:
        return unrounding.dequantise(self.module)

    def tracing(self, recorder: Any) -> AbstractContextManager[None]:
        return traces.tracing(self.module, recorder)

    def _run(self, **given: Any) -> Any:
        bound = inspect.signature(self.function).bind(**given)
        try:
            return self._running(*bound.args, **bound.kwargs)
        except ValueError as error:
            if not str(error).startswith("[conv] Expect the input channels"):
                raise
            step = "MLX has its channels last. Declare that with INPUT_SHAPES in its file, and they are moved there."
            raise ValueError(f"{step} {error}") from error

    def _parameters(self) -> dict[str, Any]:
        return dict(tree_flatten(self.module.parameters()))
