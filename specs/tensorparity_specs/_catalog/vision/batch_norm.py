"""(x - mean) / sqrt(variance + eps) * weight + bias, for each channel, which is axis 1.

The statistics are the given ones, as in inference, or else the batch's own with the biased variance, as in training.
"""

from collections.abc import Iterator
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_core.dtypes import SINGLE, WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog import normalising
from tensorparity_specs._catalog.vision import channels as by_channel
from tensorparity_specs._domain import shapes, within
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Spec,
    altered,
    changed,
    forced,
    gradient_cases,
    in_every_dtype,
    known,
    switched,
)
from tensorparity_specs._steps import constant, step


def reference(
    fp: Arithmetic, x: Value, weight: Value, bias: Value, mean: Value, variance: Value, eps: float, slip: str = ""
) -> Value:
    if mean is not None:
        normal = _by_given(fp, x, mean, variance, eps, slip)
    elif "statistics-of-each-example" in slip and x.ndim > 2:
        normal = normalising.normalised(fp, eps, slip, x.reshape(*x.shape[:2], -1)).reshape(x.shape)
    else:
        rows = anp.swapaxes(x, 0, 1)
        normal = normalising.normalised(fp, eps, slip, rows.reshape(len(rows), -1))
        normal = anp.swapaxes(normal.reshape(rows.shape), 0, 1)
    return by_channel.scaled_and_shifted(fp, normal, weight, bias)


def _by_given(fp: Arithmetic, x: Value, mean: Value, variance: Value, eps: float, slip: str) -> Value:
    eps = constant(fp, "epsilon", eps)
    spread = fp(fp(anp.sqrt(variance)) + eps) if "eps-outside" in slip else fp(anp.sqrt(fp(variance + eps)))
    # Kernels may fold the mean into the bias, which rounds each element at the mean's size.
    centred = step(fp, "centred input", fp(fp(x) - by_channel.spread(fp, fp(mean), x)))
    return fp(centred / by_channel.spread(fp, spread, x))


def domain(eps: float, **a: Any) -> Iterator[str]:
    yield from shapes(a, x="N C ...", weight="C", bias="C", mean="C", variance="C")
    yield from within("eps", eps, 0)
    if (a["mean"] is None) != (a["variance"] is None):
        yield "mean and variance go together: give both, or neither for the batch's own"
    yield from within("variance", None if a["variance"] is None else a["variance"].astype(np.float64), 0)
    if a["mean"] is None and a["x"].size == a["x"].shape[1]:
        yield "x has one value for each channel, whose own statistics have no standard answer"


def inputs(
    draw: Draw,
    batch: int = 3,
    channels: int = 4,
    height: int = 3,
    width: int = 5,
    rank: int = 4,
    given: bool = False,
    values: str = "unit",
    eps: float = 1e-5,
) -> Arguments:
    """Given statistics are near the batch's own, but far from equal to them."""
    shape = by_channel.shape(batch if given else max(batch, 2), channels, height, width, rank)
    centre, scale = normalising.RANGES[values]
    mean = draw.normal(channels, mean=centre, scale=scale)
    variance = draw.cast(scale**2 * draw.rng.uniform(0.2, 2.0, channels) / (4 if values == "large" else 1))
    return {
        **by_channel.inputs(draw, shape, values),
        "mean": mean if given else None,
        "variance": variance if given else None,
        "eps": eps,
    }


def tags(given: bool = False, **options: Any) -> list[str]:
    return ["given-statistics" if given else "own-statistics", *normalising.tags(**options)]


def _both_ways(*cases: Case) -> list[Case]:
    return [
        Case(f"{case.name}-{way}", {**case.options, "given": way == "given"}, dtypes=case.dtypes)
        for case in cases
        for way in ("own", "given")
    ]


