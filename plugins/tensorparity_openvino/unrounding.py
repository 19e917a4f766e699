"""Rewrites a graph to hold its weights in float32, and to round no activation.

Every scale, zero point and range still does its work, so a wrong one stays wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import graphs
from .runtime import ov

_HALVES = (ov.Type.f16, ov.Type.bf16)
_CODES = (ov.Type.i8, ov.Type.u8, ov.Type.i4, ov.Type.u4)
_USUAL = 1 / 16  # of its range, the size of an input
_UNKNOWN = re.compile(r"nf4|f[48]e.*|u[1236]|FakeConvert")


def widen(graph: Any) -> None:
    """Takes half precision away. The weights keep their values."""
    for constant in graphs.constants(graph):
        if constant.get_element_type() in _HALVES:
            _put(constant, graphs.values(constant), constant.get_friendly_name())
    for node in graph.get_ordered_ops():
        if node.get_type_name() == "Convert" and node.get_element_type() in _HALVES:
            node.set_attribute("destination_type", ov.Type.f32)
    for parameter in graph.get_parameters():
        if parameter.get_element_type() in _HALVES:
            parameter.set_element_type(ov.Type.f32)
    graph.validate_nodes_and_infer_types()


def dequantise(graph: Any) -> dict[str, Any]:
    """Returns the step of each weight that was quantised, by its constant's name. The graph must be widened."""
    steps = {}
    for node in graph.get_ordered_ops():
        kind = node.get_element_type().get_type_name() if node.get_type_name() == "Constant" else node.get_type_name()
        if _UNKNOWN.fullmatch(kind):
            raise NotImplementedError(f"the format of its {kind} {node.get_friendly_name()} is not known")
    for node in graphs.computing(graph):
        for port in node.input_values():
            if (found := _weight(port)) and found[1] is not None:
                name = graphs.stored(port)[0].get_friendly_name()
                _put(port.get_node(), found[0], name)
                steps[name] = found[1]
    if graph.has_rt_info(["nncf", "quantization"]):
        steps |= dict(_corrected_biases(graph, steps))
    for node in graphs.computing(graph):
        if node.get_type_name() == "FakeQuantize":
            _pass_through(node)
    graph.validate_nodes_and_infer_types()
    return steps


def _corrected_biases(graph: Any, steps: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """NNCF moves each bias by the mean error that quantising gives its layer. That error's usual size is its step."""
    for node in (node for node in graphs.computing(graph) if node.get_type_name() == "Add"):
        product, bias = (port.get_node() for port in node.input_values())
        weight = product.input_value(1).get_node() if product.get_input_size() == 2 else None
        if weight is None or weight.get_friendly_name() not in steps or not graphs.stored(bias.output(0)):
            continue
        rounding = product.input_value(0).get_node()
        while rounding.get_type_name() != "FakeQuantize" and rounding.get_input_size():  # past what only moves values
            rounding = rounding.input_value(0).get_node()
        if rounding.get_input_size():
            low, high = (_evaluated(port)[0] for port in rounding.input_values()[1:3])
            stored = graphs.stored(bias.output(0))[0]
            terms = np.prod(tuple(weight.shape)) / np.prod(tuple(stored.shape))
            error = steps[weight.get_friendly_name()].mean() * np.sqrt(terms / 12) * (high - low).mean() * _USUAL
            yield stored.get_friendly_name(), np.float32(error)


def _weight(port: Any) -> tuple[Any, Any] | None:
    """The values of a floating port that only constants feed, with the distance between their levels, or None."""
    if not graphs.stored(port) or port.get_element_type() != ov.Type.f32:
        return None
    has_levels = any(own.get_element_type() in _CODES for own in graphs.stored(port)[:1])
    return _evaluated(port) if has_levels or port.get_node().get_type_name() == "FakeQuantize" else None


def _evaluated(port: Any) -> tuple[Any, Any]:
    node = port.get_node()
    if (kind := node.get_type_name()) == "Constant":
        return graphs.values(node), np.float32(1) if node.get_element_type() in _CODES else None
    (values, step), *others = map(_evaluated, node.input_values())
    if kind == "Subtract":
        return values - others[0][0], step
    if kind == "Multiply":
        return values * others[0][0], None if step is None else step * np.abs(others[0][0])
    if kind == "FakeQuantize":
        low, high, new_low, new_high = (other[0] for other in others)
        gaps = node.get_attributes()["levels"] - 1
        step = (new_high - new_low) / gaps
        return np.rint((values.clip(low, high) - low) / (high - low) * gaps) * step + new_low, np.abs(step)
    if kind == "Convert":
        return values, step

    def laid_out(array: Any) -> Any:
        whole = np.broadcast_to(array, values.shape)
        return whole.reshape(tuple(port.shape)) if kind == "Reshape" else whole.transpose(others[0][0].astype(int))

    return laid_out(values), None if step is None else laid_out(step)


def _pass_through(node: Any) -> None:
    """What is left of a FakeQuantize is the line from its range of inputs to its range of outputs."""
    given, *limits = node.input_values()
    if not all(map(graphs.stored, limits)):
        raise NotImplementedError(f"the range of its FakeQuantize {node.get_friendly_name()} is not constant")
    low, high, new_low, new_high = (_evaluated(port)[0] for port in limits)
    if not (np.array_equal(low, new_low) and np.array_equal(high, new_high)):
        slope = (new_high - new_low) / (high - low)
        given = ov.opset13.add(ov.opset13.multiply(given, slope), new_low - slope * low).output(0)
    for reader in node.output(0).get_target_inputs():
        reader.replace_source_output(given)


def _put(node: Any, values: Any, name: str) -> None:
    constant = ov.op.Constant(np.array(values, np.float32, order="C"))
    constant.set_friendly_name(name)
    for reader in node.output(0).get_target_inputs():
        reader.replace_source_output(constant.output(0))
