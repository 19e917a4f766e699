"""The specs under torch.compile with Inductor."""

from __future__ import annotations

import os
from typing import Any, Callable

import torch

from .text import bert_tokenize


def compile_function(function: Callable[..., Any]) -> Any:
    if function is bert_tokenize:
        raise NotImplementedError("a tokenizer has nothing to compile")
    if "TENSORPARITY_CACHE" in os.environ:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", os.path.join(os.environ["TENSORPARITY_CACHE"], "inductor"))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    from torch._dynamo import config

    # Static shapes, so that a case's code does not depend on the cases before it. Each then takes a compilation.
    config.recompile_limit = config.accumulated_recompile_limit = 10**6
    return torch.compile(function, dynamic=False)
