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


def normalised(x):
    return run("GroupNormalization<num_groups = 1>(x, w, b)", x=x, w=np.ones(1, x.dtype), b=np.zeros(1, x.dtype))


x = np.random.default_rng(0).normal(size=(1, 1, 8, 8))


def error(mean):
    shifted = (x + mean).astype(np.float32)
    exact = shifted.astype(np.float64) - shifted.astype(np.float64).mean()
    return np.abs(normalised(shifted) - exact / np.sqrt(exact.var() + 1e-5)).max()


assert error(0) < 1e-6
assert error(30) > 2e-5
