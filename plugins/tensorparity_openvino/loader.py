"""The model loader for OpenVINO. A target runs as `compile_model(path, "CPU")` would, and a source in float32."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Callable

import numpy as np

from . import graphs, runtime, unrounding
from .runtime import dtype_of, ov

_COARSEST_FIRST = ("bfloat16", "float16", "float32")
_HINTS = {dtype: hint for hint, dtype in runtime.DTYPES.items() if dtype in _COARSEST_FIRST}


def versions() -> dict[str, str]:
    return {"openvino": ov.__version__.partition("-")[0]}


def load(path: str, device: str) -> Graph:
    return Graph(runtime.read(Path(path)))


def wrap(value: Any, device: str | None) -> Graph | None:
    return Graph(value.clone()) if isinstance(value, ov.Model) else None


class Graph:
    device = "cpu"

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._settings: dict[str, str] = {}
        self._requests: dict[tuple[bool, bool], Any] = {}  # by whether its weights are moved, and whether it is traced
        self._is_moved = False
        self._recorder: Any = None
        self._inputs = [graphs.name(port) or f"input_{number}" for number, port in enumerate(graph.inputs)]
        self._outputs = [graphs.name(port) or f"output_{number}" for number, port in enumerate(graph.outputs)]
        if graph.get_variables() and graphs.BEAM in self._inputs:  # any other state need not go by position
            self.start_sequence = self._start_sequence

    @property
    def inputs(self) -> list[dict[str, Any]]:
        if any(port.get_element_type() == ov.Type.string for port in self._graph.inputs):
            raise NotImplementedError("it takes text. Name the model that takes the tokenizer's ids")
        return [
            {"name": name, "loose": graphs.name(port) is None, **graphs.declared(port)}
            for name, port in zip(self._inputs, self._graph.inputs)
            if name != graphs.BEAM
        ]

    @property
    def dtype(self) -> str:
        """The coarsest of those that it stores its weights in and computes in. A cache in 8 bits counts as bfloat16."""
        if self._rounds_its_cache:
            return "bfloat16"
        return next(dtype for dtype in _COARSEST_FIRST if dtype in (*self._halves, runtime.precision(self._settings)))

    @property
    def notes(self) -> list[str]:
        notes = [
            f"holds {number:,} of its constants in {dtype}. OpenVINO saves them so unless compress_to_fp16 is off."
            for dtype, number in self._halves.items()
        ]
        if (own := runtime.precision(self._settings)) != "float32":
            notes.append(f"computes in {own} on this CPU, unless --dtype chooses another.")
        if self._rounds_its_cache:
            notes.append("keeps its cache in 8 bits, unless --dtype is given.")
        return notes

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return self._start_sequence()(inputs)

    def weights(self) -> dict[str, Any]:
        return self._weights

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        """The arrays are the graph's own, but compiling copies them."""
        self._requests = {key: request for key, request in self._requests.items() if not key[0]}
        self._is_moved = moved

    def highest_ids(self) -> dict[str, int]:
        origins = {port.get_node().get_instance_id(): name for name, port in zip(self._inputs, self._graph.inputs)}
        found: dict[str, int] = {}
        for node in graphs.computing(self._graph):
            first, *others = [origins.get(port.get_node().get_instance_id()) for port in node.input_values()]
            if first and node.get_type_name() in ("Convert", "Reshape"):
                origins[node.get_instance_id()] = first
            elif node.get_type_name() == "Gather" and others[0] and graphs.stored(node.input_value(0)):
                found.setdefault(others[0], node.input_value(0).shape[0])
        return found

    def as_source(self) -> None:
        self._settings = runtime.EXACT
        unrounding.widen(self._graph)
        self._forget()

    def convert(self, dtype: str) -> None:
        """Weights in a half dtype that this CPU lacks are widened to float32."""
        settings = dict.fromkeys(["INFERENCE_PRECISION_HINT", "KV_CACHE_PRECISION"], _HINTS.get(dtype, "f32"))
        if runtime.precision(settings) != dtype and dtype not in self._halves:
            raise NotImplementedError(f"OpenVINO does not compute in {dtype} on this CPU")
        self._settings, self._requests = self._settings | settings, {}

    def compile(self, wanted: bool) -> None:
        """OpenVINO always compiles."""

    def unround(self, cap: float | None) -> dict[str, Any]:
        steps = unrounding.dequantise(self._graph)
        self._forget()
        return steps

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        self._recorder = recorder
        try:
            yield
        finally:
            self._recorder = None

    @property
    def _rounds_its_cache(self) -> bool:
        """OpenVINO does so where it fuses a state into an attention."""
        kinds = {node.get_type_name() for node in self._graph.get_ops()}
        return not self._settings and {"ReadValue", "ScaledDotProductAttention"} <= kinds

    def _forget(self) -> None:
        """After the graph was rewritten."""
        self._requests = {}
        for name in ("_weights", "_halves"):
            vars(self).pop(name, None)

    @cached_property
    def _halves(self) -> dict[str, int]:
        """How many constants it has in each half dtype."""
        dtypes = [dtype_of(constant.get_element_type()) for constant in graphs.constants(self._graph)]
        return {dtype: dtypes.count(dtype) for dtype in _COARSEST_FIRST[:2] if dtype in dtypes}

    @cached_property
    def _weights(self) -> dict[str, Any]:
        """The graph gets constants over these arrays, where NumPy has their dtype."""
        found: dict[str, Any] = {}
        for constant in graphs.constants(self._graph):
            name, dtype = constant.get_friendly_name(), dtype_of(constant.get_element_type())
            name = f"{name}#{len(found)}" if name in found else name
            if dtype in ("float32", "float16") and constant.get_byte_size():
                found[name] = np.array(constant.data).reshape(tuple(constant.shape))
                shared = ov.op.Constant(found[name], shared_memory=True)
                ov.utils.replace_node(constant, shared)
                constant = shared
            elif dtype in ("bfloat16", "int8", "uint8", "int4", "uint4", "nf4"):
                found[name] = graphs.values(constant) if dtype == "bfloat16" else _codes(constant)
            constant.set_friendly_name(name)
        return found

    def _start_sequence(self) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """The cache is the state of a request. The mask covers all of the pieces so far."""
        request, masks = self._request(traced=bool(self._recorder)), []
        request.reset_state()

        def step(piece: dict[str, Any]) -> dict[str, Any]:
            feeds = {**piece, graphs.BEAM: np.arange(len(np.atleast_1d(next(iter(piece.values())))), dtype=np.int32)}
            if "attention_mask" in piece:
                masks.append(piece["attention_mask"])
                feeds["attention_mask"] = np.concatenate(masks, axis=1) if masks[1:] else masks[0]
            request.infer([feeds[name] for name in self._inputs], share_inputs=False, share_outputs=True)
            arrays = list(map(graphs.array, request.output_tensors))
            if self._recorder and arrays[len(self._outputs) :]:
                self._report(feeds, arrays[len(self._outputs) :])
            return dict(zip(self._outputs, arrays))

        return step

    def _request(self, traced: bool) -> Any:
        if (key := (self._is_moved, traced)) not in self._requests:
            graph = self._graph
            if traced:
                inner = [ov.op.Result(port) for node in graphs.computing(graph) for port in node.outputs()]
                graph = ov.Model([*graph.get_results(), *inner], graph.get_sinks(), graph.get_parameters(), "traced")
            self._requests[key] = runtime.start(graph, self._settings)
        return self._requests[key]

    def _report(self, feeds: dict[str, Any], arrays: list[Any]) -> None:
        made = {(port.get_node().get_instance_id(), 0): feeds[n] for n, port in zip(self._inputs, self._graph.inputs)}
        results = iter(arrays)
        for node in graphs.computing(self._graph):
            read = []
            for port in node.input_values() if node.get_type_name() != "ShapeOf" else ():
                read.append(made.get((port.get_node().get_instance_id(), port.get_index())))
                read += [self._weights.get(constant.get_friendly_name()) for constant in graphs.stored(port)]
            outputs = [next(results) for _ in node.outputs()]
            made.update({(node.get_instance_id(), number): array for number, array in enumerate(outputs)})
            self._recorder.layer = graphs.layer(node)
            self._recorder.op(node.get_type_name(), read, outputs, graphs.call(node), node.get_friendly_name())


def _codes(constant: Any) -> Any:
    """As its bytes, where several are packed into one."""
    rows = tuple(constant.shape)[:1] if constant.get_byte_size() % (tuple(constant.shape) or (1,))[0] == 0 else ()
    is_packed = constant.get_element_type().bitwidth < 8
    return np.array(constant.data).reshape((*rows, -1) if is_packed else tuple(constant.shape))
