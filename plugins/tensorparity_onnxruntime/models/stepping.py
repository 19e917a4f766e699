"""Runs a graph a few nodes at a time, unoptimised, so that every tensor shows and few are in memory at once.

The weights are fed as inputs, so the sessions hold no copy of them and they can be moved between runs.
"""

from __future__ import annotations

import copy
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from . import mistakes, names, sessions
from .unrounding import Unrounding

_NODES = 24  # in one session
_SHAPE_ONLY = ("Shape", "Size")  # they read none of their input's values
_PACKED = (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)  # no array can feed these


class SteppedGraph:
    def __init__(self, path: str, device: str) -> None:
        self._path = path
        self._device = device
        self._sessions: dict[tuple[Any, ...], Any] = {}
        self._constants: dict[str, dict[str, Any]] = defaultdict(dict)  # by scope, since branches may reuse names
        self.weights: dict[str, Any] = {}
        loaded = onnx.load(path, load_external_data=False)
        for scope, name, tensor in _stored(loaded.graph):
            self._take(scope, name, tensor)
        self._model = onnx.ModelProto.FromString(loaded.SerializeToString())  # only a copy frees the weights' bytes
        self._optional = {item.name: item for item in self._model.graph.input if item.type.HasField("optional_type")}

    def run(self, inputs: dict[str, Any], recorder: Any) -> dict[str, Any]:
        graph = self._model.graph
        results = self._run(graph, {**dict.fromkeys(self._optional), **self._constants[""], **inputs}, recorder, "")
        return {output.name: result for output, result in zip(graph.output, results)}

    def unround(self, cap: float | None) -> dict[str, Any]:
        """Takes its quantisation away, and returns the step of each quantised weight."""
        graph = self._model.graph
        rewritten = Unrounding(graph, self._constants[""], cap)
        nodes = copy.deepcopy(rewritten.nodes)
        graph.ClearField("node")
        graph.node.extend(nodes)
        read = {*(name for node in nodes for name in _reads(node)), *(item.name for item in graph.output)}
        used = {name: value for name, value in rewritten.constants.items() if name in read}
        self.weights = {name: value for name, value in self.weights.items() if name not in self._constants[""]}
        self.weights.update({name: value for name, value in used.items() if isinstance(value, np.ndarray)})
        self._constants[""] = used
        return {name: step for name, step in rewritten.steps.items() if name in used}

    def has_rank(self, name: str) -> bool:
        return any(item.name == name and item.type.tensor_type.HasField("shape") for item in self._model.graph.input)

    def whole_session(self, optimised: bool) -> Any:
        """With the weights as they are now."""
        model = onnx.load(self._path, load_external_data=False)
        for scope, name, tensor in _stored(model.graph):
            own = self._constants[scope][name]
            tensor.CopyFrom(own if tensor.data_type in _PACKED else numpy_helper.from_array(own, name))
        with tempfile.TemporaryDirectory() as folder:  # one message holds at most 2 GB
            onnx.save(model, path := os.path.join(folder, "moved.onnx"), save_as_external_data=True)
            return sessions.start(path, self._device, optimised)

    def table_sizes(self) -> dict[str, int]:
        """For each input whose values are looked up in a table, the table's length."""
        sources = {item.name: item.name for item in self._model.graph.input}
        return dict(reversed(list(self._tables(self._model.graph, sources, {}, ""))))

    def _tables(
        self, graph: Any, sources: dict[str, str], outer: dict[str, Any], scope: str
    ) -> Iterator[tuple[str, int]]:
        tables = {**outer, **{name: c for name, c in self._constants[scope].items() if isinstance(c, np.ndarray)}}
        for node in graph.node:
            if node.op_type in ("Reshape", "Cast", "Identity", "Flatten") and node.input[0] in sources:
                sources[node.output[0]] = sources[node.input[0]]
            elif node.op_type == "Gather" and node.input[0] in tables and node.input[1] in sources:
                yield sources[node.input[1]], len(tables[node.input[0]])
            for branch, inner in _branches(node, scope).values():
                yield from self._tables(branch, dict(sources), tables, inner)

    def _take(self, scope: str, name: str, tensor: Any) -> None:
        """Leaves only its name in the graph."""
        array = np.array(numpy_helper.to_array(tensor, self._unlinked(tensor)))
        if tensor.data_type in _PACKED:
            self._constants[scope][name] = numpy_helper.from_array(array, name)
        else:
            self._constants[scope][name] = array
            self.weights[f"{name}#{len(self.weights)}" if name in self.weights else name] = array
        tensor.CopyFrom(onnx.TensorProto(name=name))

    def _unlinked(self, tensor: Any) -> str:
        """The folder to read it from. The Hub's cache links a graph and its data into one, and onnx follows no link."""
        folder, stored = os.path.dirname(self._path), os.path.dirname(os.path.realpath(self._path))
        for entry in (entry for entry in tensor.external_data if entry.key == "location"):
            real = os.path.realpath(os.path.join(folder, entry.value))
            if os.path.commonpath([real, stored]) == stored:
                folder, entry.value = stored, os.path.relpath(real, stored)
        return folder

    def _run(self, graph: Any, values: dict[str, Any], recorder: Any, scope: str) -> list[Any]:
        nodes = _in_order([node for node in graph.node if not _is_constant(node)])
        uses = Counter([*(name for node in nodes for name in _reads(node)), *(item.name for item in graph.output)])
        for number, part in enumerate(_parts(nodes)):
            if part[0].op_type == "If":
                taken = "then_branch" if values[part[0].input[0]].item() else "else_branch"
                branch, inner = _branches(part[0], scope)[taken]
                results = self._run(branch, {**values, **self._constants[inner]}, recorder, inner)
                values.update(zip(part[0].output, results))
            else:
                self._run_part(part, values, recorder, f"{scope}/{number}")
            for name in (name for node in part for name in _reads(node)):
                uses[name] -= 1
                if not uses[name]:
                    values.pop(name, None)
        return [values[item.name] for item in graph.output]

    def _run_part(self, part: Sequence[Any], values: dict[str, Any], recorder: Any, key: str) -> None:
        sites = [_site(node, recorder) for node in part] if recorder else []
        if any(site in recorder.edits for site in sites):
            changed = [mistakes.made(node, recorder.edits.get(site, ())) for node, site in zip(part, sites)]
            try:
                values.update(self._step(changed, values, "changed"))
            finally:  # or the next change would get this one's session
                self._sessions = {kinds: session for kinds, session in self._sessions.items() if kinds[0] != "changed"}
        else:
            values.update(self._step(part, values, key))
        for node, site in zip(part, sites):
            recorder.layer = names.layer(node)
            recorder.offer(site, mistakes.offers(node))
            inputs = [] if node.op_type in _SHAPE_ONLY else [values.get(name) for name in _reads(node)]
            outputs = [values[name] for name in node.output if name]
            recorder.op(node.op_type, inputs, outputs, names.call(node), node.name or node.output[0], site=site)
            values.update({name: recorder.going_on(values[name], np.asarray) for name in node.output if name in values})

    def _step(self, part: Sequence[Any], values: dict[str, Any], key: str) -> dict[str, Any]:
        made = [name for node in part for name in node.output if name]
        read = dict.fromkeys(name for node in part for name in _reads(node) if name not in made)
        feeds = {name: values[name] for name in read if not isinstance(values[name], onnx.TensorProto)}
        kinds = key, *((np.ndim(v), v.dtype) if isinstance(v, np.ndarray) else None for v in feeds.values())
        if kinds not in self._sessions:
            inputs = [self._optional.get(name) or _declared(name, value) for name, value in feeds.items()]
            packed = [values[name] for name in read if name not in feeds]
            model = helper.make_model(
                helper.make_graph(part, "part", inputs, [onnx.ValueInfoProto(name=name) for name in made], packed),
                ir_version=max(self._model.ir_version, 4),
                opset_imports=self._model.opset_import,
                functions=self._model.functions,
            )
            self._sessions[kinds] = sessions.start(model.SerializeToString(), self._device, optimised=False)
        return sessions.run(self._sessions[kinds], {name: own for name, own in feeds.items() if own is not None})


