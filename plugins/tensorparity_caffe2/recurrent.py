from __future__ import annotations

import numpy as np
from caffe2.python.core import DeviceScope
from caffe2.python.gru_cell import GRU, GRUCell
from caffe2.python.model_helper import ModelHelper

from .eager import CPU, DEVICE, Blob, cast, feed, fetch, new_name, play, run

_GATES = ("reset", "update", "output")


def gru_cell(x: Blob, h: Blob, w_ih: Blob, w_hh: Blob, b_ih: Blob, b_hh: Blob) -> Blob:
    model = _model(w_ih, w_hh, b_ih, b_hh)
    sizes = fetch(x).shape[-1], fetch(h).shape[-1]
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
    steps, batch, features = fetch(x).shape
    count, _, hidden = fetch(w_hh).shape
    h0 = run("ConstantFill", shape=[count, batch, hidden], value=0.0) if h0 is None else h0
    lengths = feed(np.full(batch, steps, np.int32)) if lengths is None else cast(lengths, "int32")

    reversals = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    stacked = h0, w_ih, w_hh, b_ih, b_hh
    parts = (run("Split", blob, outputs=[new_name() for _ in reversals], axis=0) for blob in stacked)
    outputs, states = [], []
    for reverse, state, *weights in zip(reversals, *parts):
        model = _model(*(run("Squeeze", weight, dims=[0]) for weight in weights))
        source = run("ReversePackedSegs", x, lengths) if reverse else x
        # Unless told otherwise, only y gets a gradient.
        options = {"scope": model.name, "linear_before_reset": True, "outputs_with_grads": (0, 1)}
        with DeviceScope(DEVICE):
            y, h = GRU(model, source, lengths, (state,), features, hidden, **options)
        play(model.net.Proto().op)
        outputs.append(run("ReversePackedSegs", y, lengths) if reverse else y)
        states.append(h)
    y, _ = run("Concat", *outputs, outputs=2, axis=2)
    h, _ = run("Concat", *states, outputs=2, axis=0)
    return {"y": y if time_major else run("Transpose", y, axes=[1, 0, 2]), "h": h}


def _model(w_ih: Blob, w_hh: Blob, b_ih: Blob, b_hh: Blob) -> ModelHelper:
    """An empty model, with the weights under the names where a cell of the same name looks for them."""
    model = ModelHelper(name=new_name(), init_params=False)
    for kind, of_input, of_state in (("w", w_ih, w_hh), ("b", b_ih, b_hh)):
        run("Copy", of_input, outputs=[f"{model.name}/i2h_{kind}"])
        run("Split", of_state, outputs=[f"{model.name}/{gate}_gate_t_{kind}" for gate in _GATES], axis=0)
    return model
