"""Which of a graph's nodes fell back to the CPU. A session lists its providers whatever ran on them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import onnx

from .sessions import CUDA
from .stepping import _SHAPE_ONLY, _in_order, _reads


def strayed(session: Any, path: str) -> list[str]:
    """Their ops. Arithmetic on shapes belongs on the CPU, so it does not count."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return ["any node, since this ONNX Runtime does not tell where they run"]
    graph = onnx.load(path, load_external_data=False).graph
    stored = {tensor.name for tensor in graph.initializer}
    nodes = list(_nodes(graph, {item.name for item in graph.input} - stored))
    of_shapes = {key for key, is_fed in nodes if not is_fed} - {key for key, is_fed in nodes if is_fed}
    elsewhere = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != CUDA]
    keys = ((node.name, node.op_type) for part in elsewhere for node in part.get_nodes())
    return sorted({op for name, op in keys if (name, op) not in of_shapes})


def _nodes(graph: Any, fed: set[str]) -> Iterator[tuple[tuple[str, str], bool]]:
    """Each node's name and op, and whether it reads the values of an input. `fed` holds the tensors that do."""
    for node in _in_order(graph.node):
        is_fed = node.op_type not in _SHAPE_ONLY and not fed.isdisjoint(_reads(node))
        for inner in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            yield from _nodes(inner, fed | {item.name for item in inner.input})
        fed.update(node.output if is_fed else ())
        yield (node.name, node.op_type), is_fed
