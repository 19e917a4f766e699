"""Cross-correlation over zero padding. "same" gives ceil(size / stride) outputs, with the odd pixel at the end."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from tensorparity_core.dtypes import SINGLE, WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.vision import filters
from tensorparity_specs._catalog.vision.windows import IMAGE, Pair, Windows, correlate, draw_image, reach
from tensorparity_specs._domain import affordable, integers, shapes
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Mistake, Spec, changed, gradient_cases, in_every_dtype, known
from tensorparity_specs._steps import step

Padding = Sequence[int] | str  # top, left, bottom and right, or "same"


def reference(
    fp: Arithmetic, x: Value, weight: Value, bias: Value, stride: Pair, padding: Padding, dilation: Pair, groups: int
) -> Value:
    size, kernel = x.shape[2:], weight.shape[2:]
    sides = _sides(padding, size, reach(kernel, dilation), stride)
    windows = Windows(size, _count(sides, size, reach(kernel, dilation), stride), kernel, stride, sides[:2], dilation)
    y = step(fp, "sums of products", correlate(x, weight, windows, groups, fp))
    return filters.with_bias(fp, y, bias, terms=weight[0].size)


def _overhang(size: Pair, span: Pair, stride: Pair) -> Array:
    """How far the last window of "same" reaches past the image. It is negative where the stride skips the edge."""
    return np.asarray(np.subtract(span, 1) - np.subtract(size, 1) % stride)


def _sides(padding: Padding, size: Pair, span: Pair, stride: Pair) -> list[int]:
    if not isinstance(padding, str):
        return list(padding)
    total = np.maximum(_overhang(size, span, stride), 0)
    return [*total // 2, *total - total // 2]


def _count(sides: Sequence[int], size: Pair, span: Pair, stride: Pair) -> list[int]:
    return [(size[axis] + sides[axis] + sides[axis + 2] - span[axis]) // stride[axis] + 1 for axis in (0, 1)]


def domain(padding: Padding, **a: Any) -> Iterator[str]:
    yield from shapes(a, x="N C H W", weight="O Cg kH kW", bias="O")
    yield from filters.settings(**a)
    if not (isinstance(padding, str) and padding == "same"):
        yield from integers("padding", padding, 4, 0, 'for the top, left, bottom and right, or else "same"')
    x, weight, groups = a["x"], a["weight"], a["groups"]
    if x.shape[1] != weight.shape[1] * groups:
        yield (
            f"x has {x.shape[1]} channels, but weight reads {weight.shape[1]} in each of {groups} groups. "
            "Images are [N, C, H, W], and weight is [O, C / groups, kH, kW]"
        )
    if len(weight) % groups:
        yield f"weight has {len(weight)} output channels, which {groups} groups do not divide"
    span = reach(weight.shape[2:], a["dilation"])
    count = _count(_sides(padding, x.shape[2:], span, a["stride"]), x.shape[2:], span, a["stride"])
    if min(count) < 1:
        yield f"the kernel spans {span} pixels, which do not fit into x's {list(x.shape[2:])} with their padding"
    yield from affordable("the result", len(x), len(weight), *count)


def inputs(
    draw: Draw,
    batch: int = 2,
    channels: int = 3,
    outputs: int = 4,
    height: int = 8,
    width: int = 10,
    kernel: Pair = (3, 3),
    stride: Pair = (1, 1),
    padding: Padding = (0, 0, 0, 0),
    dilation: Pair = (1, 1),
    groups: int = 1,
    bias: bool = True,
    values: str = "unit",
) -> Arguments:
    """`channels` and `outputs` are those of one group. The image grows where no window would fit."""
    size = np.array([height, width])
    if padding != "same":
        size = np.maximum(size, np.subtract(reach(kernel, dilation), np.reshape(padding, (2, 2)).sum(axis=0)))
    return {
        "x": draw_image(draw, (batch, channels * groups, *size), values),
        "weight": draw.normal(outputs * groups, channels, *kernel, scale=(channels * np.prod(kernel)) ** -0.5),
        "bias": filters.draw_bias(draw, outputs * groups, values) if bias else None,
        "stride": list(stride),
        "padding": padding if padding == "same" else list(padding),
        "dilation": list(dilation),
        "groups": groups,
    }


SAME, ONE, UNEVEN = {"padding": "same"}, {"padding": [1, 1, 1, 1]}, {"padding": [1, 0, 3, 2]}
LARGE = {"batch": 1, "channels": 2, "outputs": 1, "height": 67, "width": 69}


def _cases() -> Iterator[Case]:
    yield Case("padded", ONE)
    yield Case("same-strided", {**SAME, "stride": [2, 2]})
    yield Case("same-even-kernel", {**SAME, "kernel": [2, 4], "bias": False})
    yield Case("same-dilated", {**SAME, "dilation": [2, 3]})
    yield Case("uneven-padding", {**UNEVEN, "kernel": [3, 2], "stride": [1, 2]})
    yield Case("grouped", {**ONE, "groups": 2})
    yield Case("depthwise", {**ONE, "groups": 5, "channels": 1, "outputs": 1, "stride": [2, 2]})
    yield Case("depthwise-doubled", {**SAME, "groups": 3, "channels": 1, "outputs": 2}, dtypes=SINGLE)
    yield Case("valid", {"kernel": [2, 3], "bias": False}, dtypes=SINGLE)
    yield Case("same-odd-size", {**SAME, "height": 7, "width": 9, "stride": [2, 2]}, dtypes=SINGLE)
    yield Case("same-stride-past-kernel", {**SAME, "kernel": [2, 1], "stride": [4, 3]})
    yield Case("same-stride-three", {**SAME, "kernel": [5, 4], "stride": [3, 3], "width": 9}, dtypes=SINGLE)
    yield Case("same-kernel-past-image", {**SAME, "kernel": [5, 7], "height": 2, "width": 3}, dtypes=SINGLE)
    yield Case("padding-past-kernel", {"padding": [4, 3, 4, 3]}, dtypes=SINGLE)
    yield Case("stem", {"kernel": [7, 7], "stride": [2, 2], "padding": [3, 3, 3, 3], "height": 16}, dtypes=SINGLE)
    yield Case("patches", {"kernel": [4, 4], "stride": [4, 4], "width": 14}, dtypes=SINGLE)
    yield Case("pointwise-strided", {"kernel": [1, 1], "stride": [2, 2]}, dtypes=SINGLE)
    yield Case("pointwise-grouped", {"kernel": [1, 1], "groups": 2}, dtypes=SINGLE)
    yield Case("pointwise-padded", {**ONE, "kernel": [1, 1], "bias": False}, dtypes=SINGLE)
    # Kernels take other paths for larger layers, so the options come again with those.
    wide: Arguments = {"batch": 1, "channels": 19, "outputs": 17, "height": 7, "width": 9}
    yield Case("wide-odd-size", {**wide, **ONE}, dtypes=SINGLE)
    yield Case("wide-grouped-strided", {**wide, **SAME, "groups": 2, "stride": [2, 2], "width": 10}, dtypes=SINGLE)
    yield Case(
        "large-depthwise-dilated", {**LARGE, **UNEVEN, "groups": 2, "channels": 1, "dilation": [2, 2]}, dtypes=SINGLE
    )
    kinds: dict[str, Arguments] = {"": {}, "-grouped": {"groups": 2}, "-depthwise": {"groups": 3, "channels": 1}}
    paddings: dict[str, Arguments] = {"same": SAME, "uneven": UNEVEN}
    for (name, padding), kind in product(paddings.items(), kinds):
        options = {**padding, **kinds[kind], "kernel": [3, 2], "stride": [2, 3], "dilation": [2, 1]}
        yield Case(f"{name}-strided-dilated{kind}", options, dtypes=SINGLE)
    yield Case("tiny", {**ONE, "values": "tiny"}, dtypes=WIDE)
    yield Case("pixels", {**ONE, "values": "pixels"}, dtypes=["float32", "float16"])
    yield Case("outliers", {**ONE, "values": "outliers"}, dtypes=SINGLE)


CASES = list(_cases())
SMALL = {"batch": 1, "height": 4, "width": 5}
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("equal-sizes", {**ONE, "batch": 3, "outputs": 3, "height": 3, "width": 3}, dtypes=SINGLE),
    Case("one-pixel", {"batch": 1, "outputs": 9, "height": 1, "width": 1, "kernel": [1, 1]}, dtypes=SINGLE),
    Case("one-row-one-channel", {**SAME, "channels": 1, "outputs": 1, "height": 1, "kernel": [1, 3]}, dtypes=SINGLE),
    Case("many-images", {**ONE, **SMALL, "batch": 67, "channels": 2, "outputs": 2}, dtypes=SINGLE),
    Case("many-channels", {**ONE, **SMALL, "channels": 67, "outputs": 69}, dtypes=SINGLE),
    Case("many-groups", {**ONE, **SMALL, "groups": 131, "channels": 1, "outputs": 1}, dtypes=[]),
    Case("many-rows", {**ONE, **SMALL, "height": 131}, dtypes=SINGLE),
    Case("many-columns", {**SAME, **SMALL, "width": 275, "stride": [1, 2]}, dtypes=SINGLE),
    Case("many-pixels", {**ONE, **LARGE}, dtypes=SINGLE),
    Case("tall-kernel", {**SMALL, "channels": 1, "height": 69, "kernel": [65, 1]}, dtypes=[]),
    Case("wide-kernel", {**SAME, **SMALL, "channels": 1, "width": 69, "kernel": [1, 66]}, dtypes=[]),
]


def _same_as(rule: Callable[..., Any]) -> Any:
    """The reference, where "same" pads by `rule(span, right, ...)`: from a window's reach and the right padding."""

    def change(x: Value, weight: Value, stride: Pair, padding: Padding, dilation: Pair, **_: Any) -> Arguments:
        if padding != "same":
            return {}
        span = reach(weight.shape[2:], dilation)
        right = np.array(_sides(padding, x.shape[2:], span, stride))
        undilated = _sides(padding, x.shape[2:], weight.shape[2:], stride)
        return {"padding": list(rule(span=np.array(span), right=right, undilated=undilated))}

    return changed(reference, change)


