"""Starts and runs sessions on NumPy arrays, bfloat16 included."""

from __future__ import annotations

import ctypes
import os
from typing import Any

import numpy as np

from ..runtime import ort

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_BFLOAT16 = "tensor(bfloat16)"
_ONNX_BFLOAT16 = 16
_cuda_options = {"arena_extend_strategy": "kSameAsRequested"}


def devices() -> list[str]:
    if CUDA not in ort.get_available_providers():
        return ["cpu"]
    from ..graphs import cuda_starts

    return ["cpu", "cuda"] if cuda_starts() else ["cpu"]


def disable_tf32() -> None:
    _cuda_options["use_tf32"] = "0"


def start(model: str | bytes, device: str, optimised: bool, saturating: bool = True) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the other model needs the cores
    if not saturating:  # on an x86 CPU without VNNI, products of signed weights are summed in 16 bits
        options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False  # or each of many small sessions would keep its largest run's memory
    options.add_session_config_entry("session.record_ep_graph_assignment_info", str(int(device == "cuda")))
    # On a GPU, ONNX Runtime still does the arithmetic of shapes on the CPU.
    providers = [(CUDA, _cuda_options), CPU] if device == "cuda" else [CPU]
    return ort.InferenceSession(model, options, providers=providers, enable_fallback=False)


def run(session: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    given, wanted = session.get_inputs(), session.get_outputs()
    names = [item.name for item in wanted]
    if all(item.type != _BFLOAT16 for item in [*given, *wanted]):
        return dict(zip(names, session.run(names, inputs)))
    values = {item.name: _value(inputs[item.name], item.type) for item in given if item.name in inputs}
    return dict(zip(names, map(_array, session.run_with_ort_values(names, values))))


def _value(array: Any, kind: str) -> Any:
    if kind != _BFLOAT16:
        return ort.OrtValue.ortvalue_from_numpy(array)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.astype(_bfloat16(), order="C"), _ONNX_BFLOAT16)


def _array(value: Any) -> Any:
    if value.data_type() != _BFLOAT16:
        return value.numpy()
    content = ctypes.string_at(value.data_ptr(), 2 * int(np.prod(value.shape())))  # numpy() refuses this dtype
    return np.frombuffer(content, _bfloat16()).reshape(value.shape())


def _bfloat16() -> Any:
    from onnx import helper

    return helper.tensor_dtype_to_np_dtype(_ONNX_BFLOAT16)
