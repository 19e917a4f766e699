"""The specs under torch.compile with Inductor."""

from __future__ import annotations

import os
from typing import Any, Callable

import torch

from .bert import bert, encoder_layer
from .recurrent import cell, gru_cell
from .text import bert_tokenize

# A model builds its layers before it is compiled, and building one inside would break the graph.
_LAYERS: dict[Any, Callable[..., Any]] = {gru_cell: cell, bert: encoder_layer}


def compile_function(function: Callable[..., Any]) -> Any:
    if function is bert_tokenize:
        raise NotImplementedError("a tokenizer has nothing to compile")
    if "TENSORPARITY_CACHE" in os.environ:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", os.path.join(os.environ["TENSORPARITY_CACHE"], "inductor"))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    from torch._dynamo import config

    # Static shapes, so that a case's code does not depend on the cases before it. Each then takes a compilation.
    config.recompile_limit = config.accumulated_recompile_limit = 10**6
    compiled = torch.compile(function, dynamic=False)
    if build := _LAYERS.get(function):
        return lambda **arguments: compiled(layer=build(**arguments), **arguments)
    return compiled
