"""The conventions of convolution, pooling, padding and resizing that frameworks disagree on."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .call import Call, Mistake, each, mistake

_MODES = {
    "constant": "zeros",
    "reflect": "reflected values",
    "replicate": "the edge's values",
    "circular": "wrapped values",
}
_SIDE_FIX = 'Pad explicitly, as the source does. With a stride, "same" in TensorFlow and Keras pads more at the end.'


def mistakes(call: Call) -> Iterator[Mistake]:
    if not call.is_floating:
        return
    kind = re.sub(r"\dd$", "", call.name)
    if kind in ("conv", "max_pool", "avg_pool") and not isinstance(call["padding"], str):
        yield from _sliding(call, kind, int(call.name[-2]))
    elif kind == "conv_transpose" and any(each(call["padding"], 1)):
        yield _cropped_at_the_end(call, int(call.name[-2]))
    elif kind == "adaptive_avg_pool":
        largest = call.instead(lambda call: getattr(functional, call.name.replace("avg", "max"))(*call.args))
        yield mistake("max-pooling", "the maximum is taken, not the mean", "Use average pooling.", largest)
    elif kind == "pad":
        yield from _padding(call)
    elif kind == "interpolate" and call.x.ndim > 2:
        yield from _resizing(call)


def _other_mode(mode: str, own: str, make: Call) -> Mistake:
    summary = f"the padding holds {_MODES[mode]}, and the source's holds {_MODES.get(own, own)}"
    return mistake("padding-mode", summary, f"Pad with {_MODES.get(own, own)}.", make, topic="padding")


def _sliding(call: Call, kind: str, axes: int) -> Iterator[Mistake]:
    padding = each(call["padding"], axes)
    blank = -math.inf if kind == "max_pool" else 0.0

    def padded(before: list[int], mode: str = "constant", value: float = blank) -> Call:
        sides = [n for own, first in zip(padding[::-1], before[::-1]) for n in (first, 2 * own - first)]
        options = {"value": value} if mode == "constant" else {}
        return call.instead(lambda c: c.given(x=functional.pad(c.x, sides, mode, **options), padding=0).run())

    if any(padding):
        shifts = {"one less at the start and one more at the end": [max(n - 1, 0) for n in padding]}
        shifts |= {"all at the end": [0] * axes, "all at the start": [2 * n for n in padding]}
        for where, before in shifts.items():
            summary = f"the padding is {where}, and the source's is the same on both sides"
            yield mistake("padding-side", summary, _SIDE_FIX, padded(before), topic="padding")
        own = "constant" if kind != "max_pool" else "minus infinity"
        for mode in (mode for mode in _MODES if mode != own):
            yield _other_mode(mode, own, padded(padding, mode, 0.0))
    if kind == "conv" and max(dilation := each(call["dilation"], axes)) > 1:
        less = [
            own - (step - 1) * (size - 1) // 2 for own, step, size in zip(padding, dilation, call["weight"].shape[2:])
        ]
        dense = call.given(dilation=1, padding=[max(n, 0) for n in less])
        yield mistake("dilation-dropped", "the kernel is not dilated", "Pass the source's dilation.", dense)
    if kind == "conv":
        return
    if kind == "avg_pool" and any(padding):
        counted = call["count_include_pad"]
        summary = f"the average {'leaves out' if counted else 'counts'} the padding"
        fix = f"Set count_include_pad to {counted}. TensorFlow and ONNX leave the padding out by default."
        name = "padding-not-counted" if counted else "padding-counted"
        yield mistake(name, summary, fix, call.given(count_include_pad=not counted))
    summary = f"the size of the output is rounded {'down' if call['ceil_mode'] else 'up'}"
    fix = f"Set ceil_mode to {call['ceil_mode']}."
    yield mistake("ceil-mode", summary, fix, call.given(ceil_mode=not call["ceil_mode"]))
    yield mistake("ceil-mode", f"{summary}, without padding", fix, call.given(ceil_mode=True, padding=0))
    own, other = ("max", "average") if kind == "max_pool" else ("average", "max")
    function = getattr(functional, f"{'avg' if other == 'average' else other}_pool{axes}d")
    swapped = call.instead(lambda c: function(c.x, c["kernel_size"], c["stride"] or None, c["padding"]))
    yield mistake(f"{other}-pooling", f"it is {other} pooling", f"Use {own} pooling.", swapped)


def _cropped_at_the_end(call: Call, axes: int) -> Mistake:
    def compute(call: Call) -> Any:
        whole, sizes = call.given(padding=0).run(), call.run().shape
        starts = [max(n - 1, 0) for n in each(call["padding"], axes)]
        return whole[(..., *(slice(start, start + size) for start, size in zip(starts, sizes[-axes:])))]

    summary = "the output is cropped one less at the start than the source's"
    return mistake("padding-side", summary, "Use no padding, and crop as the source does.", call.instead(compute))


def _padding(call: Call) -> Iterator[Mistake]:
    sides = list(call["pad"])
    for mode in (mode for mode in _MODES if mode != call["mode"]):
        yield _other_mode(mode, call["mode"], call.given(mode=mode, value=None))
    pairs = list(zip(sides[::2], sides[1::2]))
    if call["mode"] == "reflect":
        summary, fix = "the reflection repeats the edge's value", "Reflect without it: NumPy's reflect, not symmetric."
        yield mistake("padding-mode", summary, fix, call.instead(lambda c: _mirrored(c.x, pairs)), topic="padding")
    others = {
        "on the other side": [n for first, last in pairs for n in (last, first)],
        "the same on both sides": [n for pair in pairs for n in (sum(pair) // 2, sum(pair) - sum(pair) // 2)],
    }
    for where, other in others.items():
        if other != sides:
            yield mistake("padding-side", f"the padding is {where}", "Pad as the source does.", call.given(pad=other))


def _mirrored(x: Tensor, pairs: list[tuple[int, int]]) -> Tensor:
    for axis, (first, last) in zip(range(-1, -x.ndim - 1, -1), pairs):
        flipped = x.flip(axis)
        x = torch.cat([flipped.narrow(axis, x.shape[axis] - first, first), x, flipped.narrow(axis, 0, last)], axis)
    return x


def _resizing(call: Call) -> Iterator[Mistake]:
    linear = ["linear", "bilinear", "trilinear"][call.x.ndim - 3]
    own = call["mode"], bool(call["align_corners"])
    fix = f"Resize as {own[0]}, with {_coordinates(*own)}."
    modes = ["nearest", "nearest-exact", linear, *(["bicubic"] if call.x.ndim == 4 else [])]
    for mode, corners in ((mode, corners) for mode in modes for corners in (False, True)):
        if (mode, corners) != own and not (corners and "nearest" in mode):
            name = "resize-coordinates" if mode[:7] == own[0][:7] else "resize-method"
            other = call.given(mode=mode, align_corners=None if "nearest" in mode else corners)
            yield mistake(name, f"the resize is {mode}, with {_coordinates(mode, corners)}", fix, other, topic="resize")
    if own[0] == linear:
        summary = f"the resize is {linear}, with no half-pixel offset"
        yield mistake("resize-coordinates", summary, fix, call.instead(_without_offset), topic="resize")
    if own[0] in ("bilinear", "bicubic"):
        smooth = bool(call.kwargs.get("antialias"))
        summary = f"the resize is {'not ' * smooth}antialiased, which also changes the cubic coefficient"
        yield mistake("resize-antialias", summary, f"Set antialias to {smooth}.", call.given(antialias=not smooth))


def _coordinates(mode: str, corners: bool) -> str:
    return "aligned corners" if corners else "no half-pixel offset" if mode == "nearest" else "half-pixel centres"


def _without_offset(call: Call) -> Tensor:
    x = call.x
    for axis, size in list(enumerate(call.run().shape))[2:]:
        places = torch.arange(size, device=x.device) * (x.shape[axis] / size)
        low, high = (x.index_select(axis, (places.long() + step).clamp(max=x.shape[axis] - 1)) for step in (0, 1))
        x = torch.lerp(low, high, places.frac().to(x).reshape(-1, *[1] * (x.ndim - axis - 1)))
    return x
