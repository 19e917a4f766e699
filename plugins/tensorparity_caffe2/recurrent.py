from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from caffe2.python.core import DeviceScope
from caffe2.python.gru_cell import GRU, GRUCell
from caffe2.python.model_helper import ModelHelper
from caffe2.python.rnn_cell import LSTM

from .eager import CPU, DEVICE, Blob, cast, feed, new_name, play, run, shape

_GATES = ("reset", "update", "output")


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


def gru(h0: Blob | None, **shared: Any) -> dict[str, Blob]:
    return _run("gru", {"h": h0}, **shared)


def lstm(h0: Blob | None, c0: Blob | None, **shared: Any) -> dict[str, Blob]:
    return _run("lstm", {"h": h0, "c": c0}, **shared)


def _run(
    kind: str,
    starts: dict[str, Blob | None],
    x: Blob,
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
    states = [
        run("ConstantFill", shape=[count, batch, hidden], value=0.0) if start is None else start
        for start in starts.values()
    ]
    lengths = feed(np.full(batch, steps, np.int32)) if lengths is None else cast(lengths, "int32")

    reversals = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    stacked = [w_ih, w_hh, b_ih, b_hh, *states]
    parts = (run("Split", blob, outputs=[new_name() for _ in reversals], axis=0) for blob in stacked)
    outputs, ends = [], []
    for reverse, *own in zip(reversals, *parts):
        scope = "reverse" if reverse else "forward"
        (_load if kind == "gru" else _load_lstm)(scope, *(run("Squeeze", weight, dims=[0]) for weight in own[:4]))
        source = run("ReversePackedSegs", x, lengths) if reverse else x
        for name, blob in zip(("x", "lengths", "h0", "c0"), (source, lengths, *own[4:])):
            run("Copy", blob, outputs=[f"{scope}/{name}"])
        operators, y, *final = _layer(kind, scope, features, hidden)
        play(operators)
        outputs.append(run("ReversePackedSegs", y, lengths) if reverse else y)
        ends.append(final)
    y, _ = run("Concat", *outputs, outputs=2, axis=2)
    finals = {name: run("Concat", *blobs, outputs=2, axis=0)[0] for name, blobs in zip(starts, zip(*ends))}
    return {"y": y if time_major else run("Transpose", y, axes=[1, 0, 2]), **finals}


@lru_cache(maxsize=64)
def _layer(kind: str, scope: str, features: int, hidden: int) -> tuple[Any, ...]:
    """One direction's operators, y and final states. They hold only names, so calls can share them."""
    model = ModelHelper(name=scope, init_params=False)
    x, lengths, h0, c0 = (Blob(f"{scope}/{name}") for name in ("x", "lengths", "h0", "c0"))
    with DeviceScope(DEVICE):  # unless told otherwise, only y gets a gradient
        if kind == "gru":
            results = GRU(model, x, lengths, (h0,), features, hidden, scope, (0, 1), linear_before_reset=True)
        else:
            y, h, _, c = LSTM(model, x, lengths, (h0, c0), features, hidden, scope, (0, 1, 3))
            results = y, h, c
    return list(model.net.Proto().op), *results


def _load_lstm(scope: str, w_ih: Blob, w_hh: Blob, b_ih: Blob, b_hh: Blob) -> None:
    for name, weight in (("i2h_w", w_ih), ("gates_t_w", w_hh), ("i2h_b", b_ih), ("gates_t_b", b_hh)):
        i, f, g, o = run("Split", weight, outputs=4, axis=0)
        run("Concat", i, f, o, g, outputs=[f"{scope}/{name}", new_name()], axis=0)


def _load(scope: str, w_ih: Blob, w_hh: Blob, b_ih: Blob, b_hh: Blob) -> None:
    """Puts the weights under the names where a cell of that scope looks for them."""
    for kind, of_input, of_state in (("w", w_ih, w_hh), ("b", b_ih, b_hh)):
        run("Copy", of_input, outputs=[f"{scope}/i2h_{kind}"])
        run("Split", of_state, outputs=[f"{scope}/{gate}_gate_t_{kind}" for gate in _GATES], axis=0)
