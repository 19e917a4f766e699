"""Which operators ran, from torch's profilers.

A dispatch mode would tell the same, but while one is active torch takes the paths that it keeps for tensor subclasses.
The profilers only observe. They are started directly, because torch.profiler imports the compiler.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import torch
from torch._C import _autograd, _profiler

Kernels = list[tuple[str, str]]

_FUSED_ATTENTION = ["_scaled_dot_product_flash_*", "_scaled_dot_product_efficient_*", "_scaled_dot_product_cudnn_*"]
NATIVE_KERNELS = {
    "pack_rnn_sequence": ["pad_sequence"],
    "equal": ["eq"],
    "not_equal": ["ne"],
    "attention": _FUSED_ATTENTION,
    "gru_cell": ["_thnn_fused_gru_cell"],
    "gru": ["_cudnn_rnn", "miopen_rnn"],  # not "gru", which is also the name of the loop over small operators
    "gelu": ["gelu"],
    "layer_norm": ["native_layer_norm"],
    "bert": ["_transformer_encoder_layer_fwd"],
    "lstm": ["_cudnn_rnn", "miopen_rnn", "mkldnn_rnn_layer"],
    "rms_norm": ["_fused_rms_norm"],
    "causal_attention": _FUSED_ATTENTION,
    "conv2d": ["_convolution"],
    "conv_transpose2d": ["_convolution"],
    "max_pool2d": ["max_pool2d*"],
    "avg_pool2d": ["avg_pool2d"],
    "batch_norm": ["native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"],
    "group_norm": ["native_group_norm"],
    "resize": ["upsample_*", "_upsample_*"],
}

# These allocate, copy, reshape or answer a question. The other views are known by their schemas.
_NO_COMPUTATION = [
    "*empty*", "*full", "*ones*", "*zeros*", "zero_", "fill_", "uniform_", "scalar_tensor",
    "clone", "copy_", "_to_copy", "*_flatten_weight",
    "as_strided_", "detach_", "resize_", "set_", "transpose_", "_unsafe_view", "unsafe_chunk", "unsafe_split",
    "item", "_local_scalar_dense", "is_nonzero", "result_type", "cudnn_is_acceptable", "_fused_sdp_choice",
]  # fmt: skip


def trace_kernels() -> AbstractContextManager[Kernels]:
    # Until CUDA is initialised every tensor is on the CPU, and recording devices would triple the cost.
    names_suffice = not torch.cuda.is_initialized() and hasattr(_autograd, "_enable_profiler_legacy")
    return _trace_names() if names_suffice else trace_devices()


@contextmanager
def _trace_names() -> Iterator[Kernels]:
    kernels: Kernels = []
    _autograd._enable_profiler_legacy(_config(_profiler.ProfilerState.CPU, inputs=False))
    try:
        yield kernels
    finally:
        threads = _autograd._disable_profiler_legacy()
    names = {event.name() for events in threads for event in events}
    kernels += [(kernel, "cpu") for kernel in map(_kernel, names) if kernel]


@contextmanager
def trace_devices() -> Iterator[Kernels]:
    """An operator runs where its inputs are."""
    kernels: Kernels = []
    config, activities = _config(_profiler.ProfilerState.KINETO, inputs=True), {_profiler.ProfilerActivity.CPU}
    _autograd._prepare_profiler(config, activities)
    _autograd._enable_profiler(config, activities)
    try:
        yield kernels
    finally:
        result = _autograd._disable_profiler()
    for event in _flattened(result.experimental_event_tree()):
        if (kernel := _kernel(event.name)) and (device := _device(event.extra_fields.inputs)):
            kernels.append((kernel, device))


def _config(state: Any, inputs: bool) -> Any:
    return _profiler.ProfilerConfig(state, inputs, False, False, False, False, _profiler._ExperimentalConfig())


def _flattened(events: Iterable[Any]) -> Iterator[Any]:
    for event in events:
        yield event
        yield from _flattened(event.children)


@cache
def _kernel(event: str) -> str | None:
    """The operator's short name, if the event is an operator that computes."""
    namespace, _, name = event.partition("::")
    if namespace != "aten" or any(fnmatchcase(name, pattern) for pattern in _NO_COMPUTATION):
        return None
    schemas = torch._C._jit_get_schemas_for_operator(event)
    aliases = [result.alias_info for schema in schemas for result in schema.returns]
    return None if any(alias and not alias.is_write for alias in aliases) else name


def _device(inputs: list[Any]) -> str | None:
    values = [value for group in inputs for value in (group if isinstance(group, list) else [group])]
    tensors = [value for value in values if isinstance(value, _profiler._TensorMetadata)]
    if any(tensor.device.type == "cuda" for tensor in tensors):
        return "cuda"
    # Scalars, and the lengths and order of packed sequences, belong on the host.
    computed = any(tensor.device.type == "cpu" and tensor.sizes and tensor.dtype != torch.int64 for tensor in tensors)
    return "cpu" if computed else None