def _sides_read_as(order: Sequence[int], same_too: bool = False) -> Any:
    def change(x: Value, weight: Value, stride: Pair, padding: Padding, dilation: Pair, **_: Any) -> Arguments:
        sides = _sides(padding, x.shape[2:], reach(weight.shape[2:], dilation), stride)
        return {} if padding == "same" and not same_too else {"padding": np.take(sides, order).tolist()}

    return changed(reference, change)


def _same_unclamped(x: Value, weight: Value, stride: Pair, padding: Padding, dilation: Pair, **_: Any) -> Arguments:
    total = _overhang(x.shape[2:], reach(weight.shape[2:], dilation), stride)
    before = np.trunc(total / 2).astype(int)
    return {"padding": [*before, *total - before]} if isinstance(padding, str) else {}


def _depthwise_tiled(x: Value, weight: Value, groups: int, **_: Any) -> Arguments:
    return {"x": x[:, np.arange(len(weight)) % groups], "groups": len(weight)} if weight.shape[1] == 1 else {}


def _padded_by(mode: Any, x: Value, weight: Value, stride: Pair, padding: Padding, **a: Any) -> Arguments:
    sides = _sides(padding, x.shape[2:], reach(weight.shape[2:], a["dilation"]), stride)
    rows, columns = (np.pad(np.arange(x.shape[2 + axis]), sides[axis::2], mode) for axis in (0, 1))
    return {"x": x[:, :, rows][..., columns], "padding": [0, 0, 0, 0]}


