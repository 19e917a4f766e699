"""Runs each operator at once, and records it so that Caffe2 can derive the backward pass."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, workspace
from caffe2.python.core import BlobReference as Blob
from numpy.typing import NDArray

__all__ = ["Blob"]

CPU = core.DeviceOption(caffe2_pb2.CPU)
DEVICE = core.DeviceOption(caffe2_pb2.CPU)  # setup() may change it

_numbers = itertools.count()
played: list[Any] = []  # the operators of the current call
_arguments: weakref.WeakValueDictionary[str, Blob] = weakref.WeakValueDictionary()


def argument(array: NDArray[Any]) -> Blob:
    """A blob that lasts while the caller holds it, as a checkpoint's weights do through many calls."""
    if played:  # a call's arguments all arrive before its first operator, so the last call is over
        played.clear()
        for name in set(workspace.Blobs()).difference(_arguments):
            workspace.C.Workspace.current.remove_blob(name)
    blob = feed(array)
    _arguments[str(blob)] = blob
    return blob


def new_name() -> str:
    return f"blob{next(_numbers)}"


def feed(array: Any, device: Any = DEVICE) -> Blob:
    blob = Blob(new_name())
    workspace.FeedBlob(blob, array, device)
    return blob


def fetch(blob: Blob) -> NDArray[Any]:
    return np.asarray(workspace.FetchBlob(blob))


def shape(blob: Blob) -> list[int]:
    """Without copying the values."""
    return list(workspace.C.Workspace.current.create_blob(str(blob)).as_tensor().shape)


def play(operators: Iterable[Any]) -> None:
    for operator in operators:
        played.append(operator)
        workspace.RunOperatorOnce(operator)


def run(kind: str, *inputs: Any, outputs: int | list[str] = 1, **arguments: Any) -> Any:
    """One operator's output, or a list of them. An input that is not a blob is fed as a constant."""
    names = [new_name() for _ in range(outputs)] if isinstance(outputs, int) else outputs
    blobs = [value if isinstance(value, Blob) else feed(value) for value in inputs]
    play([core.CreateOperator(kind, blobs, names, device_option=DEVICE, **arguments)])
    return Blob(names[0]) if outputs == 1 else [Blob(name) for name in names]


def free(since: int, kept: Blob) -> None:
    """Removes the outputs of the operators from number `since` on, but for one. No gradient can then be taken."""
    for name in {name for operator in played[since:] for name in operator.output} - {str(kept)}:
        workspace.C.Workspace.current.remove_blob(name)
    with contextlib.suppress(AttributeError):  # glibc fits no aligned block into a hole of the same size
        ctypes.CDLL(None).malloc_trim(0)


def backward(cotangents: dict[Blob, Blob]) -> dict[Blob, Blob]:
    """The gradient of each blob that the given ones were computed from."""
    operators, found = core.GradientRegistry.GetBackwardPass(played, cotangents)
    play(operators)
    return dict(found)


def cast(x: Blob, dtype: str) -> Blob:
    return run("Cast", x, to=getattr(core.DataType, "FLOAT" if dtype == "float32" else dtype.upper()))


def reshape(x: Blob, *sizes: int) -> Blob:
    return run("Reshape", x, outputs=2, shape=sizes)[0]