CASES = _both_ways(
    Case("images"),
    Case("matrix", {"rank": 2, "batch": 5, "eps": 1e-3}),
    Case("large-epsilon", {"eps": 2.0}),
    Case("small", {"values": "small", "eps": 4e-4}),
    Case("tiny", {"values": "tiny", "eps": 1e-10}, dtypes=[*WIDE, "bfloat16"]),
    Case("large", {"values": "large"}, dtypes=["float32", "float16"]),
    Case("offset", {"values": "offset"}, dtypes=SINGLE),
    Case("large-mean", {"values": "large-mean"}, dtypes=WIDE),
    Case("constant", {"values": "constant", "eps": 1e-3}, dtypes=SINGLE),
)
SMALL = {"batch": 2, "channels": 2, "height": 2, "width": 2}
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    *_both_ways(
        Case("sequences", {"rank": 3}, dtypes=SINGLE),
        Case("volumes", {"rank": 5}, dtypes=SINGLE),
        Case("equal-sizes", {"batch": 3, "channels": 3, "width": 3}, dtypes=SINGLE),
        Case("many-channels", {**SMALL, "channels": 131}, dtypes=SINGLE),
    ),
    Case("one-value-given", {"given": True, "batch": 1, "channels": 9, "height": 1, "width": 1}, dtypes=SINGLE),
    Case("three-values-own", {"batch": 3, "channels": 9, "height": 1, "width": 1, "eps": 0.25}, dtypes=SINGLE),
    Case("one-channel-own", {"channels": 1}, dtypes=[]),
    Case("many-images-own", {**SMALL, "batch": 67}, dtypes=SINGLE),
    Case("many-rows-own", {**SMALL, "height": 67}, dtypes=[]),
    Case("many-columns-own", {**SMALL, "width": 275}, edit=normalising.drifting, dtypes=SINGLE),
]


def _fresh_statistics(weight: Value, mean: Array | None, **_: Any) -> Arguments:
    return {} if mean is not None else {"mean": np.zeros(weight.shape), "variance": np.ones(weight.shape)}


def _channels_last(fp: Arithmetic, x: Value, **arguments: Any) -> Value:
    axis = -1 if x.shape[1] == x.shape[-1] else 1
    return anp.swapaxes(reference(fp, anp.swapaxes(x, 1, axis), **arguments), 1, axis)


EPSILONS = {"1e-3": "Keras", "1e-5": "torch, Paddle, Flax, MindSpore, Caffe2 and ONNX"}
MISTAKES = [
    *normalising.norm_mistakes(reference, "BatchNorm", EPSILONS),
    known("training-mode", forced(reference, mean=None, variance=None), when="when mean and variance are given"),
    known("fresh-running-statistics", changed(reference, _fresh_statistics)),
    switched("statistics-of-each-example", reference),
    known("variance-read-as-deviation", altered(reference, variance=lambda variance: variance**2)),
    normalising.bias_dropped(reference),
]

SPEC = Spec(
    name="batch_norm",
    family="vision",
    summary="Batch normalisation, by given statistics or by the batch's own",
    inputs=inputs,
    reference=reference,
    outputs=lambda x, **_: by_channel.layout(x, with_batch=True),
    gradients=lambda x, **_: by_channel.gradients(x, with_batch=True),
    domain=domain,
    batch_axes=lambda mean, **_: {} if mean is None else {"x": 0},
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        # Half precision drowns a sum of so many terms.
        Case("many-pixels-own", {"batch": 5, "channels": 2, "height": 64, "width": 66}, dtypes=SINGLE),
        *gradient_cases([*CASES, *SIZES]),
        by_channel.WEIGHT_TOO_SHORT,
        Case(
            "one-value-own",
            {"height": 1, "width": 1},
            kind="open",
            dtypes=SINGLE,
            edit=lambda a: {"x": a["x"][:1]},
            conventions={"the bias": reference, "the input": lambda fp, x, **_: x},
        ),
    ],
    mistakes=MISTAKES,
    rare_mistakes=[
        *normalising.rare_norm_mistakes(reference),
        known("channels-last", _channels_last),
    ],
    space={
        "batch": range(1, 9),
        "channels": range(1, 40),
        "height": range(1, 9),
        "width": range(1, 9),
        "rank": [4, 2, 3, 5],
        "given": [True, False],
        "values": ["unit", "small", "large", "offset"],
        "eps": [1e-5, 1e-3, 0.25],
    },
    tags=tags,
)
