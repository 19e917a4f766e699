"""The conventions of resizing that frameworks disagree on: coordinates, the cubic, and the edges."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor

from .call import Call, OpMistake, each, mistake

# Each rule gives the pixel that is read from (i, old, new).
_NEAREST: dict[str, Callable[[Tensor, int, int], Tensor]] = {
    "by centres, with a tie rounded down, as in ONNX": lambda i, old, new: ((2 * i + 1) * old - 1) // (2 * new),
    "by rounding, and the source rounds down": lambda i, old, new: (2 * i * old + new) // (2 * new),
    "by dividing by new / old in float32": lambda i, old, new: (i / torch.tensor(new / old)).long(),
    "in integers, and the source rounds old / new to float32 first": lambda i, old, new: i * old // new,
}


def mistakes(call: Call) -> Iterator[OpMistake]:
    if not (call.name == "interpolate" and call.is_floating and call.x.ndim > 2):
        return
    linear = ["linear", "bilinear", "trilinear"][call.x.ndim - 3]
    own = call["mode"], bool(call["align_corners"])
    smooth = bool(call["antialias"])
    right = _described(*own)
    modes = ["nearest", "nearest-exact", linear, *(["bicubic"] if call.x.ndim == 4 else [])]
    for mode, corners in ((mode, corners) for mode in modes for corners in (False, True)):
        if (mode, corners) != own and not (corners and "nearest" in mode):
            name = "resize-coordinates" if mode[:7] == own[0][:7] else "resize-method"
            other = call.given(
                mode=mode,
                align_corners=None if "nearest" in mode else corners,
                antialias=smooth and "nearest" not in mode and not corners,
            )
            yield mistake(name, other, topic="resize", how=_described(mode, corners), right=right)
    if (size := each(call["size"], 1)) != size[::-1]:
        yield mistake("size-swapped", call.given(size=size[::-1]))
    if "nearest" in own[0]:
        for how, rule in _NEAREST.items():
            picked = call.instead(partial(_picked, rule))
            yield mistake("resize-coordinates", picked, topic="resize", how=f"nearest, {how}", right=right)
    elif own[0] != "area":
        yield from _filters(call, _Filter(own[0] == "bicubic", own[1], smooth, -0.5 if smooth else -0.75), right)


def _filters(call: Call, own: _Filter, right: str) -> Iterator[OpMistake]:
    other = partial(mistake, topic="resize")

    def using(**changes: Any) -> Call:
        return call.instead(replace(own, **changes).resize)

    if not own.corners:
        shifted = partial(other, "resize-coordinates", right=right)
        yield shifted(using(offset=0.0), how=f"{call['mode']}, with no half-pixel offset")
        yield shifted(using(lone_first=True), how="such that a side that shrinks to one pixel takes its first")
    if call["mode"] in ("bilinear", "bicubic"):
        yield mistake("antialias-ignored" if own.smooth else "antialias-always", call.given(antialias=not own.smooth))
    if not own.smooth:
        yield other("zeros-beyond-edge", using(edge="zeros"))
    if own.cubic:
        yield other("cubic-coefficient", using(a=-1.25 - own.a), wrong=-1.25 - own.a, right=own.a)
    if own.cubic and not own.smooth:
        wrong = "-0.5 and leaves out what is beyond the edge, as in TensorFlow, JAX and Pillow"
        right = f"{own.a}, and repeat the edge pixels"
        yield other("cubic-coefficient", using(a=-0.5, edge="left out"), wrong=wrong, right=right)
        yield other("edge-left-out", using(edge="left out"))
        yield other("coordinates-clamped", using(edge="clamped"))


def _described(mode: str, corners: bool) -> str:
    how = "aligned corners" if corners else "no half-pixel offset" if mode == "nearest" else "half-pixel centres"
    return f"{mode}, with {how}"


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