def _on_both_sides(rule: Callable[..., Any]) -> Mistake:
    return known("same-padded-on-both-sides", _same_as(rule))


MISTAKES = [
    _on_both_sides(lambda span, **_: [*(span - 1) // 2, *span // 2]),
    known("same-odd-pixel-first", _same_as(lambda right, **_: np.roll(right, 2))),
    known("same-ignores-dilation", _same_as(lambda undilated, **_: undilated)),
    known("same-pads-by-less-than-nothing", changed(reference, _same_unclamped)),
    known("padding-read-by-axis", _sides_read_as([0, 2, 1, 3])),
    known("padding-read-from-last-axis", _sides_read_as([2, 0, 3, 1])),
    known("padding-made-symmetric", _sides_read_as([0, 1, 0, 1])),
    known("padding-repeats-edge", changed(reference, partial(_padded_by, "edge"))),
    *filters.mistakes(reference, "[O, C / groups, kH, kW]"),
]

RARE_MISTAKES = [
    _on_both_sides(lambda span, **_: [*span // 2, *span // 2]),
    _on_both_sides(lambda span, **_: [*(span - 1) // 2, *(span - 1) // 2]),
    _on_both_sides(lambda span, **_: [*span // 2, *(span - 1) // 2]),
    _on_both_sides(lambda right, **_: right[[2, 3, 2, 3]]),
    known("same-odd-pixel-dropped", _same_as(lambda right, **_: right[[0, 1] * 2])),
    known("padding-sides-swapped", _sides_read_as([2, 3, 0, 1])),
    known("padding-axes-swapped", _sides_read_as([1, 0, 3, 2])),
    known("padding-read-by-axis", _sides_read_as([0, 2, 1, 3], same_too=True)),
    known("padding-read-from-last-axis", _sides_read_as([2, 0, 3, 1], same_too=True)),
    known("depthwise-inputs-tiled", changed(reference, _depthwise_tiled)),
    known("padding-reflected", changed(reference, partial(_padded_by, "reflect"))),
    known("padding-wraps-around", changed(reference, partial(_padded_by, "wrap"))),
]

SPEC = Spec(
    name="conv2d",
    family="vision",
    summary="Two-dimensional convolution, with strides, dilation, groups, and uneven or automatic padding",
    inputs=inputs,
    reference=reference,
    outputs=lambda **_: IMAGE,
    gradients=lambda **_: filters.gradients("output", "input"),
    domain=domain,
    batch_axes=lambda **_: {"x": 0},
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        *gradient_cases([*CASES, *SIZES]),
        filters.BIAS_TOO_SHORT,
        Case(
            "kernel-past-image",
            kind="open",
            dtypes=SINGLE,
            edit=lambda a: {"x": a["x"][:, :, :2]},
            conventions={"empty result": lambda fp, x, weight, **_: np.zeros((len(x), len(weight), 0, x.shape[3] - 2))},
        ),
    ],
    mistakes=MISTAKES,
    rare_mistakes=RARE_MISTAKES,
    space={
        "batch": range(1, 4),
        "channels": range(1, 20),
        "outputs": range(1, 20),
        "height": range(1, 24),
        "width": range(1, 24),
        "kernel": [[1, 1], [3, 3], [2, 2], [1, 3], [3, 2], [4, 5], [7, 7]],
        "stride": [[1, 1], [2, 2], [1, 2], [3, 1], [4, 3]],
        "padding": [[0, 0, 0, 0], [1, 1, 1, 1], "same", [2, 1, 2, 1], [0, 0, 1, 1], [1, 0, 3, 2]],
        "dilation": [[1, 1], [2, 2], [1, 3]],
        "groups": range(1, 4),
        "bias": [False, True],
        "values": ["unit", "tiny", "pixels", "outliers"],
    },
    tags=filters.tags,
)
