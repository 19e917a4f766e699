"""The model loader for Keras 3 models, on any of its backends. On TensorFlow, ops are traced too."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import Any

import keras

_UNTIL_EXIT = contextlib.ExitStack()
_HALVES = ("float16", "bfloat16")
_SHAPE_ONLY = ("Shape", "Size", "Rank", "ZerosLike", "OnesLike")


def versions() -> dict[str, str]:
    return {"keras": keras.__version__}


def seed(number: int) -> None:
    keras.utils.set_random_seed(number)


def setup(device: str) -> None:
    """On torch, Keras picks a GPU wherever there is one. Its other backends keep to their framework's default."""
    if keras.backend.backend() == "torch":
        _UNTIL_EXIT.enter_context(keras.device(device))


def before_reload() -> None:
    """Keras numbers the names that it makes up, so a model that is built again would get other ones."""
    sys.modules["keras.src.utils.naming"].reset_uids()


def is_tensor(value: Any) -> bool:
    return isinstance(value, keras.Variable)


def from_native(variable: Any) -> Any:
    return variable.numpy()


def wrap(value: Any, device: str | None) -> KerasModel | None:
    if not isinstance(value, keras.layers.Layer):
        return None
    if device and keras.backend.backend() == "torch":  # it may have been built while its file was imported
        value.to(device)
    return KerasModel(value)


def load(path: str, device: str) -> KerasModel:
    return KerasModel(keras.saving.load_model(path, compile=False, safe_mode=True))


_ACTIVATIONS = {
    **{name: keras.activations.get(name) for name in ("relu", "relu6", "silu", "sigmoid", "tanh", "elu")},
    "missing": keras.activations.linear,
    "erf-gelu": keras.activations.gelu,
    "tanh-gelu": functools.partial(keras.activations.gelu, approximate=True),
}


