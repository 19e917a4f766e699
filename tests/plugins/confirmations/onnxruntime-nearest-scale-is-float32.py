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


node = 'Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, "", "", sizes)'
assert run(node, x=np.arange(14, dtype=np.float32), sizes=np.array([4])).tolist() == [0, 3, 6, 10]
