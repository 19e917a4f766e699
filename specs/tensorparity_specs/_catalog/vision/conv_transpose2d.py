"""The transpose of conv2d: each input pixel adds a copy of the kernel to the result, `stride` pixels from the next.

`padding` is cut from both sides of the result, and `output_padding` gives some of it back at the end. So a side is
(size - 1) * stride - 2 * padding + (k - 1) * dilation + 1 + output_padding long.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from tensorparity_core.dtypes import SINGLE, WIDE
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.vision import filters
from tensorparity_specs._catalog.vision.windows import IMAGE, Pair, Windows, draw_image, reach, spread
from tensorparity_specs._domain import affordable, integers, shapes
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Spec, forced, gradient_cases, in_every_dtype, known, switched
from tensorparity_specs._steps import step


def reference(
    fp: Arithmetic,
    x: Value,
    weight: Value,
    bias: Value,
    stride: Pair,
    padding: Pair,
    output_padding: Pair,
    dilation: Pair,
    groups: int,
    slip: str = "",
) -> Value:
    kernel = weight.shape[2:]
    size = _size(x.shape[2:], kernel, stride, padding, output_padding, dilation)
    cut = np.array(padding)
    if "output-padding-at-start" in slip:
        cut -= output_padding
    elif "cut-as-same" in slip:
        cut = np.maximum(2 * cut - output_padding, 0) // 2
    elif "padding-cut-from-end" in slip:
        cut *= 0
    windows = Windows(size, x.shape[2:], kernel, stride, list(cut), dilation)
    y = spread(x, weight, windows, groups, fp)
    inside = np.outer(*(np.arange(size[axis]) < size[axis] - output_padding[axis] for axis in (0, 1)))
    y = step(fp, "sums of products", y * inside if "output-padding-blank" in slip else y)
    y = filters.with_bias(fp, y, bias, terms=len(weight) // groups * windows.overlap)
    return y * inside if "output-padding-after-bias" in slip else y


def _size(size: Pair, kernel: Pair, stride: Pair, padding: Pair, output_padding: Pair, dilation: Pair) -> list[int]:
    span = reach(kernel, dilation)
    return [(size[n] - 1) * stride[n] - 2 * padding[n] + span[n] + output_padding[n] for n in (0, 1)]


def domain(padding: Pair, output_padding: Pair, **a: Any) -> Iterator[str]:
    yield from shapes(a, x="N C H W", weight="C Og kH kW", bias="O")
    yield from filters.settings(**a)
    yield from integers("padding", padding, 2, 0)
    yield from integers("output_padding", output_padding, 2, 0)
    x, weight, groups = a["x"], a["weight"], a["groups"]
    yield from shapes(a, {"O": weight.shape[1] * groups}, bias="O")
    if len(weight) % groups:
        yield f"x has {len(weight)} channels, which {groups} groups do not divide"
    if (np.maximum(a["stride"], a["dilation"]) <= output_padding).any():
        yield f"output_padding is {output_padding}, and must be below the stride or the dilation"
    size = _size(x.shape[2:], weight.shape[2:], a["stride"], padding, output_padding, a["dilation"])
    if min(size) < 1:
        yield f"padding is {padding}, which leaves nothing of the result"
    yield from affordable("the result", len(x), weight.shape[1] * groups, *size)


def inputs(
    draw: Draw,
    batch: int = 2,
    channels: int = 3,
    outputs: int = 4,
    height: int = 4,
    width: int = 5,
    kernel: Pair = (3, 3),
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    output_padding: Pair = (0, 0),
    dilation: Pair = (1, 1),
    groups: int = 1,
    bias: bool = True,
    values: str = "unit",
) -> Arguments:
    """`channels` and `outputs` are those of one group. Both paddings shrink to what the other options allow."""
    uncut = np.array(_size((height, width), kernel, stride, (0, 0), (0, 0), dilation))
    return {
        "x": draw_image(draw, (batch, channels * groups, height, width), values),
        "weight": draw.normal(channels * groups, outputs, *kernel, scale=channels**-0.5),
        "bias": filters.draw_bias(draw, outputs * groups, values) if bias else None,
        "stride": list(stride),
        "padding": np.minimum(padding, (uncut - 1) // 2).tolist(),
        "output_padding": np.minimum(output_padding, np.maximum(stride, dilation) - 1).tolist(),
        "dilation": list(dilation),
        "groups": groups,
    }


DOUBLING = {"stride": [2, 2], "padding": [1, 1], "output_padding": [1, 1]}


def _cases() -> Iterator[Case]:
    yield Case("doubling", DOUBLING)
    yield Case("doubling-even-kernel", {"kernel": [4, 4], "stride": [2, 2], "padding": [1, 1], "bias": False})
    yield Case("uneven", {"kernel": [3, 4], "stride": [2, 3], "padding": [0, 2], "output_padding": [1, 2]})
    yield Case("dilated", {"dilation": [2, 3], "padding": [1, 2]})
    yield Case("grouped", {**DOUBLING, "groups": 2})
    yield Case("plain", {"kernel": [2, 3], "bias": False}, dtypes=SINGLE)
    yield Case("pointwise-grouped", {"kernel": [1, 1], "groups": 2, "padding": [1, 0]}, dtypes=SINGLE)
    yield Case("no-overlap", {"kernel": [2, 2], "stride": [2, 2]}, dtypes=SINGLE)
    yield Case("stride-past-kernel", {"kernel": [2, 1], "stride": [3, 4], "output_padding": [0, 3]}, dtypes=SINGLE)
    yield Case("padding-past-kernel", {"stride": [3, 2], "padding": [4, 3], "output_padding": [2, 0]}, dtypes=SINGLE)
    yield Case("output-padding-by-dilation", {"dilation": [2, 3], "output_padding": [1, 2]}, dtypes=SINGLE)
    kinds: dict[str, Arguments] = {"": {}, "-grouped": {"groups": 2}, "-depthwise": {"groups": 3, "channels": 1}}
    for extra, kind in product(["", "-output-padding"], kinds):
        options = {**kinds[kind], "kernel": [3, 2], "stride": [2, 3], "dilation": [2, 2], "padding": [2, 1]}
        yield Case(
            f"strided-dilated{extra}{kind}", {**options, "output_padding": [1, 2] if extra else [0, 0]}, dtypes=SINGLE
        )
    yield Case("tiny", {**DOUBLING, "values": "tiny"}, dtypes=WIDE)
    yield Case("outliers", {**DOUBLING, "values": "outliers"}, dtypes=SINGLE)


CASES = list(_cases())
SMALL = {**DOUBLING, "batch": 1, "height": 2, "width": 3}
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("equal-sizes", {"batch": 3, "outputs": 3, "height": 3, "width": 3, "padding": [1, 1]}, dtypes=SINGLE),
    Case("one-pixel", {"batch": 1, "channels": 1, "outputs": 1, "height": 1, "width": 1}, dtypes=SINGLE),
    Case("many-images", {**SMALL, "batch": 67, "channels": 2, "outputs": 2}, dtypes=SINGLE),
    Case("many-channels", {**SMALL, "channels": 67, "outputs": 69}, dtypes=SINGLE),
    Case("many-rows", {**SMALL, "height": 67}, dtypes=SINGLE),
    Case("many-columns", {**SMALL, "width": 131}, dtypes=[]),
    Case("many-pixels", {**SMALL, "channels": 2, "outputs": 1, "height": 34, "width": 35}, dtypes=SINGLE),
    Case("many-groups", {**SMALL, "groups": 19, "channels": 2, "outputs": 1}, dtypes=[]),
    Case("tall-kernel", {**SMALL, "channels": 1, "kernel": [65, 2]}, dtypes=[]),
    Case("wide-kernel", {**SMALL, "channels": 1, "kernel": [2, 66]}, dtypes=[]),
]

MISTAKES = [
    switched("output-padding-at-start", reference),
    switched("output-padding-blank", reference),
    switched("output-padding-after-bias", reference),
    known("output-padding-ignored", forced(reference, output_padding=[0, 0])),
    switched("cut-as-same", reference),
    switched("padding-cut-from-end", reference),
    *filters.mistakes(reference, "[C, O / groups, kH, kW]"),
]

SPEC = Spec(
    name="conv_transpose2d",
    family="vision",
    summary="Two-dimensional transposed convolution, with strides, dilation, groups and output padding",
    inputs=inputs,
    reference=reference,
    outputs=lambda **_: IMAGE,
    gradients=lambda **_: filters.gradients("input", "output"),
    domain=domain,
    batch_axes=lambda **_: {"x": 0},
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        *gradient_cases([*CASES, *SIZES]),
        filters.BIAS_TOO_SHORT,
        Case(
            "output-padding-past-stride",
            DOUBLING,
            kind="open",
            dtypes=SINGLE,
            edit=lambda _: {"output_padding": [2, 3]},
            conventions={"extends the result": reference},
        ),
    ],
    mistakes=MISTAKES,
    space={
        "batch": range(1, 4),
        "channels": range(1, 20),
        "outputs": range(1, 20),
        "height": range(1, 12),
        "width": range(1, 12),
        "kernel": [[1, 1], [3, 3], [2, 2], [1, 3], [4, 4], [4, 5]],
        "stride": [[1, 1], [2, 2], [1, 2], [3, 1], [4, 3]],
        "padding": [[0, 0], [1, 1], [2, 1], [0, 3]],
        "output_padding": [[0, 0], [1, 1], [0, 2], [3, 1]],
        "dilation": [[1, 1], [2, 2], [1, 3]],
        "groups": range(1, 4),
        "bias": [False, True],
        "values": ["unit", "tiny", "pixels", "outliers"],
    },
    tags=filters.tags,
)
