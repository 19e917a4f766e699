"""x / sqrt(mean(x^2) + eps) * weight, over the last axis."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import autograd.numpy as anp

from tensorparity_core.dtypes import SINGLE
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog import normalising
from tensorparity_specs._domain import shapes, within
from tensorparity_specs._draw import Draw, with_outliers
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Output,
    Spec,
    altered,
    changed,
    forced,
    gradient_cases,
    in_every_dtype,
    known,
    switched,
)
from tensorparity_specs._steps import along, constant, step


def reference(fp: Arithmetic, x: Value, weight: Value, eps: float, slip: str = "") -> Value:
    normal = along(fp, "normalisation", partial(_normalised, fp, eps, slip), x, "rows features")
    return fp(step(fp, "normalised input", normal) * fp.broadcast(weight, x.shape))


def _normalised(fp: Arithmetic, eps: float, slip: str, x: Value) -> Value:
    width, eps = x.shape[-1], constant(fp, "epsilon", eps)
    squared = x
    if "mean-subtracted" in slip or "variance-for-mean-square" in slip:
        squared = fp(x - fp.broadcast(fp(fp.sum(x) / width), x.shape))
    total = step(fp, "sum of squares", fp.sum(step(fp, "squares", fp(squared * squared))))
    count = 1 if "squares-not-averaged" in slip else max(width - 1, 1) if "unbiased-mean-square" in slip else width
    mean_square = step(fp, "mean square", fp(total / count))
    if "eps-outside" in slip:
        root = fp(fp(anp.sqrt(mean_square)) + eps)
    else:
        root = fp(anp.sqrt(anp.maximum(mean_square, eps) if "epsilon-as-floor" in slip else fp(mean_square + eps)))
    return fp((squared if "mean-subtracted" in slip else x) / fp.broadcast(root, x.shape))


def domain(eps: float, **arguments: Any) -> Iterator[str]:
    yield from shapes(arguments, x="... H", weight="H")
    yield from within("eps", eps, 0)


def inputs(
    draw: Draw, rows: int = 5, width: int = 24, rank: int = 2, values: str = "unit", eps: float = 1e-6
) -> Arguments:
    mean, scale = normalising.RANGES["unit" if values == "outliers" else values]
    x = draw.normal(*(2, 3, rows, width)[-rank:], mean=mean, scale=scale)
    return {
        "x": with_outliers(x) if values == "outliers" else x,
        "weight": draw.normal(width, mean=1.0, scale=0.5),
        "eps": eps,
    }


def _zero_row(arguments: Arguments) -> Arguments:
    x = arguments["x"].copy()
    x[1] = 0
    return {"x": x}


NOT_FLOAT16 = ["float64", "float32", "bfloat16"]
CASES = [
    Case("matrix"),
    Case("three-axes", {"rank": 3, "width": 7, "eps": 1e-5}),
    Case("large-epsilon", {"eps": 0.25}),
    Case("very-large-epsilon", {"eps": 4.0}),
    Case("small", {"values": "small", "eps": 4e-4}),
    Case("tiny", {"values": "tiny", "eps": 1e-10}, dtypes=NOT_FLOAT16),
    Case("large", {"values": "large"}),
    Case("offset", {"values": "offset"}),
    Case("outliers", {"values": "outliers", "rows": 3, "width": 768}),
    Case("zero-row", {"eps": 1e-3}, edit=_zero_row, dtypes=SINGLE),
]
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("vector", {"rank": 1}, dtypes=SINGLE),
    Case("four-axes", {"rank": 4, "rows": 3, "width": 3, "eps": 1e-3}, dtypes=SINGLE),
    Case("equal-sizes", {"rows": 8, "width": 8}, dtypes=SINGLE),
    Case("one-feature", {"width": 1, "eps": 0.25}, dtypes=SINGLE),
    Case("many-rows", {"rows": 275, "width": 9}, dtypes=SINGLE),
    Case("many-features", {"rows": 1, "width": 131}, dtypes=SINGLE),
    Case("features-past-4096", {"rows": 2, "width": 4099}, edit=normalising.drifting, dtypes=[]),
]

EPSILONS = {"1e-5": "ONNX and Llama 2", "1e-6": "Flax, Keras and T5", "1.1920929e-7": "torch in float32"}
MISTAKES = [
    *normalising.epsilon_mistakes(reference, "RMSNorm", EPSILONS, "mean(x^2)"),
    switched("mean-subtracted", reference),
    switched("variance-for-mean-square", reference),
    switched("squares-not-averaged", reference),
    switched("unbiased-mean-square", reference),
    known("weight-plus-one", altered(reference, weight=lambda weight: weight + 1)),
]

SPEC = Spec(
    name="rms_norm",
    family="decoder",
    summary="Root-mean-square normalisation over the last axis",
    inputs=inputs,
    reference=reference,
    outputs=lambda **_: Output(("...", "feature")),
    gradients=lambda **_: {"x": Output(("...", "feature")), "weight": Output(["feature"])},
    domain=domain,
    batch_axes=lambda x, **_: {"x": 0} if x.ndim > 1 else {},
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        *gradient_cases([*CASES, *SIZES]),
        Case("weight-too-short", kind="invalid", dtypes=SINGLE, edit=lambda a: {"weight": a["weight"][:-5]}),
        Case(
            "zero-row-without-epsilon",
            {"eps": 0.0},
            kind="open",
            dtypes=SINGLE,
            edit=_zero_row,
            conventions={"NaN": reference, "zeros": forced(reference, eps=1e-30)},
        ),
    ],
    mistakes=MISTAKES,
    rare_mistakes=[
        switched("epsilon-as-floor", reference, under_root="mean(x^2)"),
        known("epsilon-added-to-sum", changed(reference, lambda x, eps, **_: {"eps": eps / x.shape[-1]})),
        known(
            "weight-before-normalising",
            changed(reference, lambda x, weight, **_: {"x": x * weight, "weight": anp.ones(weight.shape)}),
        ),
    ],
    space={
        "rows": range(1, 70),
        "width": range(2, 140),
        "rank": range(1, 5),
        "values": ["unit", "small", "large", "offset"],
        "eps": [1e-6, 1e-5, 1e-3, 0.25],
    },
    tags=normalising.tags,
)
