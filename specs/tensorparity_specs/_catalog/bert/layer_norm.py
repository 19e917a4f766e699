"""(x - mean) / sqrt(variance + eps) * weight + bias, over the last axis, with the biased variance."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorparity_core.dtypes import SINGLE, WIDE
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog import normalising
from tensorparity_specs._domain import shapes, within
from tensorparity_specs._draw import Draw, with_outliers
from tensorparity_specs._spec import Arguments, Case, Output, Spec, changed, gradient_cases, in_every_dtype, known
from tensorparity_specs._steps import along, step


def reference(fp: Arithmetic, x: Value, weight: Value, bias: Value, eps: float, slip: str = "") -> Value:
    normal = along(fp, "normalisation", partial(normalising.normalised, fp, eps, slip), x, "rows features")
    return fp(fp(step(fp, "normalised input", normal) * fp.broadcast(weight, x.shape)) + fp.broadcast(bias, x.shape))


OUTLIERS = ("outliers", "outlier-weights")


def domain(eps: float, **arguments: Any) -> Iterator[str]:
    yield from shapes(arguments, x="... H", weight="H", bias="H")
    yield from within("eps", eps, 0)


def inputs(
    draw: Draw,
    rows: int = 5,
    width: int = 24,
    rank: int = 2,
    values: str = "unit",
    eps: float = 1e-12,
    gain: float = 1.0,
) -> Arguments:
    mean, scale = normalising.RANGES["unit" if values in OUTLIERS else values]
    x = draw.normal(*(2, 3, rows, width)[-rank:], mean=mean, scale=scale)
    weight = draw.normal(width, mean=gain, scale=gain / 2)
    return {
        "x": with_outliers(x) if values == "outliers" else x,
        "weight": with_outliers(weight, 2000) if values == "outlier-weights" else weight,
        "bias": draw.normal(width, scale=gain / 2),
        "eps": eps,
    }


def _bias_first(weight: Value, bias: Value, **_: Any) -> Arguments:
    return {"bias": bias * weight}


def _large_bias(arguments: Arguments) -> Arguments:
    return {"bias": np.full_like(arguments["bias"], 30)}


CASES = [
    Case("matrix"),
    Case("three-axes", {"rank": 3, "width": 7, "eps": 1e-5}),
    Case("one-feature", {"width": 1, "eps": 1e-3}, dtypes=SINGLE),
    Case("many-rows", {"rows": 67, "width": 9}),
    Case("many-features", {"rows": 3, "width": 131}),
    Case("large-epsilon", {"eps": 0.25}),
    Case("very-large-epsilon", {"eps": 2.0}, dtypes=WIDE),
    Case("small", {"values": "small"}, dtypes=["float64", "float32", "bfloat16"]),
    Case("small-beside-epsilon", {"values": "small", "eps": 4e-4}),
    Case("tiny", {"values": "tiny"}, dtypes=["float64", "float32", "bfloat16"]),
    Case("large", {"values": "large"}),
    Case("large-weights", {"gain": 300.0}, dtypes=SINGLE, tags=["large"]),
    Case("tiny-weights", {"gain": 1e-7}, dtypes=SINGLE, tags=["tiny"]),
    Case("offset", {"values": "offset"}, dtypes=WIDE),
    Case("large-mean", {"values": "large-mean"}, dtypes=WIDE),
    Case("constant-rows", {"values": "constant", "eps": 1e-3}, dtypes=WIDE),
    Case("outliers", {"values": "outliers", "rows": 3, "width": 768}),
    Case("outlier-weights", {"values": "outlier-weights"}),
]
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    # The result is the bias alone, which must stand out from the noise of half precision.
    Case("one-feature-large-bias", {"width": 1, "eps": 1e-3}, edit=_large_bias, dtypes=[]),
    Case("vector", {"rank": 1}, dtypes=SINGLE),
    Case("four-axes", {"rank": 4, "rows": 3, "width": 3, "eps": 1e-3}, dtypes=SINGLE),
    Case("equal-sizes", {"rows": 8, "width": 8}, dtypes=WIDE),
    Case("one-row", {"rows": 1}, dtypes=SINGLE),
    Case("rows-past-512", {"rows": 531, "width": 9}, dtypes=[]),
    Case("features-past-1024", {"rows": 2, "width": 1275}, dtypes=[]),
    Case("features-past-4096", {"rows": 2, "width": 4099}, edit=normalising.drifting, dtypes=[]),
]

SPEC = Spec(
    name="layer_norm",
    family="bert",
    summary="Layer normalisation over the last axis",
    inputs=inputs,
    reference=reference,
    outputs=lambda **_: Output(("...", "feature")),
    gradients=lambda **_: {"x": Output(("...", "feature")), "weight": Output(["feature"]), "bias": Output(["feature"])},
    domain=domain,
    batch_axes=lambda x, **_: {"x": 0} if x.ndim > 1 else {},
    cases=[*CASES, *in_every_dtype(SIZES), *gradient_cases([*CASES, *SIZES])],
    mistakes=[
        *normalising.norm_mistakes(reference, "LayerNorm"),
        normalising.bias_dropped(reference),
    ],
    rare_mistakes=[
        *normalising.rare_norm_mistakes(reference),
        known("bias-before-weight", changed(reference, _bias_first)),
    ],
    space={
        "rows": range(1, 70),
        "width": range(2, 140),
        "rank": range(1, 5),
        "values": ["unit", "small", "large", "offset"],
        "eps": [1e-5, 1e-12, 1e-3, 0.25],
    },
    tags=normalising.tags,
)
