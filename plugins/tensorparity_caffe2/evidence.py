"""Which operators ran, and where. Each one names its device, and Caffe2 raises when it has no kernel for that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from caffe2.proto import caffe2_pb2
from caffe2.python import workspace

from . import eager


def device_of_output(blob: eager.Blob) -> str:
    # Python sees a blob's device only in its serialised form.
    return _name(caffe2_pb2.BlobProto.FromString(workspace.SerializeBlob(str(blob))).tensor.device_detail)


@contextmanager
def trace_kernels() -> Iterator[list[tuple[str, str]]]:
    kernels: list[tuple[str, str]] = []
    earlier = len(eager.played)
    yield kernels
    kernels += _kernels(eager.played[earlier:], eager.CPU)


def _kernels(operators: Iterable[Any], inherited: Any) -> Iterator[tuple[str, str]]:
    for operator in operators:
        device = operator.device_option if operator.HasField("device_option") else inherited
        yield operator.type, _name(device)
        # A recurrent operator runs a net for each step. The forward one also carries the backward one's, unused.
        step = {"RecurrentNetwork": "step_net", "RecurrentNetworkGradient": "backward_step_net"}.get(operator.type)
        for net in (argument.n for argument in operator.arg if argument.name == step) if step else ():
            yield from _kernels(net.op, net.device_option if net.HasField("device_option") else device)


def _name(device: Any) -> str:
    return "cuda" if device.device_type == caffe2_pb2.CUDA else "cpu"
