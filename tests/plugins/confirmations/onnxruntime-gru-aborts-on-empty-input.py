import os
import resource
import signal
import subprocess
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort
from onnx import parser

if len(sys.argv) == 1:
    for call in ("GRU 2 2", "LSTM 2 2", "GRU 2 0", "GRU 0 2", "LSTM 2 0"):
        status = -signal.SIGABRT if "0" in call else 0
        assert subprocess.run([sys.executable, "-I", __file__, *call.split()]).returncode == status
    sys.exit()

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
op, steps, batch = sys.argv[1:]
rows = 21 if op == "GRU" else 28
model = parser.parse_model(f"""
    <ir_version: 10, opset_import: ["": 22]>
    layer (float[T, B, 5] x, float[1, {rows}, 5] w, float[1, {rows}, 7] r, float[1, {2 * rows}] b) => (y, h) {{
        y, h = {op}<hidden_size = 7{", linear_before_reset = 1" if op == "GRU" else ""}>(x, w, r, b)
    }}
""")
shapes = {"x": (int(steps), int(batch), 5), "w": (1, rows, 5), "r": (1, rows, 7), "b": (1, 2 * rows)}
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
session.run(None, {name: np.ones(shape, np.float32) for name, shape in shapes.items()})
