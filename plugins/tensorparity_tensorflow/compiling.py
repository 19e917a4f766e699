"""The specs under XLA."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Callable

import tensorflow as tf

from .batching import mlperf_batch
from .differentiating import taped
from .tokenizing import bert_tokenize

_LACKING = re.compile(r"No registered '(\w+)' OpKernel|XLA does not support [\w ]+")


def compile_function(function: Callable[..., Any]) -> Compiled:
    if function in (bert_tokenize, mlperf_batch):
        raise NotImplementedError("XLA compiles neither text nor tf.data")
    return Compiled(function)


class Compiled:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._forward = tf.function(function, jit_compile=True, autograph=False)
        # The tape is inside, as in a training step. A loop's state cannot leave XLA for a tape outside.
        self._backward = tf.function(lambda *given: taped(function, *given), jit_compile=True, autograph=False)

    def __call__(self, **arguments: Any) -> Any:
        with _declining():
            return self._forward(**arguments)

    def gradients(self, arguments: dict[str, Any], wrt: list[str], cotangents: Any) -> Any:
        with _declining():
            return self._backward(arguments, wrt, cotangents)


@contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) as error:
        if lacking := _LACKING.search(error.message):
            raise NotImplementedError(f"XLA has no kernel for {lacking[1]}" if lacking[1] else lacking[0]) from error
        raise
