"""The specs under XLA."""

from __future__ import annotations

import re
from typing import Any, Callable

import tensorflow as tf

from .batching import mlperf_batch
from .tokenizing import bert_tokenize

_NO_KERNEL = re.compile(r"Detected unsupported operations.*?: (\w+) \(", re.DOTALL)


def compile_function(function: Callable[..., Any]) -> Callable[..., Any]:
    if function in (bert_tokenize, mlperf_batch):
        raise NotImplementedError("XLA compiles neither text nor tf.data")
    compiled = tf.function(function, jit_compile=True, autograph=False)

    def call(**arguments: Any) -> Any:
        try:
            return compiled(**arguments)
        except tf.errors.InvalidArgumentError as error:
            if lacking := _NO_KERNEL.search(error.message):
                raise NotImplementedError(f"XLA has no kernel for {lacking[1]}") from error
            raise

    return call