def _site(node: Any, recorder: Any) -> str:
    recorder.layer = names.layer(node)
    return str(recorder.site(node.op_type))


def _in_order(nodes: Sequence[Any]) -> list[Any]:
    """Each after those that it reads from. Converters to float16 append their casts at the end."""
    makers = {name: number for number, node in enumerate(nodes) for name in node.output if name}
    placed: dict[int, Any] = {}
    waiting = list(reversed(range(len(nodes))))
    while waiting:
        missing = [makers[name] for name in _reads(nodes[waiting[-1]]) if makers.get(name, waiting[-1]) != waiting[-1]]
        if missing := [number for number in missing if number not in placed]:
            waiting += missing
        else:
            placed.setdefault(waiting[-1], nodes[waiting.pop()])
    return list(placed.values())


def _is_constant(node: Any) -> bool:
    return bool(node.op_type == "Constant" and node.attribute[0].name == "value")


def _branches(node: Any, scope: str) -> dict[str, tuple[Any, str]]:
    """An If's graphs by their attributes' names, each with a name for its scope."""
    attributes = node.attribute if node.op_type == "If" else ()
    return {item.name: (item.g, f"{scope}/{node.output[0]}/{item.name}") for item in attributes}


def _stored(graph: Any, scope: str = "") -> Iterator[tuple[str, str, Any]]:
    """The tensors that a graph and its branches hold, each after its scope and its name."""
    yield from ((scope, tensor.name, tensor) for tensor in graph.initializer)
    yield from ((scope, node.output[0], node.attribute[0].t) for node in graph.node if _is_constant(node))
    for node in graph.node:
        for branch, inner in _branches(node, scope).values():
            yield from _stored(branch, inner)


def _reads(node: Any) -> Iterator[str]:
    """Its inputs, and what its subgraphs read from outside them."""
    yield from filter(None, node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {item.name for item in [*graph.input, *graph.initializer]}
        own.update(name for inner in graph.node for name in inner.output)
        read = [*(name for inner in graph.node for name in _reads(inner)), *(item.name for item in graph.output)]
        yield from (name for name in read if name not in own)


def _parts(nodes: Sequence[Any]) -> Iterator[list[Any]]:
    """An If is a part of its own."""
    part: list[Any] = []
    for node in nodes:
        if part and (len(part) == _NODES or "If" in (node.op_type, part[0].op_type)):
            yield part
            part = []
        part.append(node)
    if part:
        yield part


def _declared(name: str, value: Any) -> Any:
    if isinstance(value, list):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
        return helper.make_tensor_sequence_value_info(name, kind, None)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), [None] * value.ndim)
