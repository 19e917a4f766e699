"""Converts torch model files to OpenVINO, with its defaults: to_openvino.py FILE.py:NAME OUT.xml ..."""

import importlib
import sys
from pathlib import Path

sys.modules["openvino_telemetry"] = None

import openvino as ov  # noqa: E402
import torch  # noqa: E402

for spec, out in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    file, _, function = spec.partition(":")
    sys.path.insert(0, str(Path(file).resolve().parent))
    module = importlib.import_module(Path(file).stem)
    inputs = {name: torch.from_numpy(value) for name, value in module.inputs().items()}
    graph = ov.convert_model(getattr(module, function or "model")(), example_input=inputs)
    ov.save_model(graph, out, compress_to_fp16="float32" not in out)
