"""The ways in which a port can get one node of a graph wrong: another attribute, activation or order of its inputs."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from onnx import helper

_ACTIVATIONS = {
    **{op: op.lower() for op in ("Relu", "Sigmoid", "Tanh", "Elu", "Softplus", "Gelu")},
    "HardSwish": "hard-swish",
    "Identity": "missing",
}
_NORMS = ("BatchNormalization", "LayerNormalization", "InstanceNormalization", "GroupNormalization", "RMSNormalization")
_ORDERED = ("Sub", "Div", "Pow", "Mod", "MatMul", "Where", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_COORDINATES = ("half_pixel", "align_corners", "asymmetric")
# By op and attribute: its values, of which the first is the default, each with the id of taking it by mistake.
_CHOICES: dict[tuple[str, str], dict[Any, str]] = {
    ("Gelu", "approximate"): {"none": "erf-gelu", "tanh": "tanh-gelu"},
    ("Softmax", "axis"): dict.fromkeys([-1, -2, 0, 1], "{part}-over-wrong-axis"),
    ("LogSoftmax", "axis"): dict.fromkeys([-1, -2, 0, 1], "{part}-over-wrong-axis"),
    ("AveragePool", "count_include_pad"): {0: "padding-never-counted", 1: "padding-always-counted"},
    ("Pad", "mode"): dict.fromkeys(["constant", "reflect", "edge"], "padding-mode"),
    ("Resize", "mode"): dict.fromkeys(["nearest", "linear", "cubic"], "resize-method"),
    ("Resize", "coordinate_transformation_mode"): dict.fromkeys(_COORDINATES, "resize-coordinates"),
    ("DepthToSpace", "mode"): dict.fromkeys(["DCR", "CRD"], "pixel-shuffle-order"),
    ("GRU", "linear_before_reset"): {0: "reset-before-projection", 1: "reset-after-projection"},
}


def offers(node: Any) -> Iterator[dict[str, Any]]:
    own = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    own = {name: value.decode() if isinstance(value, bytes) else value for name, value in own.items()}
    for name, value in {**({"epsilon": 1e-5} if node.op_type in _NORMS else {}), **own}.items():
        if isinstance(value, float) and name != "momentum":
            value = float(f"{value:.7g}")
            offer = {**_offer([name, None, value], "constant", name, what=name), "own": value}
            if name == "epsilon":
                yield {**offer, "name": "epsilon", "subtle": True}
            else:
                yield {**offer, "usual": [value / 2, 2 * value or 1.0]}
    for (op, name), values in _CHOICES.items():
        right = own.get(name, next(iter(values)))
        for value in (value for value in values if op == node.op_type and value != right):
            offer = _offer([name, value, right], values[value], name, **_words(op, name, value, right))
            undoes = {"name": values.get(right, values[value]), "words": _words(op, name, right, value)}
            yield {**offer, "subtle": op == "Gelu", "undoes": undoes}
    for op, word in _ACTIVATIONS.items() if node.op_type in _ACTIVATIONS and node.op_type != "Identity" else ():
        if op != node.op_type:
            words = {"choice": word, "setting": "activation", "what": op, "right": node.op_type}
            back = {**words, "choice": _ACTIVATIONS[node.op_type], "what": node.op_type, "right": op}
            offer = _offer(["", op], "{choice}-{setting}", "activation", **words)
            yield {**offer, "undoes": {"name": offer["name"], "words": back}}
    if node.op_type in _ORDERED:
        offer = _offer(["inputs", None], "operands-swapped", "", op=node.op_type)
        yield {**offer, "undoes": {"name": offer["name"], "words": offer["words"]}}
    if any(pads := own.get("pads", ())):
        half = len(pads) // 2
        later = [n - bool(n) for n in pads[:half]] + [n + bool(first) for n, first in zip(pads[half:], pads)]
        yield _offer(["pads", later], "padding-side", "padding", how=str(later), right=f"by {pads}")


def _words(op: str, name: str, wrong: Any, right: Any) -> dict[str, str]:
    words = dict.fromkeys(["wrong", "how", "axis"], f"{name}={wrong}")
    return {**words, "part": op.lower(), "right": f"{name}={right}"}


def _offer(key: list[Any], name: str, topic: str, **words: str) -> dict[str, Any]:
    return {"key": key, "name": name, "topic": topic, "words": words}


def made(node: Any, edits: Sequence[tuple[Any, float | None]]) -> Any:
    node = copy.deepcopy(node)
    for (name, choice, *_), value in edits:
        if name == "inputs":
            node.input[-2], node.input[-1] = node.input[-1], node.input[-2]
            continue
        kept = [item for item in node.attribute if name and item.name != name]
        node.ClearField("attribute")
        node.attribute.extend(kept)
        if name:
            node.attribute.append(helper.make_attribute(name, value if choice is None else choice))
        else:
            node.op_type = choice
    return node
