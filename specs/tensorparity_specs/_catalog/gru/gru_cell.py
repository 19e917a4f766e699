"""One GRU step. Gates are stacked r, z, n.

r = sigmoid(W_ir x + b_ir + W_hr h + b_hr)      z likewise
n = tanh(W_in x + b_in + r * (W_hn h + b_hn))
h' = (1 - z) * n + z * h
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from tensorparity_core.dtypes import WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.gru import shortcuts
from tensorparity_specs._domain import shapes
from tensorparity_specs._draw import Draw, lopsided, with_outliers
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Mistake,
    Output,
    Reference,
    Spec,
    altered,
    changed,
    gradient_cases,
    in_every_dtype,
    known,
    switched,
)
from tensorparity_specs._steps import activation, step

WEIGHT_AXES = {"w_ih": ("gate", "input"), "w_hh": ("gate", "hidden"), "b_ih": ("gate",), "b_hh": ("gate",)}


def reference(
    fp: Arithmetic, x: Value, h: Value, w_ih: Value, w_hh: Value, b_ih: Value, b_hh: Value, slip: str = ""
) -> Value:
    x_r, x_z, x_n = _gates(step(fp, "input projection", fp.linear(x, w_ih, b_ih)))
    h_r, h_z, h_n = _gates(step(fp, "hidden projection", fp.linear(h, w_hh, b_hh)))
    r_input = fp(x_r + h_r)
    if "divides-by-reset" in slip:
        r_input = shortcuts.divided_by_in_backward(r_input, w_hh)
    r = activation(fp, "reset gate", fp.sigmoid, r_input)
    z = activation(fp, "update gate", fp.sigmoid, fp(x_z + h_z))
    if "reset-first" in slip:
        n_input = fp(x_n + _gates(fp.linear(fp(r * h), w_hh, b_hh))[2])
    elif "reset-on-all" in slip:
        n_input = fp(r * fp(x_n + h_n))
    else:
        n_input = fp(x_n + (h_n if "no-reset" in slip else fp(r * h_n)))
    n = activation(fp, "candidate", partial(shortcuts.fast_tanh, fp) if "fast-tanh" in slip else fp.tanh, n_input)
    if "update-flipped" in slip:
        z = fp(1 - z)
    return step(fp, "state", fp(fp(fp(1 - z) * step(fp, "candidate", n)) + fp(z * h)))


def forgetting(
    fp: Arithmetic, x: Value, h: Value, rows: Array, w_ih: Value, w_hh: Value, b_ih: Value, b_hh: Value
) -> Value:
    """The step, with a backward pass that has the right gates but takes h to have been 0 in these rows."""
    x_r, x_z, x_n = _gates(fp.linear(x, w_ih, b_ih))
    h_r, h_z, h_n = _gates(anp.where(rows, fp.linear(h, getval(w_hh), b_hh), fp.linear(h, w_hh, b_hh)))
    r = fp.sigmoid(fp(x_r + h_r))
    z = fp.sigmoid(fp(x_z + h_z))
    n = fp.tanh(fp(x_n + fp(r * h_n)))
    return fp(fp(fp(1 - z) * n) + fp(anp.where(rows, getval(z), z) * h))


def _gates(stacked: Value) -> list[Value]:
    size = stacked.shape[-1] // 3
    return [stacked[..., gate * size : (gate + 1) * size] for gate in range(3)]


def draw_weights(
    draw: Draw, lead: tuple[int, ...], features: int, hidden: int, values: str, gates: int = 3
) -> Arguments:
    bias_scale = 1e-3 if values == "tiny" else 0.5
    b_ih = draw.rng.standard_normal((*lead, gates * hidden)) * bias_scale
    if values == "biased":
        # Every third gate input is past 100, on alternating sides; the others stay sensitive.
        b_ih[..., ::3] += 120 * np.resize([1, -1], b_ih[..., ::3].shape[-1])
        b_ih = draw.rng.permuted(b_ih, axis=-1)
    b_hh = draw.rng.standard_normal(b_ih.shape) * bias_scale
    if values == "cancelling":
        b_ih[..., : 2 * hidden] += 120
        b_hh[..., : 2 * hidden] -= 120
    return {
        "w_ih": draw.weight(*lead, gates * hidden, features),
        "w_hh": draw.weight(*lead, gates * hidden, hidden),
        "b_ih": draw.cast(b_ih),
        "b_hh": draw.cast(b_hh),
    }


def make_lopsided(arguments: Arguments) -> Arguments:
    x, w_ih = arguments["x"], arguments["w_ih"]
    factors = lopsided(x.shape[-1]).astype(x.dtype)
    return {"x": x * factors, "w_ih": w_ih / factors}


def _with_outliers(arguments: Arguments) -> Arguments:
    """Two units of the state are huge, and no gate reads them, so that the other units stay as they were."""
    return {"h": with_outliers(arguments["h"]), "w_hh": with_outliers(arguments["w_hh"], 0)}


SCALES = {  # of the input and of the state
    "unit": (1.0, 0.7),
    "tiny": (1e-3, 1e-3),
    "large": (8.0, 3.0),
    "saturating": (100.0, 0.7),
    "large-state": (1.0, 60.0),
    "biased": (1.0, 0.7),
    "cancelling": (1.0, 0.7),
}


def domain(**arguments: Any) -> Iterator[str]:
    yield from shapes(arguments, x="B I", h="B H", w_ih="3H I", w_hh="3H H", b_ih="3H", b_hh="3H")


def inputs(draw: Draw, batch: int = 3, features: int = 5, hidden: int = 7, values: str = "unit") -> Arguments:
    return {
        "x": draw.normal(batch, features, scale=SCALES[values][0]),
        "h": draw.normal(batch, hidden, scale=SCALES[values][1]),
        **draw_weights(draw, (), features, hidden, values),
    }


def value_tags(values: str = "unit", **_: Any) -> Iterator[str]:
    if values != "unit":
        yield "saturating" if values in ("biased", "large-state") else values


def reordered(order: tuple[int, ...], **arguments: Value) -> Arguments:
    size = arguments["w_hh"].shape[-1]
    rows = np.concatenate([np.arange(size) + gate * size for gate in order])
    return {
        name: arguments[name][..., rows, :] if name.startswith("w") else arguments[name][..., rows]
        for name in WEIGHT_AXES
    }


def _each_gate_transposed(weight: Value, gates: int) -> Value:
    *lead, rows, columns = weight.shape
    if rows != gates * columns:
        return weight
    return anp.swapaxes(weight.reshape(*lead, gates, columns, columns), -1, -2).reshape(weight.shape)


def _reshaped(weight: Value) -> Value:
    return anp.swapaxes(weight.reshape(*weight.shape[:-2], weight.shape[-1], weight.shape[-2]), -1, -2)


def weight_mistakes(right: Reference, gates: int) -> list[Mistake]:
    """The mistakes in reading the weights, which the lstm spec shares."""
    return [
        known("recurrent-weights-transposed", altered(right, w_hh=lambda w_hh: _each_gate_transposed(w_hh, gates))),
        known("input-weights-transposed", altered(right, w_ih=lambda w_ih: _each_gate_transposed(w_ih, gates))),
        known("weights-reshaped", altered(right, w_ih=_reshaped, w_hh=_reshaped), gates=gates),
        known("hidden-bias-dropped", altered(right, b_hh=lambda b_hh: 0 * b_hh)),
        known("input-bias-dropped", altered(right, b_ih=lambda b_ih: 0 * b_ih)),
    ]


def cell_mistakes(right: Reference) -> list[Mistake]:
    """The mistakes in one step, which the gru spec shares."""
    return [
        known(
            "gate-order",
            changed(right, partial(reordered, (1, 0, 2))),
            order="z, r, n, as in Keras and ONNX",
            change="Swap the first two",
            right="as r, z, n",
        ),
        known("gate-order-candidate-second", changed(right, partial(reordered, (0, 2, 1)))),
        known("reset-before-projection", partial(right, slip="reset-first")),
        known("update-gate-flipped", partial(right, slip="update-flipped")),
        *weight_mistakes(right, gates=3),
        known(
            "candidate-bias-dropped", altered(right, b_hh=lambda b_hh: b_hh * np.repeat([1, 1, 0], b_hh.shape[-1] // 3))
        ),
        known(
            "hidden-bias-outside-reset", changed(right, lambda b_ih, b_hh, **_: {"b_ih": b_ih + b_hh, "b_hh": 0 * b_hh})
        ),
        known("biases-swapped", changed(right, lambda b_ih, b_hh, **_: {"b_ih": b_hh, "b_hh": b_ih})),
        switched("fast-tanh", right),
    ]


def rare_cell_mistakes(right: Reference) -> list[Mistake]:
    return [
        known("reset-gate-ignored", partial(right, slip="no-reset")),
        known("reset-gate-on-input-too", partial(right, slip="reset-on-all")),
    ]


CASES = [
    Case("origin-paddle", {"batch": 4, "features": 16, "hidden": 32}, tags=["origin"]),
    Case("odd-sizes"),
    Case("equal-sizes", {"batch": 6, "features": 6, "hidden": 6}),
    Case("one-row", {"batch": 1}),
    Case("all-ones", {"batch": 1, "features": 1, "hidden": 1}, dtypes=WIDE),
    Case("many-rows", {"batch": 67}),
    Case("many-features", {"features": 69}),
    Case("tiny", {"values": "tiny"}, dtypes=WIDE),
    Case("large", {"values": "large"}),
    Case("saturating-inputs", {"batch": 16, "values": "saturating"}, dtypes=WIDE),
    Case("large-state", {"batch": 8, "values": "large-state"}, dtypes=WIDE),
    Case("cancelling-biases", {"values": "cancelling"}, dtypes=WIDE),
    Case("saturating-biases", {"values": "biased"}),
]
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("one-unit", {"batch": 9, "features": 1, "hidden": 1}, dtypes=[]),
    Case("many-units", {"hidden": 65}, dtypes=["float32", "float16"]),
    Case("square-input-weights", {"features": 9, "hidden": 3}, dtypes=[]),
    Case("rows-past-256", {"batch": 275}, dtypes=[]),
    Case("features-past-256", {"features": 275}, dtypes=[]),
    Case("units-past-256", {"batch": 2, "hidden": 259}, dtypes=[]),
    Case("units-past-512", {"batch": 1, "hidden": 515}, dtypes=[]),
]

SPEC = Spec(
    name="gru_cell",
    family="gru",
    summary="One GRU step, with the reset gate after the hidden projection",
    inputs=inputs,
    reference=reference,
    outputs=lambda **_: Output(("batch", "hidden")),
    gradients=lambda **_: {
        "x": Output(("batch", "input")),
        "h": Output(("batch", "hidden")),
        **{name: Output(axes) for name, axes in WEIGHT_AXES.items()},
    },
    domain=domain,
    batch_axes=lambda **_: {"x": 0, "h": 0},
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        Case("outliers", {"hidden": 15}, edit=_with_outliers, tags=["outliers"]),
        Case("lopsided", edit=make_lopsided, tags=["lopsided"], dtypes=["float32"]),
        *gradient_cases([*CASES, *SIZES]),
        Case("empty-batch", {"batch": 0}, kind="open", dtypes=["float32"], conventions={"empty result": reference}),
    ],
    mistakes=[
        *cell_mistakes(reference),
        known("initial-state-ignored", altered(reference, h=lambda h: 0 * h), right="h"),
    ],
    rare_mistakes=rare_cell_mistakes(reference),
    space={"batch": range(1, 70), "features": range(1, 70), "hidden": range(1, 70), "values": list(SCALES)},
    tags=value_tags,
)
