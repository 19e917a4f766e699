"""Rewrites a quantised graph to compute in float32 on its dequantised weights, with no activation rounded.

Every scale and zero point still does its work, so a wrong one stays wrong.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_PLAIN_RELU = re.compile(r"relu(?!6)[^/]*$", re.IGNORECASE)  # a tensor keeps the name that the dropped node gave it
_QUANTISED = re.compile(r"[Qq]uant|Integer|NBits|Bnb4|^Q[A-Z]")


class Unrounding:
    """It raises NotImplementedError for a format that it does not know."""

    def __init__(self, graph: Any, constants: dict[str, Any], cap: float | None) -> None:
        self.constants = dict(constants)
        self.steps: dict[str, Any] = {}  # by weight, the distance between two of its levels
        self._given, self._cap = constants, cap
        self._makers = {name: node for node in graph.node for name in node.output}
        self._readers = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)
        rewrites = {
            "DequantizeLinear": self._dequantise,
            "QuantizeLinear": self._quantise,
            "DynamicQuantizeLinear": self._dynamic,
            "MatMulInteger": self._integer_product,
            "ConvInteger": self._integer_product,
            "MatMulNBits": self._in_blocks,
        }
        self.nodes = [new for node in graph.node for new in rewrites.get(node.op_type, _unchanged)(node)]

    def _constant(self, node: Any, place: int) -> Any:
        """A node's constant input as floats. One that is left out is a zero point of 0."""
        name = node.input[place] if place < len(node.input) else ""
        if name and name not in self._given:
            raise _unknown(node)
        value = self._given[name] if name else np.zeros(())
        return (numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value).astype(np.float64)

    def _store(self, name: str, codes: Any, scale: Any) -> None:
        self.constants[name], self.steps[name] = (codes * scale).astype(np.float32), np.abs(scale).astype(np.float32)

    def _dequantise(self, node: Any) -> list[Any]:
        maker, scale, zero = self._makers.get(node.input[0]), self._constant(node, 1), self._constant(node, 2)
        if self._given[node.input[1]].dtype != np.float32:
            raise _unknown(node)
        if node.input[0] in self._given:
            codes, settings = self._constant(node, 0), _settings(node)
            zero, scale = (_spread(array, codes.shape, settings) for array in (zero, scale))
            self._store(node.output[0], codes - zero, scale)
            return []
        if maker is not None and maker.op_type == "Gather" and scale.size == 1:
            self._store(maker.input[0], self._constant(maker, 0) - zero.item(), scale.reshape(()))
            return [_node("Identity", node.input[:1], node)]
        if maker is None or maker.op_type != "QuantizeLinear" or scale.size > 1:
            raise _unknown(node)
        return self._round_trip(maker, node, scale.item(), zero.item())

    def _round_trip(self, first: Any, second: Any, scale: float, zero: float) -> list[Any]:
        """A quantiser drops a ReLU or a ReLU6 where the range of the codes does its work."""
        own_scale, own_zero = self._constant(first, 1).item(), self._constant(first, 2).item()
        codes = np.iinfo(self._given[first.input[2]].dtype if first.input[2:] else np.uint8)
        steps = []
        if own_zero == codes.min and first.input[0] in self._makers:
            steps.append(("Max", 0.0))
            if (
                self._cap
                and not _PLAIN_RELU.search(first.input[0])
                and (codes.max - own_zero) * own_scale < 1.001 * self._cap
            ):
                steps.append(("Min", self._cap))
        if (own_scale, own_zero) != (scale, zero):
            steps += [("Mul", scale / own_scale), ("Add", (own_zero - zero) * scale)]
        nodes, latest = [], first.input[0]
        for op, number in steps:
            self.constants[f"{second.output[0]}/{op}/by"] = np.array(number, np.float32)
            inputs, latest = [latest, f"{second.output[0]}/{op}/by"], f"{second.output[0]}/{op}"
            nodes.append(helper.make_node(op, inputs, [latest], f"{second.name}/{op}"))
        return [*nodes, _node("Identity", [latest], second)]

    def _quantise(self, node: Any) -> list[Any]:
        for reader in self._readers[node.output[0]]:
            if reader.op_type != "DequantizeLinear":
                raise _unknown(reader)
        return []

    def _dynamic(self, node: Any) -> list[Any]:
        self.constants[node.output[1]] = np.ones((), np.float32)
        return [_node("Identity", node.input, node)]

    def _integer_product(self, node: Any) -> list[Any]:
        """The weight's scale is applied after it, so that moves into the weight."""
        maker = self._makers.get(node.input[0])
        if maker is None or maker.op_type != "DynamicQuantizeLinear":
            raise _unknown(node)
        if node.input[1] in self._given:
            scale = self._scale_after(node)
            codes, settings = self._constant(node, 1), {"axis": 0 if node.op_type == "ConvInteger" else -1}
            zero = _spread(self._constant(node, 3), codes.shape, settings)
            self._store(node.input[1], codes - zero, _spread(self._given[scale].ravel(), codes.shape, settings))
            self.constants[scale] = np.ones((), np.float32)
        return [_node(node.op_type.removesuffix("Integer"), node.input[:2], node, **_settings(node))]

    def _scale_after(self, node: Any) -> str:
        """The product is cast, and multiplied by the product of both sides' scales."""
        for cast in self._readers[node.output[0]]:
            for product in self._readers[cast.output[0]]:
                for scales in filter(None, map(self._makers.get, product.input)):
                    stored = [name for name in scales.input if name in self._given]
                    if product.op_type == scales.op_type == "Mul" and stored:
                        return str(stored[0])
        raise _unknown(node)

    def _in_blocks(self, node: Any) -> list[Any]:
        settings, (x, name, _, zeros, order, bias) = _settings(node), [*node.input, "", "", ""][:6]
        if order or self._given[node.input[2]].dtype != np.float32:
            raise _unknown(node)
        bits, columns = settings.get("bits", 4), settings["N"]
        scale = self._constant(node, 2).reshape(columns, -1)
        zero = self._given[zeros].reshape(columns, -1) if zeros else np.full(scale.shape, 2.0 ** (bits - 1))
        zero = _unpacked(zero, bits)[:, : scale.shape[1]] if zero.dtype == np.uint8 else zero
        codes = _unpacked(self._given[name].reshape(columns, -1), bits)[:, : settings["K"]]
        zero, scale = (_spread(array, codes.shape, settings) for array in (zero, scale))
        self._store(name, (codes - zero).T, scale.T)
        if not bias:
            return [_node("MatMul", [x, name], node)]
        product = helper.make_node("MatMul", [x, name], [f"{node.output[0]}/MatMul"], f"{node.name}/MatMul")
        return [product, _node("Add", [product.output[0], bias], node)]