class KerasModel:
    choices = MappingProxyType({"activation": _ACTIVATIONS, "recurrent_activation": _ACTIVATIONS})

    def __init__(self, model: Any) -> None:
        self._model = self._running = model
        self._policy: str | None = None  # for layers that are made in a call
        self._on_tensorflow = keras.backend.backend() == "tensorflow"
        self.device: str | None = None
        graph = getattr(model, "_functional", None) or model
        self._structure = getattr(graph, "_inputs_struct", None)  # of a model that is built from Inputs
        self._declared: dict[str, Any] = {}
        if isinstance(self._structure, dict):
            self._declared = dict(self._structure)
        elif self._structure is not None:
            self._declared = {item.name: item for item in keras.tree.flatten(self._structure)}
        else:
            self.function = model.call

    @property
    def inputs(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "required": True, "dtype": item.dtype, "shape": list(item.shape), "loose": True}
            for name, item in self._declared.items()
        ]

    @property
    def takes_others(self) -> bool:
        """A call(self, inputs) takes one array under any name, or a dict of several."""
        return not self._declared and self._parameters()[:1] == ["inputs"]

    @property
    def dtype(self) -> str | None:
        declared = [item.dtype for item in self._declared.values() if "float" in item.dtype]
        return str(declared[0] if declared else self._model.compute_dtype)

    def __call__(self, inputs: dict[str, Any]) -> Any:
        usual = keras.config.dtype_policy()
        keras.config.set_dtype_policy(self._policy or usual)
        try:
            if not self._on_tensorflow:
                return self._call(inputs)
            from . import placing

            result, self.strayed = placing.strictly(lambda: self._call(inputs))
            self.device = placing.device_of(result)
            return result
        finally:
            keras.config.set_dtype_policy(usual)

    def _call(self, inputs: dict[str, Any]) -> Any:
        tensors = {name: keras.ops.convert_to_tensor(array) for name, array in inputs.items()}
        if isinstance(self._structure, dict):
            result = self._running(tensors)
        elif self._declared:
            result = self._running(keras.tree.pack_sequence_as(self._structure, [tensors[n] for n in self._declared]))
        elif self.takes_others and "inputs" not in tensors:
            result = self._running(tensors if len(tensors) > 1 else next(iter(tensors.values())))
        else:
            result = self._running(tensors.pop(self._parameters()[0]), **tensors)
        return result

    def gradients(self, inputs: dict[str, Any], wanted: Sequence[str], upstream: Any) -> Any:
        if not self._on_tensorflow:
            raise NotImplementedError("a Keras model gives them on TensorFlow only")
        from .tensors import gradients

        tensors = {name: keras.ops.convert_to_tensor(array) for name, array in inputs.items()}
        return gradients(self, tensors, wanted, self.weights(), upstream)

    def as_source(self) -> None:
        """Mixed precision hides half arithmetic behind float32 weights and inputs."""
        self._policy = "float32"
        for layer in self._model._flatten_layers():
            if layer.compute_dtype in _HALVES and not layer.quantization_mode:
                layer.dtype_policy = "float32"
            if isinstance(layer, keras.layers.InputLayer) and layer.dtype in _HALVES:  # a nested model casts to it
                layer._dtype = layer.output._dtype = "float32"

    def convert(self, dtype: str) -> None:
        """Half precision is Keras's mixed one, which keeps the weights in float32."""
        if self.dtype != dtype:
            for layer in self._model._flatten_layers():
                layer.dtype_policy = f"mixed_{dtype}" if dtype.endswith("16") else dtype

    def compile(self, wanted: bool) -> None:
        if wanted and not self._on_tensorflow:
            raise NotImplementedError("a Keras model is compiled on TensorFlow only")
        self._running = sys.modules["tensorflow"].function(self._model, jit_compile=True) if wanted else self._model

    def weights(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for variable in self._model.weights:
            found[f"{variable.path}#{len(found)}" if variable.path in found else variable.path] = variable
        return found

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        for name, variable in self.weights().items():
            variable.assign(arrays[name])

    def parts(self, owner: Any = None, path: str = "") -> Iterator[tuple[str, Any]]:
        yield path, self._model if owner is None else owner
        for layer in (self._model if owner is None else owner)._flatten_layers(include_self=False, recursive=False):
            yield from self.parts(layer, f"{path}.{layer.name}".lstrip("."))

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._layers_reported(recorder))
            if self._on_tensorflow:
                stack.enter_context(self._ops_reported(recorder))
            yield

    def _parameters(self) -> list[str]:
        return list(self._model._call_signature.parameters)

    @contextlib.contextmanager
    def _layers_reported(self, recorder: Any) -> Iterator[None]:
        original = keras.layers.Layer.__call__

        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            outer = recorder.layer
            recorder.layer = outer if layer is self._model else f"{outer}.{layer.name}".lstrip(".")
            try:
                result = original(layer, *args, **kwargs)
                unseen = [tensor for tensor in recorder.reader.tensors(result) if not recorder.knows(tensor)]
                recorder.op(type(layer).__name__, [args, kwargs, layer.weights], unseen)
                return recorder.going_on(result, keras.ops.convert_to_tensor)
            finally:
                recorder.layer = outer

        keras.layers.Layer.__call__ = call
        try:
            yield
        finally:
            keras.layers.Layer.__call__ = original

    @contextlib.contextmanager
    def _ops_reported(self, recorder: Any) -> Iterator[None]:
        from tensorflow.python.framework import op_callbacks

        variables = {id(variable._value.handle): variable for variable in self._model.weights}
        busy: list[bool] = []  # reading a variable is an op too

        def report(op: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
            if graph is not None or busy:
                return
            name = op.decode() if isinstance(op, bytes) else op
            given = [] if name in _SHAPE_ONLY else [variables.get(id(tensor), tensor) for tensor in inputs]
            settings = ", ".join(f"{k}={v}" for k, v in zip(attrs[::2], attrs[1::2]) if k.islower() and v is not None)
            busy.append(True)
            try:
                recorder.op(name, given, list(outputs or ()), f"{name}({settings})")
            finally:
                busy.pop()

        op_callbacks.add_op_callback(report)
        try:
            yield
        finally:
            op_callbacks.remove_op_callback(report)
