"""What ran, from the profiler: each node's operator and provider, after the graph was optimised."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from typing import Any, Callable

Kernels = list[tuple[str, str]]

_traces: list[Kernels] = []
_sessions: list[list[tuple[str, str]]] = []


@contextlib.contextmanager
def trace_kernels() -> Iterator[Kernels]:
    _traces.append([])
    try:
        yield _traces[-1]
    finally:
        _traces.pop()


@contextlib.contextmanager
def trace_compiling(function: Any) -> Iterator[list[tuple[str, str]]]:
    _sessions.append([])
    try:
        yield _sessions[-1]
    finally:
        _sessions.pop()


def note_optimisation(session: Any) -> None:
    level = session.get_session_options().graph_optimization_level
    for seen in _sessions if int(level) else ():
        seen.append((level.name, "compile"))


@contextlib.contextmanager
def profiled(options: Any) -> Iterator[Callable[[Any], None]]:
    """During a trace, turns the profiler on in these options. Yields what to call with the session after its run."""
    if not _traces:
        yield lambda session: None
        return
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(folder, "profile")
        yield _read


def _read(session: Any) -> None:
    with open(session.end_profiling(), encoding="utf-8") as file:
        nodes = [event["args"] for event in json.load(file) if event["name"].endswith("_kernel_time")]
    for trace in _traces:
        trace.extend(
            (node["op_name"], "cuda" if node["provider"] == "CUDAExecutionProvider" else "cpu")
            for node in nodes
            if not node["op_name"].startswith("Memcpy")
        )
