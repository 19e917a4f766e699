"""Tells whether a call really ran on the GPU. TensorFlow moves an op without a GPU kernel to the CPU, silently."""

from __future__ import annotations

import contextlib
import re
from typing import Any, Callable

import tensorflow as tf

_UNTIL_EXIT = contextlib.ExitStack()
_OP = re.compile(r"Op: (\w+)|for operation (\S+?):|\[Op:(\w+)\]")
_wanted = {"device": "cpu"}


def setup(device: str) -> None:
    for gpu in tf.config.list_physical_devices("GPU"):
        with contextlib.suppress(RuntimeError):  # the user's file has used the GPU already
            tf.config.experimental.set_memory_growth(gpu, True)
    _UNTIL_EXIT.enter_context(tf.device("GPU:0" if device == "cuda" else "CPU:0"))
    _wanted["device"] = device


def strictly(call: Callable[[], Any]) -> tuple[Any, list[str]]:
    """The result, and the first op that had to leave the GPU, if one did."""
    if _wanted["device"] != "cuda":
        return call(), []
    tf.config.set_soft_device_placement(False)
    try:
        return call(), []
    except (tf.errors.InvalidArgumentError, tf.errors.NotFoundError) as error:
        op = _OP.search(str(error))
    finally:
        tf.config.set_soft_device_placement(True)
    return call(), [next(filter(None, op.groups())) if op else "an op without a GPU kernel"]


def device_of(result: Any) -> str | None:
    places = {"GPU" in leaf.backing_device for leaf in tf.nest.flatten(result) if hasattr(leaf, "backing_device")}
    return ("cuda" if all(places) else "cpu") if places else None
