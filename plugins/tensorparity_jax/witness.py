"""Sees whether jit ran in a call. It is sent alone to any process that imports JAX."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


def is_needed(asked: bool) -> bool:
    """jit raises where it cannot compile, so a port that turns to it unasked never falls back."""
    return asked


@contextmanager
def trace_compiling(function: Any) -> Iterator[list[tuple[str, str]]]:
    """Under jit, a function's Python runs on jit's own tracers, or does not run at all."""
    code, bodies = getattr(inspect.unwrap(function), "__code__", None), []

    def hear(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code is code:
            bodies.append(any(type(value).__name__ == "DynamicJaxprTracer" for value in frame.f_locals.values()))

    seen: list[tuple[str, str]] = []
    before = sys.getprofile()
    sys.setprofile(hear)
    try:
        yield seen
    finally:
        sys.setprofile(before)
    if any(bodies):
        _traced.add(code)
    if not all(bodies):
        seen.append((function.__name__, "eager"))
    elif code in _traced:
        seen.append(("jit", "compile"))


_traced: set[Any] = set()
