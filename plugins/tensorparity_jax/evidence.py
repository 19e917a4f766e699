"""What ran, from the text of the compiled program."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

Kernels = list[tuple[str, str]]

_OPERATION = re.compile(r"^\s*(?:ROOT )?\S+ = .*? ([a-z][a-z0-9-]*)\(", re.MULTILINE)
_LIBRARY_CALL = re.compile(r'(?:custom_call_target=|"kind":)"([^"]+)"')  # such as __cublas$gemm or __triton_gemm
# These only hold, name or group values; what a fusion or a call contains is listed by itself.
_PLUMBING = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "copy", "fusion", "call", "custom-call"}

_traces: list[Kernels] = []
_programs: list[list[tuple[str, str]]] = []


@contextlib.contextmanager
def trace_kernels() -> Iterator[Kernels]:
    _traces.append([])
    try:
        yield _traces[-1]
    finally:
        _traces.pop()


@contextlib.contextmanager
def trace_compiling(function: Any) -> Iterator[list[tuple[str, str]]]:
    _programs.append([])
    try:
        yield _programs[-1]
    finally:
        _programs.pop()


def record(kernels: Kernels) -> None:
    for trace in _traces:
        trace.extend(kernels)
    for seen in _programs:
        seen.append(("jit", "compile"))


def kernels_of(compiled: Any) -> Kernels:
    """XLA compiles a whole program for one device, so it has no fallback for single operations."""
    text = compiled.as_text()
    device = "cpu" if compiled.runtime_executable().local_devices()[0].platform == "cpu" else "cuda"
    return [(name, device) for name in sorted({*_OPERATION.findall(text), *_LIBRARY_CALL.findall(text)} - _PLUMBING)]
