import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort
from onnx import helper, parser


def run(node, **inputs):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 22]> one () => (y) {{ y = {node} }}')
    for name, array in inputs.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    return ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, inputs)[0]


x, w = np.ones((1, 1, 4, 4), np.float32), np.ones((1, 1, 3, 3), np.float32)
node = "ConvTranspose<strides = [{0}, {0}], dilations = [2, 2], output_padding = [1, 1]>(x, w)"

assert run(node.format(2), x=x, w=w).shape == (1, 1, 12, 12)
with np.testing.assert_raises_regex(Exception, "may be too large"):
    run(node.format(1), x=x, w=w)
