"""The model loader for Paddle layers."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import paddle

from ..hardware import PLACES, devices, disable_tf32, from_native, setup
from . import tracing as traces
from .tensors import gradients, keeping_random_state, tapped, to_native, wants_gradient

__all__ = [
    "devices",
    "disable_tf32",
    "from_native",
    "gradients",
    "keeping_random_state",
    "setup",
    "tapped",
    "to_native",
    "wants_gradient",
]


def versions() -> dict[str, str]:
    return {"paddle": paddle.__version__}


def seed(number: int) -> None:
    paddle.seed(number)


def is_tensor(value: Any) -> bool:
    return isinstance(value, paddle.Tensor) and bool(value._is_initialized())


def tracing(recorder: Any) -> Any:
    return traces.tracing(paddle.nn.Layer(), recorder)


def wrap(value: Any, device: str | None) -> Layer | None:
    return Layer(value, device) if isinstance(value, paddle.nn.Layer) else None


class Layer:
    def __init__(self, layer: Any, device: str | None) -> None:
        self._layer = self._running = layer
        self._place = device
        self.function = layer.forward
        self.device: str | None = None
        self.changed: list[str] = []  # the inputs that the last call wrote into, which were only copies
        if device and any(tensor.place.is_gpu_place() != (device == "cuda") for tensor in layer.parameters()):
            layer.to(PLACES[device])

    @property
    def dtype(self) -> str | None:
        dtypes = (tensor.dtype for tensor in self._layer.parameters() if tensor.is_floating_point())
        return next((str(dtype).removeprefix("paddle.") for dtype in dtypes), None)

    @property
    def notes(self) -> list[str]:
        kinds = [type(part).__name__ for part in self._layer.sublayers() if part.training]
        training = any(kind.startswith(("Dropout", "BatchNorm")) for kind in kinds)
        return ["is in training mode. If that is not meant, call its eval() first."] if training else []

    def __call__(self, inputs: dict[str, Any]) -> Any:
        return self.call_like(self._running, inputs)

    def call_like(self, function: Any, inputs: dict[str, Any]) -> Any:
        tensors = self._tensors(inputs)
        given = {name: tensor.numpy().tobytes() for name, tensor in tensors.items()}
        with paddle.no_grad():
            result = function(**tensors)
        self.changed = [name for name, content in given.items() if tensors[name].numpy().tobytes() != content]
        places = {leaf.place.is_gpu_place() for leaf in paddle.utils.flatten(result) if is_tensor(leaf)}
        self.device = ("cuda" if all(places) else "cpu") if places else None
        return result

    def gradients(self, inputs: dict[str, Any], wanted: Sequence[str], upstream: Any) -> Any:
        return gradients(lambda own: self._layer(**own), self._tensors(inputs), wanted, self.weights(), upstream)

    def _tensors(self, inputs: dict[str, Any]) -> dict[str, Any]:
        like, dtype = next(iter(self._layer.parameters()), None), self.dtype
        return {
            n: to_native(a, dtype if dtype and a.dtype.kind == "f" else a.dtype.name, like) for n, a in inputs.items()
        }

    def convert(self, dtype: str) -> None:
        if self.dtype != dtype:
            if dtype.endswith("16") and self._place == "cpu":
                raise NotImplementedError(f"Paddle has no {dtype} matrix product on the CPU")
            self._layer._to_impl(dtype=dtype, floating_only=True)  # `to` would cast integer buffers too

    def compile(self, wanted: bool) -> None:
        """On a copy, because to_static changes the layer."""
        self._running = paddle.jit.to_static(copy.deepcopy(self._layer), full_graph=True) if wanted else self._layer

    def weights(self) -> dict[str, Any]:
        found = {**dict(self._layer.named_parameters()), **dict(self._layer.named_buffers())}
        return {name: tensor for name, tensor in found.items() if is_tensor(tensor)}

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        for name, tensor in self.weights().items():
            if tensor.dtype != paddle.bfloat16:
                tensor.set_value(arrays[name])

    def parts(self) -> list[tuple[str, Any]]:
        return list(self._layer.named_sublayers(include_self=True))

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        with traces.tracing(self._layer, recorder):
            yield