def _unchanged(node: Any) -> list[Any]:
    inner = [inner for item in node.attribute if item.HasField("g") for inner in item.g.node]
    for own in inner:
        _unchanged(own)
    if _QUANTISED.search(node.op_type):
        raise _unknown(node)
    return [node]


def _unknown(node: Any) -> NotImplementedError:
    return NotImplementedError(f"the format of its {node.op_type} {node.name or node.output[0]} is not known")


def _node(op: str, inputs: Any, instead_of: Any, **settings: Any) -> Any:
    return helper.make_node(op, inputs, instead_of.output[:1], instead_of.name, **settings)


def _settings(node: Any) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def _spread(array: Any, shape: tuple[int, ...], settings: dict[str, Any]) -> Any:
    """A scale or a zero point of the whole tensor, of each channel or of each block, ready to be broadcast."""
    if array.size == 1:
        return array.reshape(())
    axis = settings.get("axis", 1 if len(shape) > 1 else 0) % len(shape)
    if settings.get("block_size"):
        return array.repeat(settings["block_size"], axis).take(range(shape[axis]), axis)
    return array.reshape(-1, *[1] * (len(shape) - axis - 1))


def _unpacked(rows: Any, bits: int) -> Any:
    """Each byte holds several codes, with the first in its lowest bits."""
    codes = rows[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (2**bits - 1)
    return codes.reshape(len(rows), -1).astype(np.float32)
