"""The conventions of resizing that frameworks disagree on: coordinates, the cubic, and the edges."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor

from .call import Call, OpMistake, each, mistake

_EDGE_FIX = "Repeat the edge's pixels."
# Each rule gives the pixel that is read from (i, old, new).
_NEAREST: dict[str, tuple[str, Callable[[Tensor, int, int], Tensor]]] = {
    "onnx": (
        "by centres, with a tie rounded down, as in ONNX",
        lambda i, old, new: ((2 * i + 1) * old - 1) // (2 * new),
    ),
    "round": ("by rounding, and the source rounds down", lambda i, old, new: (2 * i * old + new) // (2 * new)),
    "divide": ("by dividing by new / old in float32", lambda i, old, new: (i / torch.tensor(new / old)).long()),
    "exact": ("in integers, and the source rounds old / new to float32 first", lambda i, old, new: i * old // new),
}


def mistakes(call: Call) -> Iterator[OpMistake]:
    if not (call.name == "interpolate" and call.is_floating and call.x.ndim > 2):
        return
    linear = ["linear", "bilinear", "trilinear"][call.x.ndim - 3]
    own = call["mode"], bool(call["align_corners"])
    smooth = bool(call["antialias"])
    fix = f"Resize as {own[0]}, with {_coordinates(*own)}."
    modes = ["nearest", "nearest-exact", linear, *(["bicubic"] if call.x.ndim == 4 else [])]
    for mode, corners in ((mode, corners) for mode in modes for corners in (False, True)):
        if (mode, corners) != own and not (corners and "nearest" in mode):
            name = "resize-coordinates" if mode[:7] == own[0][:7] else "resize-method"
            other = call.given(
                mode=mode,
                align_corners=None if "nearest" in mode else corners,
                antialias=smooth and "nearest" not in mode and not corners,
            )
            yield mistake(name, f"the resize is {mode}, with {_coordinates(mode, corners)}", fix, other, topic="resize")
    if (size := each(call["size"], 1)) != size[::-1]:
        summary = "the size is read with the width first, as OpenCV and Pillow take it"
        yield mistake("size-swapped", summary, "Give the height first.", call.given(size=size[::-1]))
    if "nearest" in own[0]:
        for name, (how, rule) in _NEAREST.items():
            picked = call.instead(partial(_picked, rule))
            yield mistake(
                "resize-coordinates", f"the nearest pixel is found {how}", fix, picked, topic="resize", form=name
            )
    elif own[0] != "area":
        yield from _filters(call, _Filter(own[0] == "bicubic", own[1], smooth, -0.5 if smooth else -0.75), fix)


def _filters(call: Call, own: _Filter, fix: str) -> Iterator[OpMistake]:
    def other(name: str, summary: str, fix: str, **changes: Any) -> OpMistake:
        return mistake(name, summary, fix, call.instead(replace(own, **changes).resize), topic="resize")

    if not own.corners:
        yield other("resize-coordinates", f"the resize is {call['mode']}, with no half-pixel offset", fix, offset=0.0)
        yield other("resize-coordinates", "a side that shrinks to one pixel takes its first", fix, lone_first=True)
    if call["mode"] in ("bilinear", "bicubic"):
        summary = f"the resize is {'not ' * own.smooth}antialiased, which also changes the cubic coefficient"
        yield mistake(
            "resize-antialias", summary, f"Set antialias to {own.smooth}.", call.given(antialias=not own.smooth)
        )
    if not own.smooth:
        yield other("resize-edge", "pixels beyond the edge count as 0", _EDGE_FIX, edge="zeros")
    if own.cubic:
        a, cubic_fix = -1.25 - own.a, f"Use the cubic with a = {own.a}."
        yield other("cubic-coefficient", f"the cubic has a = {a}, and the source's has {own.a}", cubic_fix, a=a)
    if own.cubic and not own.smooth:
        summary = "the cubic has a = -0.5 and leaves out what is beyond the edge, as in TensorFlow, JAX and Pillow"
        yield other("cubic-coefficient", summary, f"{cubic_fix} {_EDGE_FIX}", a=-0.5, edge="left out")
        yield other("resize-edge", "what is beyond the edge is left out", _EDGE_FIX, edge="left out")
        yield other("resize-edge", "the coordinates are clamped to the image", _EDGE_FIX, edge="clamped")


def _coordinates(mode: str, corners: bool) -> str:
    return "aligned corners" if corners else "no half-pixel offset" if mode == "nearest" else "half-pixel centres"


def _picked(rule: Callable[[Tensor, int, int], Tensor], call: Call) -> Tensor:
    x = call.x
    for axis, new in list(enumerate(call.run().shape))[2:]:
        x = x.index_select(
            axis, rule(torch.arange(new, device=x.device), x.shape[axis], new).clamp(max=x.shape[axis] - 1)
        )
    return x


@dataclass(frozen=True)
class _Filter:
    """A linear or cubic resize, spelled out so that each of its conventions can be changed."""

    cubic: bool
    corners: bool
    smooth: bool
    a: float
    offset: float = 0.5
    edge: str = "repeated"
    lone_first: bool = False

    def resize(self, call: Call) -> Tensor:
        x = call.x
        for axis, new in list(enumerate(call.run().shape))[2:]:
            x = (x.movedim(axis, -1) @ self._weights(x.shape[axis], new).T.to(x)).movedim(-1, axis)
        return x

    def _weights(self, old: int, new: int) -> Tensor:
        places = (torch.arange(new, dtype=torch.float64) + self.offset) * (old / new) - self.offset
        if self.corners or (self.lone_first and new == 1):
            places = torch.linspace(0, old - 1, new, dtype=torch.float64)
        places = places.clamp(0, old - 1) if self.edge == "clamped" else places
        pixels = torch.arange(old) if self.smooth or self.edge == "left out" else torch.arange(-2, old + 2)
        d = (pixels - places[:, None]).abs() / (max(old / new, 1) if self.smooth else 1)
        cubic = torch.where(
            d <= 1, ((self.a + 2) * d - self.a - 3) * d * d + 1, self.a * (d - 1) * (d - 2) ** 2 * (d < 2)
        )
        weights = cubic if self.cubic else (1 - d).clamp(min=0)
        read = pixels if self.edge == "zeros" else pixels.clamp(0, old - 1)
        return (weights / weights.sum(1, keepdim=True)) @ (read[:, None] == torch.arange(old)).double()
