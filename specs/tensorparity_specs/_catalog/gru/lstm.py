"""An LSTM layer over padded sequences. Gates are stacked i, f, g, o. layer.py has the walk over the sequences.

c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
h' = sigmoid(o) * tanh(c')
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import autograd.numpy as anp
from autograd.tracer import getval

from tensorparity_core.dtypes import SINGLE, WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.gru import gru_cell, layer, shortcuts
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Mistake,
    Spec,
    altered,
    changed,
    gradient_cases,
    in_every_dtype,
    known,
    switched,
)
from tensorparity_specs._steps import activation, step


def reference(
    fp: Arithmetic,
    x: Value,
    h0: Value,
    c0: Value,
    lengths: Array | None,
    direction: str,
    time_major: bool,
    slip: str = "",
    padded: str = "zeros",
    **weights: Value,
) -> dict[str, Value]:
    def cell(x: Value, states: Arguments, own: Arguments, starting: Array | None) -> Arguments:
        return _step(fp, x, **states, **own, slip=slip, lost=starting if "state-lost" in slip else None)

    return layer.run(cell, x, {"h": h0, "c": c0}, weights, lengths, direction, time_major, slip, padded)


def _step(
    fp: Arithmetic,
    x: Value,
    h: Value,
    c: Value,
    w_ih: Value,
    w_hh: Value,
    b_ih: Value,
    b_hh: Value,
    slip: str,
    lost: Array | None,
) -> Arguments:
    from_x = step(fp, "input projection", fp.linear(x, w_ih, b_ih))
    from_h = step(fp, "hidden projection", fp.linear(h, w_hh, b_hh))
    if lost is not None:  # in these rows the backward pass takes h to have been 0
        from_h = anp.where(lost, fp.linear(h, getval(w_hh), b_hh), from_h)
    stacked, tanh = fp(from_x + from_h), partial(shortcuts.fast_tanh, fp) if "fast-tanh" in slip else fp.tanh
    i, f, g, o = (stacked[:, gate * h.shape[1] : (gate + 1) * h.shape[1]] for gate in range(4))
    f = activation(fp, "forget gate", fp.sigmoid, f + 1 if "forget-bias-added" in slip else f)
    i = fp(1 - f) if "gates-coupled" in slip else activation(fp, "input gate", fp.sigmoid, i)
    new_c = step(fp, "cell state", fp(fp(f * c) + fp(i * activation(fp, "candidate", tanh, g))))
    shown = activation(fp, "cell output", tanh, c if "output-from-old-cell" in slip else new_c)
    return {"h": step(fp, "state", fp(activation(fp, "output gate", fp.sigmoid, o) * shown)), "c": new_c}


def domain(**arguments: Any) -> Iterator[str]:
    yield from layer.domain(4, **arguments)
    if (arguments["h0"] is None) != (arguments["c0"] is None):
        yield "h0 and c0 go together: give both, or neither for zeros"


BOTH = {"direction": "bidirectional", "lengths": "ragged"}


def _cases() -> Iterator[Case]:
    yield Case("forward")
    yield Case("bidirectional-ragged", BOTH)
    for direction, padding, rest in product(layer.DIRECTIONS, ["", "-ragged"], ["", "-no-state-time-major"]):
        options = {"lengths": "ragged" if padding else None, "state": not rest, "time_major": bool(rest)}
        if (name := f"{direction}{padding}{rest}") not in ("forward", "bidirectional-ragged"):
            yield Case(name, {**options, "direction": direction}, dtypes=SINGLE)
    yield Case("no-state", {"state": False}, dtypes=WIDE)
    yield Case("short-no-state", {"direction": "reverse", "lengths": "short", "state": False})
    yield Case("tied-time-major", {**BOTH, "lengths": "tied", "time_major": True}, dtypes=SINGLE)
    yield Case("tiny", {"values": "tiny"}, dtypes=SINGLE)
    yield Case("large", {"lengths": "ragged", "values": "large"}, dtypes=WIDE)
    yield Case("large-state", {"values": "large-state"}, dtypes=SINGLE)
    yield Case("saturating-inputs", {"lengths": "ragged", "values": "saturating"}, dtypes=WIDE)
    yield Case("saturating-biases", {**BOTH, "values": "biased"}, dtypes=SINGLE)


CASES = list(_cases())
NAN_PADDING = Case("nan-padding", {**BOTH, "nan_padding": True})
REVERSE_NAN_PADDING = Case("reverse-nan-padding", {**NAN_PADDING.options, "direction": "reverse"}, dtypes=SINGLE)
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("equal-sizes", {**BOTH, "batch": 5, "steps": 5, "hidden": 5}, dtypes=SINGLE),
    Case("one-row", {"batch": 1}, dtypes=[]),
    Case("one-step-one-unit", {"batch": 9, "steps": 1, "features": 1, "hidden": 1}, dtypes=[]),
    Case("many-rows", {"lengths": "ragged", "batch": 67}, dtypes=SINGLE),
    Case("many-steps", {"direction": "reverse", "lengths": "ragged", "batch": 3, "steps": 67}, dtypes=[]),
    Case("many-features-and-units", {"batch": 2, "steps": 3, "features": 69, "hidden": 67}, dtypes=SINGLE),
]


def _gate_order(order: str, whose: str) -> Mistake:
    rows = tuple(order.index(gate) for gate in "ifgo")
    reordered = changed(reference, partial(gru_cell.reordered, rows))
    return known("gate-order-{order}", reordered, order=order, gates=", ".join(order), whose=whose)


MISTAKES = [
    _gate_order("iofg", "ONNX"),
    _gate_order("igfo", "TensorFlow 1 and Haiku"),
    _gate_order("ifog", "Caffe2"),
    switched("forget-bias-added", reference),
    known("initial-cell-ignored", altered(reference, c0=lambda c0: 0 * c0)),
    known("initial-states-swapped", changed(reference, lambda h0, c0, **_: {"h0": c0, "c0": h0})),
    known("final-states-swapped", layer.changed_result(reference, lambda h, c, **_: {"h": c, "c": h})),
    known("cell-state-not-frozen", partial(reference, slip="c-keeps-changing")),
    *gru_cell.weight_mistakes(reference, gates=4),
    switched("fast-tanh", reference),
    *layer.mistakes(reference),
]

SPEC = Spec(
    name="lstm",
    family="gru",
    summary="A forward, reverse or bidirectional LSTM layer over padded sequences",
    inputs=partial(layer.inputs, 4, ["h0", "c0"]),
    reference=reference,
    outputs=layer.outputs,
    gradients=layer.gradients,
    domain=domain,
    batch_axes=layer.batch_axes,
    cases=[
        *CASES,
        NAN_PADDING,
        *in_every_dtype(SIZES),
        *gradient_cases([*CASES, *in_every_dtype([NAN_PADDING], SINGLE), REVERSE_NAN_PADDING, *SIZES]),
        Case("features-do-not-match", kind="invalid", dtypes=SINGLE, edit=lambda a: {"x": a["x"][..., :-1]}),
        *layer.open_cases(reference),
    ],
    mistakes=MISTAKES,
    rare_mistakes=[
        switched("gates-coupled", reference),
        switched("output-from-old-cell", reference),
        *layer.rare_mistakes(reference),
    ],
    space=layer.SPACE,
    tags=layer.tags,
)
