"""Which ops ran, from the statistics that a session collects for each step."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow.compat.v1 as tf

_BOOKKEEPING = {"Const", "Identity", "NoOp", "Shape", "EnsureShape"}
_traces: list[list[tuple[str, str]]] = []


@contextmanager
def trace_kernels() -> Iterator[list[tuple[str, str]]]:
    _traces.append([])
    try:
        yield _traces[-1]
    finally:
        _traces.pop()


def traced_run(session: tf.Session, fetches: Any, feeds: dict[tf.Tensor, Any]) -> Any:
    """session.run, noting its ops in the open trace."""
    if not _traces:
        return session.run(fetches, feeds)
    metadata = tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE)
    result = session.run(fetches, feeds, options, metadata)
    kinds = {op.name: op.type for op in session.graph.get_operations() if op.type not in _BOOKKEEPING}
    for stats in metadata.step_stats.dev_stats:
        device = "cpu" if "CPU" in stats.device else "cuda"
        _traces[-1].extend((kinds[node.node_name], device) for node in stats.node_stats if node.node_name in kinds)
    return result
