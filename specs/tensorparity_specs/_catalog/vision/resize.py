"""Resizes images, as torch's `interpolate` documents it.

Nearest reads pixel floor(i * old / new). The other modes interpolate at (i + 0.5) * old / new - 0.5, or with
`align_corners` at i * (old - 1) / (new - 1), and repeat the edge pixels. Bicubic has a = -0.75. `antialias` follows
Pillow: the filter widens by the factor of shrinking, leaves out what is beyond the edge, and has a = -0.5.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from autograd.tracer import getval

from tensorparity_core.dtypes import SINGLE, WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.vision.windows import IMAGE, Pair, draw_image
from tensorparity_specs._domain import affordable, integers, shapes
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Spec,
    altered,
    changed,
    gradient_cases,
    in_every_dtype,
    known,
    switched,
)
from tensorparity_specs._steps import constant, step

MODES = ("nearest", "bilinear", "bicubic")


def reference(
    fp: Arithmetic, x: Value, size: Pair, mode: str, align_corners: bool, antialias: bool, slip: str = ""
) -> Value:
    rows, columns = (
        _nearest(old, new, slip) if mode == "nearest" else _weights(fp, old, new, mode, align_corners, antialias, slip)
        for old, new in zip(x.shape[2:], size, strict=True)
    )
    wider = step(fp, "rows resized", _mixed(x, columns, fp))
    y = _mixed(wider.swapaxes(2, 3), rows, fp).swapaxes(2, 3)
    return anp.clip(y, getval(x).min(), getval(x).max()) if "overshoot-clipped" in slip else y


def _nearest(old: int, new: int, slip: str) -> Array:
    """The weight of each old pixel in each new one, as [new, old]."""
    i = np.arange(new)
    read = i * old // new
    if "nearest-by-pixel-centres" in slip:
        read = (2 * i + 1) * old // (2 * new)
    elif "nearest-centres-rounded-down" in slip:
        read = ((2 * i + 1) * old - 1) // (2 * new)
    elif "nearest-rounded" in slip:
        read = (2 * i * old + new) // (2 * new)
    elif "nearest-by-corners" in slip:
        read = (2 * i * (old - 1) + new - 1) // max(2 * new - 2, 1)
    elif "nearest-scale-in-float32" in slip:
        read = np.floor(i.astype(np.float32) * (np.float32(old) / np.float32(new)))
    elif "nearest-divided-in-float32" in slip:
        read = np.floor(i.astype(np.float32) / (np.float32(new) / np.float32(old)))
    elif "nearest-scale-in-float64" in slip:
        read = np.floor(i * (old / new))
    return np.asarray(np.minimum(read, old - 1)[:, None] == np.arange(old), np.float64)


def _weights(fp: Arithmetic, old: int, new: int, mode: str, corners: bool, antialias: bool, slip: str) -> Array:
    """The weight of each old pixel in each new one, as [new, old]."""
    offset = 0.0 if corners or "no-half-pixel-offset" in slip else 0.5
    places = (np.arange(new) + offset) * ((old - 1) / max(new - 1, 1) if corners else old / new)
    # Kernels keep coordinates in float32 at least, and far into an image that error outweighs the rest.
    places = (places + fp._float32_error(places, or_wider=True) - offset)[:, None]
    if new == 1 and "one-pixel" in slip and not (corners or antialias):
        places = np.full((1, 1), -0.5 if "one-pixel-from-edge" in slip else 0.0)
    if "coordinates-clamped" in slip and not antialias:
        places = np.clip(places, 0, np.inf if "at-start" in slip else old - 1)
    width = max(old / new, 1.0) if antialias and "filter-not-widened" not in slip else 1.0
    radius = int(np.ceil(width * (2 if mode == "bicubic" else 1)))
    pixels = np.floor(places).astype(np.int64) + np.arange(1 - radius, radius + 1)
    distances = np.abs(pixels - places) / width
    if mode == "bicubic":
        weights = _cubic(distances, constant(fp, "cubic coefficient", _coefficient(antialias, slip)))
    else:
        weights = np.maximum(1 - distances, 0)
    weights = weights + fp._float32_error((weights != 0) * (2.0 if mode == "bicubic" else 0.5), or_wider=True)
    inside = (pixels >= 0) & (pixels < old)
    left_out = (antialias and "antialias-repeats-edge" not in slip) or "edge-left-out" in slip or "as-pillow" in slip
    weights = weights * inside if left_out else weights
    weights = weights / weights.sum(axis=-1, keepdims=True) if left_out or antialias else weights
    weights = weights * inside if "zeros-beyond-edge" in slip and not antialias else weights
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], np.clip(pixels, 0, old - 1)), step(fp, "weights", fp(weights)))
    return matrix


def _coefficient(antialias: bool, slip: str) -> float:
    if antialias:
        return -0.75 if "antialias-cubic-three-quarters" in slip else -0.5
    return -0.5 if "cubic-half" in slip or "as-pillow" in slip else -0.75


def _cubic(d: Array, a: float) -> Array:
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, a * (d - 1) * (d - 2) ** 2, 0.0))


def _mix(x: Array, weights: Array, fp: Arithmetic) -> Value:
    """Along the last axis. A sum has only as many terms as there are weights that are not 0."""
    terms = np.count_nonzero(weights, axis=1).max()
    return fp._summed(x @ weights.T, lambda: (x * x) @ (weights * weights).T, terms)


_mixed = primitive(_mix)
defvjp(_mixed, lambda y, x, weights, fp: lambda g: _mix(g, weights.T, fp))


def domain(x: Array, size: Pair, mode: str, align_corners: bool, antialias: bool) -> Iterator[str]:
    yield from shapes({"x": x}, x="N C H W")
    yield from integers("size", size, 2, 1)
    if mode == "nearest" and (align_corners or antialias):
        yield 'align_corners and antialias must be false where mode is "nearest"'
    if align_corners and antialias:
        yield "align_corners and antialias are both true, which has no standard answer"
    yield from affordable("the result", *x.shape[:2], max(size[0], x.shape[2]), size[1])
    yield from affordable("the weights of one axis", *max(zip(size, x.shape[2:], strict=True), key=np.prod))
    if not np.isfinite(x.astype(np.float64)).all():
        yield "x holds NaN or infinity, and how far that spreads has no standard answer"


def inputs(
    draw: Draw,
    batch: int = 2,
    channels: int = 3,
    height: int = 5,
    width: int = 7,
    new_height: int = 8,
    new_width: int = 12,
    mode: str = "bilinear",
    align_corners: bool = False,
    antialias: bool = False,
    values: str = "unit",
) -> Arguments:
    """Nearest has neither of the two switches, and antialias gives way to align_corners."""
    return {
        "x": draw_image(draw, (batch, channels, height, width), values),
        "size": [new_height, new_width],
        "mode": mode,
        "align_corners": align_corners and mode != "nearest",
        "antialias": antialias and not align_corners and mode != "nearest",
    }


def tags(mode: str = "bilinear", values: str = "unit", **options: Any) -> Iterator[str]:
    yield mode
    switches = [name.replace("_", "-") for name in ("align_corners", "antialias") if options.get(name)]
    yield from switches[:1] if mode != "nearest" else []
    yield from [values] if values != "unit" else []


def _from(height: int, width: int, new_height: int, new_width: int) -> Arguments:
    return {"height": height, "width": width, "new_height": new_height, "new_width": new_width}


KINDS: dict[str, Arguments] = {
    "bilinear": {"mode": "bilinear"},
    "nearest": {"mode": "nearest"},
    "bicubic": {"mode": "bicubic"},
    **{
        f"{mode}-{switch.replace('_', '-')}": {"mode": mode, switch: True}
        for mode, switch in product(MODES[1:], ["align_corners", "antialias"])
    },
}
RATIOS = {
    "doubled": _from(4, 5, 8, 10),
    "halved": _from(8, 10, 4, 5),
    "taller-narrower": _from(3, 17, 11, 3),
    "to-one-pixel": _from(5, 6, 1, 1),
    "from-one-row": _from(1, 4, 3, 4),
}


def _spots(arguments: Arguments) -> Arguments:
    """One pixel of each plane is lit, so that each result is one weight, which half precision does not drown."""
    x = arguments["x"]
    lit = np.arange(x[0, 0].size) == np.reshape([0, 8, 17, 20, 29, 34], (2, 3, 1))
    return {"x": np.where(lit.reshape(x.shape), x, 0).astype(x.dtype)}


def _cases() -> Iterator[Case]:
    for kind, options in KINDS.items():
        yield Case(f"{kind}-larger", options)
        yield Case(f"{kind}-smaller", {**options, **_from(12, 19, 5, 7)})
        yield from (Case(f"{kind}-{ratio}", options | sizes, dtypes=SINGLE) for ratio, sizes in RATIOS.items())
    yield Case("bicubic-pixels", {"mode": "bicubic", "values": "pixels"}, dtypes=SINGLE)
    for kind in ("bicubic", "bicubic-antialias"):
        yield Case(f"{kind}-spots", KINDS[kind], edit=_spots)
    yield Case("tiny", {"values": "tiny"}, dtypes=WIDE)
    yield Case("outliers", {"values": "outliers"}, dtypes=SINGLE)


CASES = list(_cases())
SMALL = {"batch": 1, "channels": 1, **_from(3, 3, 4, 5)}
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("equal-sizes", {"batch": 3, **_from(3, 3, 3, 3), "mode": "bicubic"}, dtypes=SINGLE),
    Case("one-column", {**SMALL, "height": 6, "width": 7, "new_width": 1}, dtypes=[]),
    Case("many-images", {**SMALL, "batch": 67}, dtypes=[]),
    Case("many-channels", {**SMALL, "channels": 67}, dtypes=SINGLE),
    Case("many-rows", {**SMALL, "height": 131, "new_height": 200, "mode": "bicubic"}, dtypes=SINGLE),
    Case("many-columns", {**SMALL, "width": 531, "new_width": 700}, dtypes=SINGLE),
    Case("many-columns-antialias", {**SMALL, "width": 275, "new_width": 19, "antialias": True}, dtypes=[]),
    Case("many-taps", {**SMALL, **KINDS["bicubic-antialias"], **_from(3, 275, 4, 4)}, dtypes=[]),
    Case("many-pixels", {**SMALL, **_from(35, 37, 67, 69)}, dtypes=[]),
    Case("many-columns-nearest", {**SMALL, "width": 531, "new_width": 700, "mode": "nearest"}, dtypes=[]),
    # For some i, i * old / new is a whole number here, and comes out just below that from a rounded ratio.
    Case("nearest-on-borders", {**SMALL, **_from(26, 26, 22, 22), "mode": "nearest"}, dtypes=[]),
    Case("nearest-on-other-borders", {**SMALL, **_from(14, 14, 4, 16), "mode": "nearest"}, dtypes=[]),
]


def _switch(name: str, on: bool) -> Any:
    other = "antialias" if name == "align_corners" else "align_corners"
    return changed(reference, lambda mode, **a: {name: on and mode != "nearest" and not a[other]})


MISTAKES = [
    switched("no-half-pixel-offset", reference),
    known("one-pixel-from-corner", partial(reference, slip="one-pixel-from-first")),
    known("one-pixel-from-corner", partial(reference, slip="one-pixel-from-edge")),
    known("corners-always-aligned", _switch("align_corners", True)),
    known("align-corners-ignored", _switch("align_corners", False)),
    switched("nearest-by-pixel-centres", reference),
    switched("nearest-centres-rounded-down", reference),
    switched("nearest-rounded", reference),
    switched("nearest-scale-in-float32", reference),
    switched("nearest-divided-in-float32", reference),
    switched("cubic-half", reference),
    switched("cubic-as-pillow", reference),
    switched("antialias-cubic-three-quarters", reference),
    switched("edge-left-out", reference),
    switched("coordinates-clamped", reference),
    switched("zeros-beyond-edge", reference),
    known("antialias-ignored", _switch("antialias", False)),
    known("antialias-always", _switch("antialias", True)),
    known("size-swapped", altered(reference, size=lambda size: size[::-1])),
]

RARE_MISTAKES = [
    switched("coordinates-clamped-at-start", reference),
    switched("overshoot-clipped", reference),
    switched("nearest-by-corners", reference),
    switched("nearest-scale-in-float64", reference),
    switched("filter-not-widened", reference),
    switched("antialias-repeats-edge", reference),
]

SPEC = Spec(
    name="resize",
    family="vision",
    summary="Nearest, bilinear and bicubic resizing, with aligned corners or antialiasing",
    inputs=inputs,
    reference=reference,
    outputs=lambda **_: IMAGE,
    gradients=lambda **_: {"x": IMAGE},
    domain=domain,
    batch_axes=lambda **_: {"x": 0},
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        *gradient_cases([*CASES, *SIZES]),
        Case("size-of-one-axis", kind="invalid", dtypes=SINGLE, edit=lambda _: {"size": [8]}),
        Case(
            "size-zero",
            kind="open",
            dtypes=SINGLE,
            edit=lambda _: {"size": [0, 12]},
            conventions={"empty result": lambda fp, x, size, **_: np.zeros((*x.shape[:2], *size))},
        ),
    ],
    mistakes=MISTAKES,
    rare_mistakes=RARE_MISTAKES,
    space={
        "batch": range(1, 4),
        "channels": range(1, 6),
        "height": range(1, 40),
        "width": range(1, 40),
        "new_height": range(1, 40),
        "new_width": range(1, 40),
        "mode": MODES,
        "align_corners": [False, True],
        "antialias": [False, True],
        "values": ["unit", "tiny", "pixels", "outliers"],
    },
    tags=tags,
)
