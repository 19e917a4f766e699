"""The specs as static programs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable

import paddle

_STATIC: dict[Callable[..., Any], Any] = {}


def compile_function(function: Callable[..., Any]) -> Any:
    if function.__name__ == "bert_tokenize":
        raise NotImplementedError("a tokenizer has nothing to compile")
    _STATIC[function] = paddle.jit.to_static(function, full_graph=True)
    return _STATIC[function]


@contextmanager
def trace_compiling(function: Callable[..., Any]) -> Iterator[list[tuple[str, str]]]:
    """With a full graph, to_static raises where it cannot trace. It runs eagerly only when it is switched off."""
    seen: list[tuple[str, str]] = []
    yield seen
    if function in _STATIC:
        seen.append(("to_static", "compile" if _STATIC[function].get_traced_count() else "eager"))
