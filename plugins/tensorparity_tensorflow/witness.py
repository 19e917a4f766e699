"""Sees whether XLA ran in a call. It is sent alone to any process that imports TensorFlow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


def is_needed(asked: bool) -> bool:
    """XLA raises where it cannot compile, so a port that turns to it unasked never falls back."""
    return asked


@contextmanager
def trace_compiling(function: Any) -> Iterator[list[tuple[str, str]]]:
    from tensorflow.python.framework import op_callbacks

    seen: list[tuple[str, str]] = []

    def record(op: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        op = op.decode() if isinstance(op, bytes) else op
        if graph is None and op.startswith("__"):  # a call of a traced function, or of its gradient
            seen.append(("XLA", "compile") if _must_compile(op) else ("a tf.function without jit_compile", "eager"))

    op_callbacks.add_op_callback(record)
    try:
        yield seen
    finally:
        op_callbacks.remove_op_callback(record)


@cache
def _must_compile(name: str) -> bool:
    from tensorflow.python.eager import context

    attributes = context.context().get_function_def(name).attr
    return "_XlaMustCompile" in attributes and bool(attributes["_XlaMustCompile"].b)
