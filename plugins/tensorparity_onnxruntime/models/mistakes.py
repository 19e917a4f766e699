"""The ways in which a port can get one node of a graph wrong: another attribute, or another activation."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from onnx import helper

_ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "Elu", "Softplus", "HardSwish", "Gelu", "Identity")
_NORMS = ("BatchNormalization", "LayerNormalization", "InstanceNormalization", "GroupNormalization", "RMSNormalization")
# By op and attribute: the cause's name, and the values, of which the first is the default.
_CHOICES: dict[tuple[str, str], tuple[str, Sequence[Any]]] = {
    ("Gelu", "approximate"): ("gelu-form", ["none", "tanh"]),
    ("Softmax", "axis"): ("softmax-axis", [-1, -2, 0, 1]),
    ("AveragePool", "count_include_pad"): ("padding-counted", [0, 1]),
    ("Pad", "mode"): ("padding-mode", ["constant", "reflect", "edge"]),
    ("Resize", "mode"): ("resize-method", ["nearest", "linear", "cubic"]),
    ("Resize", "coordinate_transformation_mode"): ("resize-coordinates", ["half_pixel", "align_corners", "asymmetric"]),
    ("DepthToSpace", "mode"): ("pixel-shuffle-order", ["DCR", "CRD"]),
    ("GRU", "linear_before_reset"): ("reset-gate-place", [0, 1]),
}


def offers(node: Any) -> Iterator[dict[str, Any]]:
    own = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    own = {name: value.decode() if isinstance(value, bytes) else value for name, value in own.items()}
    for name, value in {**({"epsilon": 1e-5} if node.op_type in _NORMS else {}), **own}.items():
        if isinstance(value, float) and name != "momentum":
            value, is_epsilon = float(f"{value:.7g}"), name == "epsilon"
            usual = [1e-3, 1e-5, 1e-6, 1e-12] if is_epsilon else [value / 2, 2 * value or 1.0]
            offer = _offer([name, None, value], name if is_epsilon else "constant", name, "{value}", "{own}")
            yield {**offer, "own": value, "usual": usual, "subtle": is_epsilon}
    for (op, name), (cause, values) in _CHOICES.items():
        right = own.get(name, values[0])
        for value in (value for value in values if op == node.op_type and value != right):
            yield {**_offer([name, value, right], cause, name, value, right), "subtle": op == "Gelu"}
    for op in (op for op in _ACTIVATIONS if node.op_type in _ACTIVATIONS[:-1] and op != node.op_type):
        cause = "activation-dropped" if op == "Identity" else f"{op.lower()}-activation"
        yield _offer(["", op], cause, "activation", op, node.op_type)
    if any(pads := own.get("pads", ())):
        half = len(pads) // 2
        later = [n - bool(n) for n in pads[:half]] + [n + bool(first) for n, first in zip(pads[half:], pads)]
        yield _offer(["pads", later], "padding-side", "padding", later, pads)


def _offer(key: list[Any], name: str, what: str, value: Any, own: Any) -> dict[str, Any]:
    summary = f"the {what} is {value}, and the source's is {own}"
    return {"key": key, "name": name, "summary": summary, "fix": f"Set the {what} to {own}.", "topic": what}


def made(node: Any, edits: Sequence[tuple[Any, float | None]]) -> Any:
    node = copy.deepcopy(node)
    for (name, choice, *_), value in edits:
        kept = [item for item in node.attribute if name and item.name != name]
        node.ClearField("attribute")
        node.attribute.extend(kept)
        if name:
            node.attribute.append(helper.make_attribute(name, value if choice is None else choice))
        else:
            node.op_type = choice
    return node
