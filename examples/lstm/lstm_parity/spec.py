"""A forward LSTM over padded sequences, from zero states. Gates are stacked i, f, g, o.

    c' = sigmoid(f) * c + sigmoid(i) * tanh(g)        h' = sigmoid(o) * tanh(c')

Arguments: x [B, T, I], lengths [B], w_ih [4H, I], w_hh [4H, H], bias [4H].
Returns y [B, T, H], judged at valid steps, and the final h and c [B, H].
"""

from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_specs import Arithmetic, Case, Draw, Mistake, Output, Spec, gradient_cases


def reference(
    fp: Arithmetic, x: Any, lengths: Any, w_ih: Any, w_hh: Any, bias: Any, order: str = "ifgo", forget_bias: float = 0
) -> dict[str, Any]:
    size = w_hh.shape[1]
    h = c = np.zeros((len(x), size))
    y = []
    for t in range(x.shape[1]):
        stacked = fp(fp.linear(x[:, t], w_ih, bias) + fp.matmul(h, w_hh.T))
        gate = {name: stacked[:, n * size : (n + 1) * size] for n, name in enumerate(order)}
        new_c = fp(fp(fp.sigmoid(gate["f"] + forget_bias) * c) + fp(fp.sigmoid(gate["i"]) * fp.tanh(gate["g"])))
        new_h = fp(fp.sigmoid(gate["o"]) * fp.tanh(new_c))
        live = (t < lengths)[:, None]
        h, c = anp.where(live, new_h, h), anp.where(live, new_c, c)
        y.append(h)
    return {"y": anp.stack(y, axis=1), "h": h, "c": c}


def lengths_ignored(fp: Arithmetic, x: Any, lengths: Any, **weights: Any) -> dict[str, Any]:
    return reference(fp, x, np.full_like(lengths, x.shape[1]), **weights)


def inputs(
    draw: Draw, batch: int = 4, steps: int = 6, features: int = 5, hidden: int = 7, lengths: str = "ragged"
) -> dict[str, Any]:
    return {
        "x": draw.normal(batch, steps, features),
        "lengths": draw.lengths(lengths, batch, steps),
        "w_ih": draw.weight(4 * hidden, features),
        "w_hh": draw.weight(4 * hidden, hidden),
        "bias": draw.normal(4 * hidden, scale=0.5),
    }


def outputs(x: Any, lengths: Any, **_: Any) -> dict[str, Output]:
    valid = (np.arange(x.shape[1]) < lengths[:, None])[..., None]
    state = Output(("batch", "hidden"))
    return {"y": Output(("batch", "time", "hidden"), judged=valid, padding=~valid), "h": state, "c": state}


CASES = [
    Case("ragged", tags=["ragged"]),
    Case("full", {"lengths": "full"}, dtypes=["float32"]),
    Case("equal-sizes", {"batch": 5, "steps": 5, "hidden": 5}, dtypes=["float32"], tags=["ragged"]),
    Case("many-rows", {"batch": 67, "lengths": "short"}, dtypes=["float32"], tags=["ragged"]),
]

LSTM = Spec(
    name="plain_lstm",
    family="lstm",
    summary="A forward LSTM layer over padded sequences",
    inputs=inputs,
    reference=reference,
    outputs=outputs,
    gradients=lambda **_: {"x": Output(("batch", "time", "input")), "w_hh": Output(("gate", "hidden"))},
    cases=[*CASES, *gradient_cases(CASES)],
    mistakes=[
        Mistake(
            "gate-order",
            "The gates are read as i, o, f, g, which is ONNX's order.",
            "Reorder the blocks of the weights: they arrive as i, f, g, o.",
            partial(reference, order="iofg"),
        ),
        Mistake(
            "forget-bias-added",
            "1 is added to the forget gate, as TensorFlow 1's cells do by default.",
            "Set forget_bias to 0: the bias already holds it.",
            partial(reference, forget_bias=1),
        ),
        Mistake("lengths-ignored", "Every sequence runs over all steps.", "Freeze finished rows.", lengths_ignored),
    ],
    space={"batch": range(1, 9), "steps": range(1, 9), "features": range(1, 9), "hidden": range(1, 9)},
)
