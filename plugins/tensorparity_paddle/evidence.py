"""Which kernels ran, from the host tracer inside paddle.profiler, without the wrapper's timers and summaries."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import paddle
from paddle import Tensor
from paddle.base import core

NATIVE_KERNELS = {
    "sequence_mask": ["sequence_mask*"],
    "equal": ["equal"],
    "not_equal": ["not_equal"],
    "attention": ["flash_attn", "memory_efficient_attention"],
    "gru": ["rnn"],
    "gelu": ["gelu"],
    "layer_norm": ["layer_norm"],
    "bert_tokenize": ["faster_tokenizer"],
    "lstm": ["rnn"],
    "rms_norm": ["rms_norm*"],
    "causal_attention": ["flash_attn", "memory_efficient_attention"],
    "conv2d": ["conv2d", "depthwise_conv2d"],
    "conv_transpose2d": ["conv2d_transpose", "depthwise_conv2d_transpose"],
    "max_pool2d": ["pool2d"],
    "avg_pool2d": ["pool2d"],
    "batch_norm": ["batch_norm*"],
    "group_norm": ["group_norm"],
    "resize": ["*_interp", "interp_antialias"],
}

_HOST_TRACER = 1
_LAUNCH = " kernel launch"
_LEAVES = (" infer_meta", " node_creation")
_BUILDING_LAYERS = {"coalesce_tensor", "uniform"}


def device_of_output(tensor: Tensor) -> str:
    return "cuda" if tensor.place.is_gpu_place() else "cpu"


@contextmanager
def trace_kernels() -> Iterator[list[tuple[str, str]]]:
    kernels: list[tuple[str, str]] = []
    options = core.ProfilerOptions()
    options.trace_switch = _HOST_TRACER
    profiler = core._Profiler.create(options, [])
    profiler.prepare()
    profiler.start()
    try:
        yield kernels
    finally:
        result = profiler.stop()
    # Events name no device. Every tensor is made on the current one, and after setup() a kernel that it lacks raises.
    # Only the legacy operators ignore that switch, so for them the registry has to show a GPU kernel.
    device = "cuda" if paddle.get_device().startswith("gpu") else "cpu"
    for name, legacy in _launches(list(result.get_data().values())):
        if name not in _BUILDING_LAYERS:
            kernels.append((name, "cpu" if legacy and not core.op_support_gpu(name) else device))


def _launches(events: list[Any]) -> set[tuple[str, bool]]:
    """Each kernel below the events, and whether a legacy operator ran it."""
    found = set()
    for event in events:  # grows as the walk goes down
        for child in event.children_node:
            name = child.name
            if name.endswith(_LAUNCH):
                found.add((name.removesuffix(_LAUNCH), False))
            elif name == "compute":
                found.add((event.name, True))
            elif not name.endswith(_LEAVES):
                events.append(child)
    return found
