"""(x - mean) / sqrt(variance + eps) * weight + bias, over each run of C / groups channels of one example.

The variance is the biased one. weight and bias are for each channel, which is axis 1.
"""

from collections.abc import Iterator
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_core.dtypes import SINGLE, WIDE
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog import normalising
from tensorparity_specs._catalog.vision import channels as by_channel
from tensorparity_specs._domain import shapes, within
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Spec,
    changed,
    forced,
    gradient_cases,
    in_every_dtype,
    known,
    switched,
)


def reference(fp: Arithmetic, x: Value, weight: Value, bias: Value, groups: int, eps: float, slip: str = "") -> Value:
    batch, channels = x.shape[:2]
    parts = x.reshape(batch, groups, channels // groups, -1)
    order, together = (0, 1, 2, 3), 2  # the statistics are over the last `together` of these axes
    if "groups-interleaved" in slip:
        parts, order = x.reshape(batch, channels // groups, groups, -1), (0, 2, 1, 3)
    elif "statistics-over-batch" in slip:
        order, together = (1, 0, 2, 3), 3
    elif "statistics-of-each-pixel" in slip:
        order, together = (0, 1, 3, 2), 1
    rows = anp.transpose(parts, order)
    normal = normalising.normalised(fp, eps, slip, rows.reshape(*rows.shape[:-together], -1)).reshape(rows.shape)
    return by_channel.scaled_and_shifted(fp, anp.transpose(normal, np.argsort(order)).reshape(x.shape), weight, bias)


def domain(groups: int, eps: float, **a: Any) -> Iterator[str]:
    yield from shapes(a, x="N C ...", weight="C", bias="C")
    yield from within("groups", groups, 1)
    yield from within("eps", eps, 0)
    if a["x"].shape[1] % groups:
        yield f"x has {a['x'].shape[1]} channels on axis 1, which {groups} groups do not divide"


def inputs(
    draw: Draw,
    batch: int = 3,
    groups: int = 2,
    channels: int = 3,
    height: int = 3,
    width: int = 5,
    rank: int = 4,
    values: str = "unit",
    eps: float = 1e-5,
) -> Arguments:
    """`channels` are those of one group."""
    shape = by_channel.shape(batch, groups * channels, height, width, rank)
    return {**by_channel.inputs(draw, shape, values), "groups": groups, "eps": eps}


CASES = [
    Case("images"),
    Case("one-group", {"groups": 1, "eps": 1e-6}, dtypes=SINGLE),
    Case("one-channel-each", {"groups": 5, "channels": 1}, dtypes=SINGLE),
    Case("large-epsilon", {"eps": 2.0}),
    Case("small", {"values": "small", "eps": 4e-4}),
    Case("tiny", {"values": "tiny", "eps": 1e-10}, dtypes=[*WIDE, "bfloat16"]),
    Case("large", {"values": "large"}, dtypes=["float32", "float16"]),
    Case("offset", {"values": "offset"}, dtypes=SINGLE),
    Case("large-mean", {"values": "large-mean"}, dtypes=WIDE),
    Case("constant", {"values": "constant", "eps": 1e-3}, dtypes=SINGLE),
]
SMALL = {"batch": 1, "channels": 2, "height": 2, "width": 2}
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("matrix", {"rank": 2, "groups": 4, "eps": 1e-3}, dtypes=WIDE),
    Case("sequences", {"rank": 3, "groups": 3, "channels": 2}, dtypes=SINGLE),
    Case("volumes", {"rank": 5}, dtypes=SINGLE),
    Case("equal-sizes", {"batch": 4, "channels": 2, "height": 4, "width": 4}, dtypes=SINGLE),
    Case("one-pixel", {"channels": 5, "height": 1, "width": 1}, dtypes=SINGLE),
    Case("many-images", {**SMALL, "batch": 67}, dtypes=SINGLE),
    Case("many-groups", {**SMALL, "groups": 67}, dtypes=SINGLE),
    Case("many-channels", {**SMALL, "channels": 67}, dtypes=[]),
    Case("many-rows", {**SMALL, "height": 67}, dtypes=[]),
    Case("many-columns", {**SMALL, "width": 275}, edit=normalising.drifting, dtypes=SINGLE),
]


def _with_groups(change: Any) -> Any:
    return changed(reference, lambda x, groups, **_: {"groups": change(x.shape[1], groups)})


EPSILONS = {"1e-3": "Keras", "1e-5": "torch, Paddle, MindSpore, Caffe2 and ONNX", "1e-6": "Flax"}
MISTAKES = [
    *normalising.norm_mistakes(reference, "GroupNorm", EPSILONS),
    switched("groups-interleaved", reference),
    switched("statistics-over-batch", reference),
    switched("statistics-of-each-pixel", reference),
    known("groups-read-as-size", _with_groups(lambda channels, groups: channels // groups)),
    known("statistics-of-each-channel", _with_groups(lambda channels, _: channels)),
    known("groups-ignored", _with_groups(lambda *_: 1)),
    normalising.bias_dropped(reference),
]

SPEC = Spec(
    name="group_norm",
    family="vision",
    summary="Group normalisation, over runs of channels",
    inputs=inputs,
    reference=reference,
    outputs=lambda x, **_: by_channel.layout(x, with_batch=False),
    gradients=lambda x, **_: by_channel.gradients(x, with_batch=False),
    domain=domain,
    batch_axes=lambda **_: {"x": 0},
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        # As in a diffusion model. Half precision drowns a sum of so many terms.
        Case("large-group", {"batch": 1, "groups": 1, "channels": 10, "height": 64, "width": 66}, dtypes=SINGLE),
        *gradient_cases([*CASES, *SIZES]),
        by_channel.WEIGHT_TOO_SHORT,
        Case("groups-do-not-divide", kind="invalid", dtypes=SINGLE, edit=lambda _: {"groups": 4}),
        Case(
            "constant-without-epsilon",
            {"values": "constant", "eps": 0.0, "channels": 2, "height": 2, "width": 2},
            kind="open",
            dtypes=SINGLE,
            conventions={"NaN": reference, "the bias": forced(reference, eps=1.0)},
        ),
    ],
    mistakes=MISTAKES,
    rare_mistakes=normalising.rare_norm_mistakes(reference),
    space={
        "batch": range(1, 5),
        "groups": range(1, 9),
        "channels": range(2, 9),
        "height": range(1, 9),
        "width": range(1, 9),
        "rank": [4, 2, 3, 5],
        "values": ["unit", "small", "large", "offset"],
        "eps": [1e-5, 1e-6, 1e-3, 0.25],
    },
    tags=normalising.tags,
)
