"""The model loader for SavedModels, which also reads TensorFlow's tensors for Keras and for plain functions."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import tensorflow as tf

from ..hardware import devices, disable_tf32
from .placing import device_of, setup, strictly
from .tensors import gradients, tapped, to_native, wants_gradient

__all__ = ["devices", "disable_tf32", "gradients", "setup", "tapped", "to_native", "wants_gradient"]

_UNFETCHED = ("Placeholder", "NoOp", "Assert")


def versions() -> dict[str, str]:
    return {"tensorflow": tf.__version__}


def seed(number: int) -> None:
    tf.random.set_seed(number)


def is_tensor(value: Any) -> bool:
    readable = isinstance(value, tf.Variable) or (isinstance(value, tf.Tensor) and hasattr(value, "_numpy"))
    return readable and value.dtype.is_numpy_compatible and value.dtype != tf.string


def from_native(tensor: Any) -> Any:
    return tensor.numpy()


def load(path: str, device: str) -> SavedModel:
    return SavedModel(tf.saved_model.load(path), path)


class SavedModel:
    def __init__(self, loaded: Any, path: str) -> None:
        if not loaded.signatures:
            raise NotImplementedError(f"{path} has no signature to call. Save it with one, as Keras's export does.")
        self._loaded = loaded  # it owns the variables
        name = "serving_default" if "serving_default" in loaded.signatures else next(iter(loaded.signatures))
        self._function = self._running = loaded.signatures[name]
        self._specs = _inputs_in_order(self._function)
        self._recorder: Any = None
        self.device: str | None = None
        self.inputs = [
            {"name": name, "required": True, "dtype": spec.dtype.name, "shape": _shape(spec), "loose": True}
            for name, spec in self._specs.items()
        ]
        dtypes = [spec.dtype for spec in tf.nest.flatten([self._specs, self._function.structured_outputs])]
        self.dtype = next((dtype.name for dtype in dtypes if dtype.is_floating), None)

    def __call__(self, inputs: dict[str, Any]) -> Any:
        tensors = {name: tf.constant(array, self._specs[name].dtype) for name, array in inputs.items()}
        result, self.strayed = strictly(lambda: (self._traced if self._recorder else self._running)(**tensors))
        self.device = device_of(result)
        return {name: result[name] for name in sorted(result, key=_by_number)}

    def compile(self, wanted: bool) -> None:
        self._running = tf.function(self._function, jit_compile=True) if wanted else self._function

    def weights(self) -> dict[str, Any]:
        return self._variables

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        for name, variable in self._variables.items():
            variable.assign(arrays[name])

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        self._recorder = recorder
        try:
            yield
        finally:
            self._recorder = None

    @cached_property
    def _variables(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for variable in self._function.variables:
            name = variable.name.partition(":")[0]
            found[f"{name}#{len(found)}" if name in found else name] = variable
        return found

    def _traced(self, **tensors: Any) -> Any:
        """Freezing inlines its functions, after which every tensor of the graph can be fetched."""
        from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

        frozen = convert_variables_to_constants_v2(self._function, lower_control_flow=False, aggressive_inlining=True)
        ops = [op for op in frozen.graph.get_operations() if op.type not in _UNFETCHED]
        fetches = {t.name: t for op in ops for t in op.outputs if t.dtype.is_numpy_compatible}
        given = [tensors[name] for name in sorted(tensors)]
        values = frozen.prune(frozen.inputs, fetches)(*given)
        values.update(zip((feed.name for feed in frozen.inputs), given))
        for op in ops:
            if op.type not in ("Const", "Identity"):
                place = op.name.rpartition("PartitionedCall/")[2]
                self._recorder.layer = ".".join(place.split("/")[1:-1])
                inputs = [] if op.type == "Shape" else [values.get(tensor.name) for tensor in op.inputs]
                self._recorder.op(op.type, inputs, [values.get(tensor.name) for tensor in op.outputs], place=place)
            elif op.inputs and op.inputs[0].name in values:
                values[op.outputs[0].name] = values[op.inputs[0].name]
        return self._function(**tensors)


def _inputs_in_order(signature: Any) -> dict[str, Any]:
    """A signature sorts its inputs as text, but hands them to the saved function in that function's own order."""
    specs = signature.structured_input_signature[1]
    names = {tensor.name: name for tensor, name in zip(signature.inputs, sorted(specs))}
    calls = [op for op in signature.graph.get_operations() if op.type.endswith("PartitionedCall")]
    order = [names[tensor.name] for op in calls for tensor in op.inputs if tensor.name in names]
    if order == sorted(specs) or sorted(order) != sorted(specs):  # then the call shows no order
        order = sorted(specs, key=_by_number)
    return {name: specs[name] for name in order}


def _by_number(name: str) -> list[Any]:
    """Sorts output_2 before output_10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


def _shape(spec: Any) -> list[int | None] | None:
    return None if spec.shape.rank is None else spec.shape.as_list()
