"""The largest pixel of each window. Padding never wins. pooling.py says where the windows lie."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive

from tensorparity_core.dtypes import SINGLE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.vision import pooling
from tensorparity_specs._catalog.vision.pooling import CEIL, PADDED
from tensorparity_specs._catalog.vision.windows import IMAGE, Pair, Windows
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Output,
    Spec,
    altered,
    gradient_cases,
    in_every_dtype,
    known,
    switched,
)


def reference(
    fp: Arithmetic,
    x: Value,
    kernel: Pair,
    stride: Pair,
    padding: Pair,
    ceil_mode: bool,
    slip: str = "",
    ties: str = "the first",
    fill: float | None = None,
    start: float | None = None,
) -> Value:
    windows = pooling.windows_of(x, kernel, stride, padding, ceil_mode, slip)
    y = _maxima(x, windows, ties, fp)
    pixels = pooling.sums(Arithmetic(), np.ones((1, 1, *x.shape[2:])), windows)
    if fill is not None:
        y = anp.where((pixels < np.prod(kernel)) & (y < fill), fill, y)
    if "overhang-is-zero" in slip:
        ends = (np.arange(windows.count[n]) * stride[n] + kernel[n] - 2 * padding[n] - x.shape[2 + n] for n in (0, 1))
        y = anp.where(np.logical_or.outer(*(end > 0 for end in ends)) & (y < 0), 0.0, y)
    if start is not None:
        y = anp.where(y < start, start, y)
    return anp.where(pixels > 0, y, np.nan)


def _largest(x: Array, windows: Windows, larger: Callable[[Array, Array], Array] = np.maximum) -> Array:
    y = np.full((*x.shape[:2], *windows.count), -np.inf)
    for _, pixels, places in windows.taps():
        y[places] = larger(y[places], x[pixels])
    return y


def _winners(x: Array, y: Array, windows: Windows) -> Array:
    """How many pixels of each window equal its maximum."""
    count = np.zeros(y.shape)
    for _, pixels, places in windows.taps():
        count[places] += x[pixels] == y[places]
    return count


def _to_the_winners(y: Array, x: Array, windows: Windows, ties: str, fp: Arithmetic, g: Array) -> Value:
    left = g.reshape(y.shape) / (_winners(x, y, windows) if ties == "shared evenly" else 1)
    total, squares, taps = np.zeros(x.shape), np.zeros(x.shape), list(windows.taps())
    for _, pixels, places in reversed(taps) if ties == "the last" else taps:
        won = np.where(x[pixels] == y[places], left[places], 0.0)
        total[pixels] += won
        squares[pixels] += won * won
        if ties in ("the first", "the last"):
            left[places] -= won
    return fp._summed(total, lambda: squares, windows.overlap)


_maxima = primitive(lambda x, windows, ties, fp: _largest(x, windows))
defvjp(_maxima, lambda *given: partial(_to_the_winners, *given))


def outputs(x: Array, **settings: Any) -> Output:
    return Output(IMAGE.axes, judged=pooling.without_nan(x, **settings), noise_axes=())


def gradients(x: Array, **settings: Any) -> dict[str, Output]:
    """Which of two equal maxima gets the gradient has no standard answer, so neither is judged."""
    x, windows = x.astype(np.float64), pooling.windows_of(x, **settings)
    y = _largest(x, windows)
    tied, judged = _winners(x, y, windows) > 1, np.ones(x.shape, bool)
    for _, pixels, places in windows.taps():
        judged[pixels] &= ~(tied[places] & (x[pixels] == y[places]))
    return {"x": Output(IMAGE.axes, judged=None if judged.all() else judged, noise_axes=IMAGE.noise_axes)}


def _very_negative(arguments: Arguments) -> Arguments:
    """Near the lowest that the dtype holds, and so below any constant that stands in for minus infinity."""
    x = arguments["x"]
    factor = {"float16": 4000.0, "float64": 1e300}.get(x.dtype.name, 1e37)
    return {"x": (x.astype(np.float64) * factor).astype(x.dtype)}


def _comparing(larger: Callable[[Array, Array], Array], from_first: bool = False) -> Any:
    """A pooling that keeps `larger(so_far, pixel)`, and so keeps or loses NaN."""

    def variant(fp: Arithmetic, x: Array, **settings: Any) -> Value:
        return _largest(
            x, pooling.windows_of(x, **settings), lambda a, b: np.where(np.isneginf(a) & from_first, b, larger(a, b))
        )

    return variant


def _open() -> Iterator[Case]:
    apart = {"stride": [3, 3]}
    yield Case(
        "nan-in-window",
        apart,
        kind="open",
        dtypes=SINGLE,
        edit=pooling.with_nan,
        conventions={
            "NaN": reference,
            "ignores it": _comparing(np.fmax),
            "NaN if it comes first": _comparing(lambda a, b: np.where(b > a, b, a), from_first=True),
            "NaN if it comes last": _comparing(lambda a, b: np.where(a > b, a, b)),
        },
    )
    yield Case(
        "equal-maxima",
        apart,
        kind="open",
        of_gradient=True,
        dtypes=SINGLE,
        edit=lambda a: {"x": np.sign(a["x"])},
        conventions={
            ties: partial(reference, ties=ties) for ties in ("the first", "the last", "all of them", "shared evenly")
        },
    )
    yield Case(
        "all-minus-infinity",
        PADDED,
        kind="open",
        dtypes=SINGLE,
        edit=lambda a: {"x": np.full_like(a["x"], -np.inf)},
        conventions={
            "minus infinity": reference,
            "the lowest float": altered(reference, x=lambda x: np.maximum(x, np.finfo(np.float32).min)),
        },
    )


NEGATIVE = [
    Case("negative-padded", {**PADDED, "values": "negative"}),
    Case("negative-ceil", {**CEIL, "values": "negative"}),
]
MISTAKES = [
    known("padded-with-zeros", partial(reference, fill=0.0)),
    known("maximum-starts-at-zero", partial(reference, start=0.0)),
    known("padding-not-low-enough", partial(reference, fill=-1e4), fill="-10,000"),
    *pooling.mistakes(reference),
]

SPEC = Spec(
    name="max_pool2d",
    family="vision",
    summary="The largest pixel of each window, with padding and ceil mode",
    inputs=pooling.inputs,
    reference=reference,
    outputs=outputs,
    gradients=gradients,
    domain=pooling.domain,
    batch_axes=lambda **_: {"x": 0},
    cases=[
        *pooling.CASES,
        *NEGATIVE,
        Case("very-negative", {**PADDED, "values": "negative"}, edit=_very_negative),
        *in_every_dtype(pooling.SIZES),
        *gradient_cases([*pooling.CASES, *NEGATIVE, *pooling.SIZES]),
        pooling.NO_STRIDE,
        *_open(),
    ],
    mistakes=MISTAKES,
    rare_mistakes=[
        switched("overhang-is-zero", reference),
        *(known("maximum-starts-too-high", partial(reference, start=n), start=f"{n:g}") for n in (-1e4, -1e9, -1e30)),
        *(
            known("padding-not-low-enough", partial(reference, fill=fill), fill=f"{fill:g}")
            for fill in (-1.0, -65_504.0, -1e9, -1e30, float(np.finfo(np.float32).min))
        ),
    ],
    space=pooling.SPACE,
    tags=pooling.tags,
)
