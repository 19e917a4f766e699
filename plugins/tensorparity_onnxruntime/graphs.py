"""Runs a graph that is written in ONNX's text syntax, in a session of its own.

Shapes are static, because ONNX Runtime puts shape arithmetic on the CPU, which a session without fallback refuses.
Weights are inputs, so that building a session stays cheap. In Cast, 1 is float32, 6 int32, 7 int64 and 9 bool.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import helper, numpy_helper, parser

from . import evidence
from .runtime import Tensor, ort

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
OPSET = 20  # the first with Gelu. Providers are slow to register their kernels for later ones.

device = "cpu"
optimised = True
cuda_options = {"arena_extend_strategy": "kSameAsRequested"}  # backends share the GPU

_errors = ort.capi.onnxruntime_pybind11_state


def run(nodes: str, outputs: list[str], opset: int = OPSET, /, **inputs: Any) -> dict[str, Tensor]:
    """An input is a tensor, or a NumPy array or list of ints that becomes a constant of the graph."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = parser.parse_model(f"{header} spec () => ({', '.join(outputs)}) {{{nodes}}}")
    feeds = {}
    for name, value in inputs.items():
        if isinstance(value, ort.OrtValue):
            model.graph.input.append(helper.make_tensor_value_info(name, value.element_type(), value.shape()))
            feeds[name] = value
        elif value is not None:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    options = ort.SessionOptions()
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    with evidence.profiled(options) as read_profile:
        try:
            session = start(model.SerializeToString(), device, options)
        except _errors.NotImplemented as error:  # no kernel for an operator in this dtype
            raise NotImplementedError(str(error).rpartition(" : ")[2]) from error
        except _errors.Fail as error:
            if "fallback to CPU EP has been explicitly disabled" not in str(error):
                raise
            raise NotImplementedError(f"{PROVIDERS[device]} lacks a kernel that this case needs") from error
        binding = session.io_binding()
        for name, value in feeds.items():
            binding.bind_ortvalue_input(name, value)
        for name in outputs:
            binding.bind_output(name, device)
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        read_profile(session)
    evidence.note_optimisation(session)
    return dict(zip(outputs, binding.get_outputs()))


def run_one(nodes: str, opset: int = OPSET, /, **inputs: Any) -> Tensor:
    return run(nodes, ["result"], opset, **inputs)["result"]


def start(model: bytes, device: str, options: Any) -> Any:
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    if device == "cuda":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    provider = PROVIDERS[device], cuda_options if device == "cuda" else {}
    # With enable_fallback, the Python wrapper starts again on the CPU after a provider's error.
    return ort.InferenceSession(model, options, providers=[provider], enable_fallback=False)


def cuda_starts() -> bool:
    """The GPU build lists its provider even where the driver, the libraries or the GPU are missing."""
    if PROVIDERS["cuda"] not in ort.get_available_providers():
        return False
    model = parser.parse_model('<ir_version: 10, opset_import: ["": 20]> probe (float[1] x) => (y) {y = Neg(x)}')
    try:
        if hasattr(ort, "preload_dlls"):
            ort.preload_dlls()  # CUDA and cuDNN from their wheels
        session = start(model.SerializeToString(), "cuda", ort.SessionOptions())
        session.run(None, {"x": np.ones(1, np.float32)})
    except Exception:  # ONNX Runtime's errors share no other base
        return False
    return PROVIDERS["cuda"] in session.get_providers()
