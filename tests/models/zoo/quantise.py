"""Round an ONNX graph with ONNX Runtime's own tools: quantise.py FORM IN.onnx OUT.onnx INPUTS.npz"""

import logging
import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
from onnxruntime.transformers.onnx_model import OnnxModel

BLOCK = 32


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [dict(np.load(inputs))]

    def get_next(self):
        return self.left.pop() if self.left else None


def dynamic(given, out, inputs=None):
    quantization.quantize_dynamic(given, out)


def qdq(given, out, inputs, **options):
    quantization.quantize_static(given, out, Calibration(inputs), **options)


def products(given, out, inputs):
    """QDQ as transformers need it, whose masks no range of codes can hold."""
    options = {"per_channel": True, "extra_options": {"MatMulConstBOnly": True}}
    qdq(given, out, inputs, op_types_to_quantize=["MatMul", "Gemm"], **options)


def blocks(given, out, inputs=None):
    """The kernel behind MatMulNBitsQuantizer, which itself needs one more package."""
    model = onnx.load(given)
    matrices = {weight.name: weight for weight in model.graph.initializer if len(weight.dims) == 2}
    for node in (node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in matrices):
        weight = matrices[node.input[1]]
        rows, columns = weight.dims
        count = -(-rows // BLOCK)
        codes, scales = np.zeros((columns, count, BLOCK // 2), "uint8"), np.zeros((columns, count), "float32")
        zeros = np.zeros((columns, -(-count // 2)), "uint8")
        quantize_matmul_4bits(codes, numpy_helper.to_array(weight), scales, zeros, BLOCK, columns, rows, False)
        parts = {f"{weight.name}_codes": codes, f"{weight.name}_scales": scales, f"{weight.name}_zeros": zeros}
        settings = {"domain": "com.microsoft", "K": rows, "N": columns, "bits": 4, "block_size": BLOCK}
        node.CopyFrom(helper.make_node("MatMulNBits", [node.input[0], *parts], node.output, node.name, **settings))
        model.graph.initializer.remove(weight)
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in parts.items())
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, out)


def float16(given, out, inputs=None):
    model = OnnxModel(onnx.load(given))
    model.convert_float_to_float16(keep_io_types=False, use_symbolic_shape_infer=False)
    model.save_model_to_file(out)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    globals()[sys.argv[1]](*sys.argv[2:])
