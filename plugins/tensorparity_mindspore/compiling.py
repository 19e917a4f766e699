"""The specs in graph mode."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable
from unittest import mock

import mindspore
from mindspore.graph.api import _JitExecutor

_DECLINED = {
    **dict.fromkeys(["pad_to_max", "mlperf_batch", "bert_tokenize"], "mindspore.dataset has nothing to compile"),
    **dict.fromkeys(["lambada_logits", "pack_sequences"], "a full graph returns no dict"),
}
_COMPILED: set[Callable[..., Any]] = set()


def compile_function(function: Callable[..., Any]) -> Any:
    if function.__name__ in _DECLINED:
        raise NotImplementedError(_DECLINED[function.__name__])
    os.environ.setdefault("MS_OM_PATH", tempfile.gettempdir())  # or a failure leaves rank_0/ in the working folder
    _COMPILED.add(function)
    return mindspore.jit(function, fullgraph=True)


@contextmanager
def trace_compiling(function: Callable[..., Any]) -> Iterator[list[tuple[str, str]]]:
    """Each call of a graph asks the executor for it. With MS_JIT=0, jit runs the function's Python instead."""
    seen: list[tuple[str, str]] = []
    if function not in _COMPILED:
        yield seen
        return
    with mock.patch.object(_JitExecutor, "compile", autospec=True, side_effect=_JitExecutor.compile) as asked:
        yield seen
    seen.append(("jit", "compile" if any(call.args[0].fn is function for call in asked.call_args_list) else "eager"))
