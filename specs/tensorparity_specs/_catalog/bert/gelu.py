"""x Φ(x), with Φ through erf."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from tensorparity_core.dtypes import WIDE
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._domain import shapes
from tensorparity_specs._draw import Draw, with_outliers
from tensorparity_specs._spec import Arguments, Case, Output, Spec, gradient_cases, in_every_dtype, known
from tensorparity_specs._steps import activation, constant, step


def reference(fp: Arithmetic, x: Value) -> Value:
    return activation(fp, "activation", partial(erf_form, fp), x)


def erf_form(fp: Arithmetic, x: Value) -> Value:
    erf = step(fp, "erf", fp.erf(fp(x / constant(fp, "root of 2", math.sqrt(2)))))
    return fp(0.5 * x * fp(1 + erf))


def tanh_form(fp: Arithmetic, x: Value) -> Value:
    cubic = fp(x + fp(constant(fp, "cubic coefficient", 0.044715) * fp(x**3)))
    return fp(0.5 * x * fp(1 + fp.tanh(fp(constant(fp, "tanh slope", math.sqrt(2 / math.pi)) * cubic))))


def sigmoid_form(fp: Arithmetic, x: Value) -> Value:
    return fp(x * fp.sigmoid(fp(constant(fp, "sigmoid slope", 1.702) * x)))


RANGES = {  # mean and spread
    "unit": (0.0, 1.5),
    "small": (0.0, 0.01),
    "tiny": (0.0, 1e-6),
    "negative-tail": (-3.5, 0.4),
    "positive-tail": (3.5, 0.4),
    "large": (0.0, 8.0),
    "saturating": (0.0, 150.0),
    "huge": (0.0, 1e15),
}


def domain(**arguments: Any) -> Iterator[str]:
    yield from shapes(arguments, x="... H")


def inputs(draw: Draw, rows: int = 5, width: int = 33, rank: int = 2, values: str = "unit") -> Arguments:
    mean, scale = RANGES["unit" if values == "outliers" else values]
    x = draw.normal(*(2, 3, rows, width)[-rank:], mean=mean, scale=scale)
    if values == "unit" and x.size > 8:
        x.flat[3] = 0
    return {"x": with_outliers(x) if values == "outliers" else x}


def tags(values: str = "unit", **_: Any) -> list[str]:
    return [] if values == "unit" else [values]


CASES = [
    Case("matrix"),
    Case("vector", {"rank": 1, "width": 131}),
    Case("one-element", {"rank": 1, "width": 1}, dtypes=WIDE),
    *(Case(values, {"values": values}) for values in ("small", "positive-tail", "large", "saturating")),
    Case("tiny", {"values": "tiny"}, dtypes=["float64", "float32", "bfloat16"]),
    Case("negative-tail", {"values": "negative-tail"}, dtypes=WIDE),
    Case("huge", {"values": "huge"}, dtypes=["float64", "float32", "bfloat16"]),
    Case("outliers", {"values": "outliers"}),
]
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("four-axes", {"rank": 4, "rows": 3, "width": 3}, dtypes=["float32"]),
    Case("many-rows", {"rows": 67, "width": 3}, dtypes=["float32"]),
    Case("rows-past-512", {"rows": 531, "width": 5}, dtypes=[]),
    Case("features-past-4096", {"rows": 2, "width": 4099}, dtypes=[]),
    Case("elements-past-65536", {"rows": 17, "width": 3901}, dtypes=[]),
]

ELEMENTWISE = Output(("...", "feature"), noise_axes=())

SPEC = Spec(
    name="gelu",
    family="bert",
    summary="GELU in its erf form",
    inputs=inputs,
    reference=reference,
    outputs=lambda **_: ELEMENTWISE,
    gradients=lambda **_: {"x": ELEMENTWISE},
    domain=domain,
    batch_axes=lambda **_: {"x": 0},
    cases=[*CASES, *in_every_dtype(SIZES), *gradient_cases([*CASES, *SIZES])],
    mistakes=[
        known("tanh-gelu", tanh_form),
        known("sigmoid-gelu", sigmoid_form),
    ],
    space={"rows": range(1, 70), "width": range(1, 140), "rank": range(1, 5), "values": list(RANGES)[:-1]},
    tags=tags,
)
