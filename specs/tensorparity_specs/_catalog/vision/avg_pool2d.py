"""The mean of each window. pooling.py says where the windows lie.

With `count_include_pad`, the padding counts as zeros. What a window covers beyond the padding, under `ceil_mode`, never
counts.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from autograd.tracer import getval

from tensorparity_core.dtypes import SINGLE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.vision import pooling
from tensorparity_specs._catalog.vision.pooling import CEIL, PADDED
from tensorparity_specs._catalog.vision.windows import IMAGE, Pair
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Spec, forced, gradient_cases, in_every_dtype, known, switched
from tensorparity_specs._steps import step


def reference(
    fp: Arithmetic,
    x: Value,
    kernel: Pair,
    stride: Pair,
    padding: Pair,
    ceil_mode: bool,
    count_include_pad: bool,
    slip: str = "",
) -> Value:
    windows = pooling.windows_of(x, kernel, stride, padding, ceil_mode, slip)

    def counted(axis: int, margin: int) -> Array:
        starts = np.arange(windows.count[axis]) * stride[axis] - windows.before[axis]
        ends = np.minimum(starts + kernel[axis], windows.size[axis] + margin)
        return np.asarray(np.maximum(ends - np.maximum(starts, -margin), 0))

    pixels = np.outer(counted(0, 0), counted(1, 0))
    divisors = np.outer(counted(0, padding[0]), counted(1, padding[1])) if count_include_pad else pixels
    if "divided-by-kernel" in slip or ("overhang-counted" in slip and count_include_pad):
        divisors = np.full_like(divisors, np.prod(kernel))
    if "count-stops-at-256" in slip:
        divisors = np.minimum(divisors, 256)
    sums = step(fp, "sums", pooling.sums(fp, x, windows))
    means = fp(sums / divisors)
    if "backward-divides-by-kernel" in slip and count_include_pad:
        wrong = fp(sums / np.prod(kernel))
        means = wrong - getval(wrong) + getval(means)
    return means * np.where(pixels > 0, 1.0, np.nan)


def inputs(
    draw: Draw,
    batch: int = 2,
    channels: int = 3,
    height: int = 8,
    width: int = 10,
    kernel: Pair = (3, 3),
    stride: Pair = (2, 2),
    padding: Pair = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    values: str = "unit",
) -> Arguments:
    shared = pooling.inputs(draw, batch, channels, height, width, kernel, stride, padding, ceil_mode, values)
    return {**shared, "count_include_pad": count_include_pad}


def tags(count_include_pad: bool = True, **options: Any) -> Iterator[str]:
    yield "padding-counts" if count_include_pad else "padding-left-out"
    yield from pooling.tags(**options)


def _both_ways(cases: list[Case]) -> Iterator[Case]:
    """Where a window can leave the image, the case comes with the padding left out too."""
    for case in cases:
        yield case
        if "values" not in case.options and ("padding" in case.options or "ceil_mode" in case.options):
            yield replace(case, name=f"{case.name}-uncounted", options={**case.options, "count_include_pad": False})


CASES = [
    *_both_ways(pooling.CASES),
    Case("pixels-ceil-padded", {**CEIL, **PADDED, "values": "pixels"}, dtypes=["float16", "bfloat16"]),
]
MISTAKES = [
    known("padding-always-counted", forced(reference, count_include_pad=True)),
    known("padding-never-counted", forced(reference, count_include_pad=False)),
    switched("overhang-counted", reference),
    switched("divided-by-kernel", reference),
    switched("count-stops-at-256", reference),
    switched("backward-divides-by-kernel", reference),
    *pooling.mistakes(reference),
]

SPEC = Spec(
    name="avg_pool2d",
    family="vision",
    summary="The mean of each window, with padding that counts or does not, and ceil mode",
    inputs=inputs,
    reference=reference,
    outputs=lambda **a: replace(IMAGE, judged=pooling.without_nan(**a)),
    gradients=lambda **_: {"x": IMAGE},
    domain=pooling.domain,
    batch_axes=lambda **_: {"x": 0},
    cases=[
        *CASES,
        *in_every_dtype(pooling.SIZES),
        Case("global-past-512", {"height": 24, "width": 24, "kernel": [24, 24]}, dtypes=["bfloat16"]),
        *gradient_cases([*CASES, *pooling.SIZES]),
        pooling.NO_STRIDE,
        Case(
            "nan-in-window",
            {"stride": [3, 3]},
            kind="open",
            dtypes=SINGLE,
            edit=pooling.with_nan,
            conventions={"NaN": reference},
        ),
    ],
    mistakes=MISTAKES,
    space={**pooling.SPACE, "count_include_pad": [True, False]},
    tags=tags,
)
