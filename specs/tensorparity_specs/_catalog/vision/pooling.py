"""What the two poolings share: where their windows lie, their cases, and the mistakes in placing the windows.

`padding` goes on both sides. `ceil_mode` adds a last window that hangs over the end, unless it would start in the
padding.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from tensorparity_core.dtypes import SINGLE, WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.vision.windows import Pair, Windows, correlate, draw_image
from tensorparity_specs._domain import integers, shapes
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Mistake, Reference, changed, forced, known, switched


def windows_of(x: Value, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, slip: str = "") -> Windows:
    size, step, before = np.array(x.shape[2:]), np.array(stride), np.array(padding)
    count = _count(size, kernel, step, before, ceil_mode)
    if ceil_mode and "window-starts-in-padding" not in slip:
        count -= (count - 1) * step >= size + before
    if "padded-as-same" in slip:
        before = np.maximum((count - 1) * step + kernel - size, 0) // 2
    return Windows(x.shape[2:], count.tolist(), kernel, stride, before.tolist())


def _count(size: Any, kernel: Pair, stride: Any, padding: Any, ceil_mode: bool) -> Array:
    return np.asarray((size + 2 * padding - kernel + (stride - 1 if ceil_mode else 0)) // stride + 1)


def sums(fp: Arithmetic, x: Value, windows: Windows) -> Value:
    planes = x.reshape(-1, 1, *x.shape[2:])
    return correlate(planes, np.ones((1, 1, *windows.kernel)), windows, 1, fp).reshape(*x.shape[:2], *windows.count)


def without_nan(x: Array, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, **_: Any) -> Array | None:
    """The windows that are judged: NaN in one has no standard answer."""
    nan = np.isnan(x.astype(np.float64))
    return sums(Arithmetic(), nan * 1.0, windows_of(x, kernel, stride, padding, ceil_mode)) == 0 if nan.any() else None


def domain(x: Array, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, **_: Any) -> Iterator[str]:
    yield from shapes({"x": x}, x="N C H W")
    yield from integers("kernel", kernel, 2, 1)
    yield from integers("stride", stride, 2, 1)
    yield from integers("padding", padding, 2, 0)
    if (2 * np.array(padding) > kernel).any():
        yield f"padding is {padding}, and must be at most half of the kernel, which is {kernel}"
    if _count(np.array(x.shape[2:]), kernel, np.array(stride), np.array(padding), ceil_mode).min() < 1:
        yield f"kernel is {kernel}, which does not fit into x's {list(x.shape[2:])} pixels with their padding"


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
    values: str = "unit",
) -> Arguments:
    """The padding shrinks to half of the kernel, and the image grows where no window would fit."""
    sides = np.minimum(padding, np.array(kernel) // 2)
    return {
        "x": draw_image(draw, (batch, channels, *np.maximum([height, width], kernel - 2 * sides)), values),
        "kernel": list(kernel),
        "stride": list(stride),
        "padding": sides.tolist(),
        "ceil_mode": ceil_mode,
    }


def tags(padding: Pair = (0, 0), ceil_mode: bool = False, values: str = "unit", **_: Any) -> Iterator[str]:
    yield from ["padded"] if max(padding) else []
    yield from ["ceil-mode"] if ceil_mode else []
    yield from [values] if values != "unit" else []


PADDED, CEIL = {"padding": [1, 1]}, {"ceil_mode": True}
UNEVEN = {"kernel": [4, 3], "stride": [3, 2], "height": 9}


def _cases() -> Iterator[Case]:
    yield Case("padded", PADDED)
    yield Case("halving", {"kernel": [2, 2], "height": 7})
    yield Case("ceil", CEIL)
    yield Case("ceil-padded", {**CEIL, **PADDED})
    # A window that ceil_mode would add starts in the padding, and so is left out.
    yield Case("ceil-window-dropped", {**CEIL, **PADDED, "kernel": [2, 2], "height": 5, "width": 7})
    yield Case("ceil-stride-past-kernel", {**CEIL, "kernel": [1, 2], "stride": [3, 4], "width": 8}, dtypes=SINGLE)
    yield Case("stride-one", {**PADDED, "stride": [1, 1]}, dtypes=SINGLE)
    for ceil, padded in product(["", "-ceil"], ["", "-padded"]):
        options = {**UNEVEN, "ceil_mode": bool(ceil), "padding": [2, 1] if padded else [0, 0]}
        yield Case(f"uneven{ceil}{padded}", options, dtypes=SINGLE) if ceil else Case(f"uneven{padded}", options)
    yield Case("kernel-past-image", {"kernel": [5, 5], "padding": [2, 2], "height": 2, "width": 3}, dtypes=SINGLE)
    yield Case("one-window", {"kernel": [4, 4], "stride": [4, 4], "height": 7, "width": 6}, dtypes=SINGLE)
    yield Case("tiny", {**PADDED, "values": "tiny"}, dtypes=WIDE)
    yield Case("outliers", {**PADDED, "values": "outliers"}, dtypes=SINGLE)


CASES = list(_cases())
SMALL = {**PADDED, "batch": 1, "channels": 2, "height": 4, "width": 5}
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("equal-sizes", {**PADDED, "batch": 3, "height": 3, "width": 3, "stride": [1, 1]}, dtypes=SINGLE),
    Case("one-pixel", {"batch": 1, "channels": 5, "height": 1, "width": 1, "kernel": [1, 1]}, dtypes=SINGLE),
    Case("global", {"height": 17, "width": 17, "kernel": [17, 17], "stride": [1, 1]}, dtypes=SINGLE),
    Case("many-images", {**SMALL, "batch": 67, "channels": 1}, dtypes=[]),
    Case("many-channels", {**SMALL, "channels": 131}, dtypes=SINGLE),
    Case("many-rows", {**SMALL, **CEIL, "height": 132}, dtypes=SINGLE),
    Case("many-columns", {**SMALL, "width": 275}, dtypes=[]),
    Case("many-pixels", {**SMALL, **CEIL, "channels": 1, "height": 68, "width": 70}, dtypes=[]),
    Case("wide-kernel", {**SMALL, "width": 75, "kernel": [2, 67]}, dtypes=[]),
]

NO_STRIDE = Case("stride-zero", kind="invalid", dtypes=SINGLE, edit=lambda _: {"stride": [0, 0]})


def with_nan(arguments: Arguments) -> Arguments:
    """At the start, in the middle and at the end of a window: a comparison keeps or loses NaN by its place."""
    x = arguments["x"].copy()
    x[0, 0, 0, 0] = x[0, 1, 1, 1] = x[0, 2, 2, 2] = np.nan
    return {"x": x}


SPACE: dict[str, Any] = {
    "batch": range(1, 4),
    "channels": range(1, 20),
    "height": range(1, 24),
    "width": range(1, 24),
    "kernel": [[1, 1], [2, 2], [3, 3], [1, 3], [3, 2], [4, 5]],
    "stride": [[1, 1], [2, 2], [1, 2], [3, 3], [4, 3]],
    "padding": [[0, 0], [1, 1], [0, 1], [2, 2]],
    "ceil_mode": [False, True],
    "values": ["unit", "negative", "tiny", "outliers"],
}


def mistakes(right: Reference) -> list[Mistake]:
    return [
        known("ceil-mode-ignored", forced(right, ceil_mode=False)),
        known("ceil-mode-always", forced(right, ceil_mode=True)),
        switched("window-starts-in-padding", right, nan_is_open=True),
        switched("padded-as-same", right),
        known("stride-is-kernel", changed(right, lambda kernel, **_: {"stride": kernel})),
        known(
            "pairs-swapped",
            changed(right, lambda **a: {name: a[name][::-1] for name in ("kernel", "stride", "padding")}),
        ),
    ]
