"""What exporters leave in a node of the modules that it came from."""

from __future__ import annotations

import re
from typing import Any

from onnx import AttributeProto, helper

_PLAIN = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.STRING, AttributeProto.FLOATS, AttributeProto.INTS)


def layer(node: Any) -> str:
    """The dotted path of its module, or "" where the exporter kept none."""
    for entry in getattr(node, "metadata_props", ()):
        if entry.key == "pkg.torch.onnx.name_scopes":  # a list of ever longer paths, which ends with the node's name
            return str(["", *re.findall(r"'([^']*)'", entry.value)[:-1]][-1])
    path: list[str] = []
    for scope in filter(None, node.name.split("/")[:-1]):
        # An item of a list repeats its owner's name, as in /layer1/layer1.0/conv/Conv.
        path += [scope.removeprefix(f"{last}.") if (last := _owner(path, scope)) else scope]
    return ".".join(path)


def _owner(path: list[str], scope: str) -> str:
    words = ".".join(path).split(".")
    endings = (".".join(words[start:]) for start in range(len(words)))
    return next((ending for ending in endings if ending and scope.startswith(f"{ending}.")), "")


def call(node: Any) -> str:
    settings = {item.name: helper.get_attribute_value(item) for item in node.attribute if item.type in _PLAIN}
    return f"{node.op_type}({', '.join(f'{name}={_shown(value)}' for name, value in settings.items())})"


def _shown(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:.7g}" if isinstance(value, float) else str(value)
