from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from caffe2.python.core import DeviceScope
from caffe2.python.gru_cell import GRU, GRUCell
from caffe2.python.model_helper import ModelHelper

from .eager import CPU, DEVICE, Blob, cast, feed, new_name, play, run, shape

_GATES = ("reset", "update", "output")
_INPUTS = ("x", "lengths", "h0")


def gru_cell(x: Blob, h: Blob, w_ih: Blob, w_hh: Blob, b_ih: Blob, b_hh: Blob) -> Blob:
    model = ModelHelper(name=new_name(), init_params=False)
    _load(model.name, w_ih, w_hh, b_ih, b_hh)
    sizes = shape(x)[-1], shape(h)[-1]
    cell = GRUCell(*sizes, forget_bias=0, memory_optimization=False, linear_before_reset=True, name=model.name)
    x, h = (run("ExpandDims", blob, dims=[0]) for blob in (x, h))
    step = feed(np.zeros(1, np.int32), CPU)  # GRUUnit reads it from host memory on every device
    with DeviceScope(DEVICE):
        state, _ = cell.apply(model, x, None, (h,), step)
    play(model.net.Proto().op)
    return run("Squeeze", state, dims=[0])


def gru(
    x: Blob,
    h0: Blob | None,
    lengths: Blob | None,
    w_ih: Blob,
    w_hh: Blob,
    b_ih: Blob,
    b_hh: Blob,
    direction: str,
    time_major: bool,
) -> dict[str, Blob]:
    if not time_major:
        x = run("Transpose", x, axes=[1, 0, 2])
    steps, batch, features = shape(x)
    count, _, hidden = shape(w_hh)
    h0 = run("ConstantFill", shape=[count, batch, hidden], value=0.0) if h0 is None else h0
    lengths = feed(np.full(batch, steps, np.int32)) if lengths is None else cast(lengths, "int32")

    reversals = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    stacked = h0, w_ih, w_hh, b_ih, b_hh
    parts = (run("Split", blob, outputs=[new_name() for _ in reversals], axis=0) for blob in stacked)
    outputs, states = [], []
    for reverse, state, *weights in zip(reversals, *parts):
        scope = "reverse" if reverse else "forward"
        _load(scope, *(run("Squeeze", weight, dims=[0]) for weight in weights))
        source = run("ReversePackedSegs", x, lengths) if reverse else x
        for name, blob in zip(_INPUTS, (source, lengths, state)):
            run("Copy", blob, outputs=[f"{scope}/{name}"])
        operators, y, h = _layer(scope, features, hidden)
        play(operators)
        outputs.append(run("ReversePackedSegs", y, lengths) if reverse else y)
        states.append(h)
    y, _ = run("Concat", *outputs, outputs=2, axis=2)
    h, _ = run("Concat", *states, outputs=2, axis=0)
    return {"y": y if time_major else run("Transpose", y, axes=[1, 0, 2]), "h": h}


@lru_cache(maxsize=64)
def _layer(scope: str, features: int, hidden: int) -> tuple[list[Any], Blob, Blob]:
    """One direction's operators and outputs. They hold only names, so calls can share them."""
    model = ModelHelper(name=scope, init_params=False)
    x, lengths, h0 = (Blob(f"{scope}/{name}") for name in _INPUTS)
    # Unless told otherwise, only y gets a gradient.
    options = {"scope": scope, "linear_before_reset": True, "outputs_with_grads": (0, 1)}
    with DeviceScope(DEVICE):
        y, h = GRU(model, x, lengths, (h0,), features, hidden, **options)
    return list(model.net.Proto().op), y, h


def _load(scope: str, w_ih: Blob, w_hh: Blob, b_ih: Blob, b_hh: Blob) -> None:
    """Puts the weights under the names where a cell of that scope looks for them."""
    for kind, of_input, of_state in (("w", w_ih, w_hh), ("b", b_ih, b_hh)):
        run("Copy", of_input, outputs=[f"{scope}/i2h_{kind}"])
        run("Split", of_state, outputs=[f"{scope}/{gate}_gate_t_{kind}" for gate in _GATES], axis=0)
