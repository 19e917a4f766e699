"""Sees whether torch.compile's code ran in a call, and what fell back to eager beside it.

It is sent alone to any process that imports torch, so it imports nothing from its package.
"""

from __future__ import annotations

import functools
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_TORCH_COMPILED = tuple(os.path.join("torch", *parts) for parts in (["_inductor"], ["_functorch", "_aot_autograd"]))
_FX_GRAPH = "<eval_with_key>"  # the file of a captured graph that another backend than Inductor runs
_RESUMED = "torch_dynamo_resume_in_"  # the rest of a function, after a graph break

_traces: list[list[tuple[str, str]]] = []
_causes: list[str] = []  # why torch.compile gave up. It says so once, and falls back silently from then on.


def is_needed(asked: bool) -> bool:
    """Whether anything has been handed to torch.compile. Until then, calls are left entirely alone."""
    return bool(getattr(sys.modules.get("torch._dynamo.eval_frame"), "cached_backends", None))


@contextmanager
def trace_compiling(function: Any) -> Iterator[list[tuple[str, str]]]:
    from torch._dynamo.utils import counters

    seen: list[tuple[str, str]] = []
    operators, breaks = _listening(), dict(counters["graph_break"])
    _traces.append(seen)
    try:
        with operators():
            yield seen
    finally:
        _traces.pop()
    new = [reason for reason, count in counters["graph_break"].items() if count > breaks.get(reason, 0)]
    _causes.extend(f"a graph break ({reason.strip().splitlines()[0]})" for reason in new[:1])
    if _causes and any(mode == "eager" for _, mode in seen):
        seen.append((_causes[-1], "cause"))


@functools.cache
def _listening() -> Any:
    """Starts to hear Inductor's graphs and Dynamo's warnings. Returns a dispatch mode that hears the operators."""
    from torch._inductor.output_code import CompiledFxGraph
    from torch.compiler import disable
    from torch.utils._python_dispatch import TorchDispatchMode

    class Operators(TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        @classmethod
        def ignore_compile_internals(cls) -> bool:  # or torch.compile would stand aside for this mode
            return True

        @disable  # type: ignore[untyped-decorator]
        def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            _note(operator.__name__.partition(".")[0], sys._getframe(1))
            return operator(*args, **(kwargs or {}))

    class Limit(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if "hit config." in record.getMessage():
                _causes.append("the recompile limit")

    def call(graph: Any, *inputs: Any) -> Any:
        _note("", sys._getframe(1), in_graph=True)
        return run(graph, *inputs)

    run, CompiledFxGraph.__call__ = CompiledFxGraph.__call__, call
    logging.getLogger("torch._dynamo").addHandler(Limit(logging.WARNING))
    return Operators


def _note(operator: str, frame: FrameType | None, in_graph: bool = False) -> None:
    """What the callers of an operator are tells how it runs. Outside of torch.compile it is the port's own affair."""
    within = broken = False
    while frame and not within:
        code = frame.f_code
        in_graph |= code.co_filename.startswith(_FX_GRAPH) or any(part in code.co_filename for part in _TORCH_COMPILED)
        broken |= code.co_name.startswith(_RESUMED)
        within = code.co_name == "compile_wrapper"
        frame = frame.f_back
    for seen in _traces:
        if in_graph:
            seen.append(("torch.compile", "compile"))
        if within and (broken or not in_graph):
            seen.append(("the code between two graphs" if in_graph else operator, "eager"))
