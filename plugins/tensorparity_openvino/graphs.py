"""What a graph says of itself: the names of its ends and layers, and which of its nodes compute."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from .runtime import dtype_of, ov

BEAM = "beam_idx"  # the input with which a search reorders the rows of a cache
_TEMPORARY = re.compile(r"\d+|.*\.\d+")  # a tracer's names for its values
_STORES = ("Parameter", "Constant", "Result", "ReadValue", "Assign")


def name(port: Any) -> str | None:
    """Of all the names that a converter gave an input or an output, the one that its user knows."""
    names = [own for own in port.get_names() if not _TEMPORARY.fullmatch(own)]
    return min(names, key=lambda own: (bool(re.search("[/:]", own)), -len(own), own), default=None)


def declared(port: Any) -> dict[str, Any]:
    shape = port.get_partial_shape()
    return {
        "dtype": dtype_of(port.get_element_type()),
        "shape": list(map(_axis, shape)) if shape.rank.is_static else None,
    }


def _axis(size: Any) -> int | range | None:
    if size.is_static:
        return int(size.get_length())
    return range(size.get_min_length(), size.get_max_length() + 1) if size.get_max_length() > 0 else None


def layer(node: Any) -> str:
    """The dotted path of its module, from a name like __module.a.b/aten::add/Add or /a/b/Add."""
    scopes = node.get_friendly_name().split("/")[:-1]
    if scopes and scopes[0].startswith("__module."):
        return str(scopes[0].removeprefix("__module."))
    return ".".join(scope for scope in scopes if scope and "::" not in scope and not scope.startswith("aten."))


def call(node: Any) -> str:
    settings = {key: f"{own:.7g}" if isinstance(own, float) else own for key, own in node.get_attributes().items()}
    return f"{node.get_type_name()}({', '.join(f'{key}={own}' for key, own in settings.items())})"


def computing(graph: Any) -> list[Any]:
    """The nodes that depend on an input or a state, in order. The others only make constants."""
    fed: dict[int, Any] = {}
    for node in graph.get_ordered_ops():
        reads = [port.get_node().get_instance_id() for port in node.input_values()]
        if node.get_type_name() in ("Parameter", "ReadValue") or any(other in fed for other in reads):
            fed[node.get_instance_id()] = node
    return [node for node in fed.values() if node.get_type_name() not in _STORES]


def constants(graph: Any) -> list[Any]:
    return [node for node in graph.get_ordered_ops() if node.get_type_name() == "Constant"]


def stored(port: Any) -> list[Any]:
    """The constants that a port's values come from, if they come from nothing else."""
    node = port.get_node()
    if node.get_type_name() == "Constant":
        return [node]
    if node.get_type_name() not in ("Convert", "Subtract", "Multiply", "Reshape", "Transpose", "FakeQuantize"):
        return []
    found: list[Any] = []
    for other in node.input_values():
        if not (own := stored(other)):
            return []
        found += own
    return found


def values(constant: Any) -> Any:
    """In float32, also from bfloat16 or from codes that are packed."""
    return np.array(constant.get_data(dtype=np.float32, copy=True), np.float32).reshape(tuple(constant.shape))


def array(tensor: Any) -> Any:
    """A copy. bfloat16 comes as float32."""
    if tensor.element_type == ov.Type.bf16:
        return np.left_shift(tensor.data.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    return tensor.data.copy()
