"""The conventions of convolution, pooling and padding that frameworks disagree on."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .call import Call, OpMistake, each, mistake

_MODES = {
    "constant": "zeros",
    "reflect": "reflected values",
    "replicate": "the edge's values",
    "circular": "wrapped values",
}
_of_padding = partial(mistake, topic="padding")


def mistakes(call: Call) -> Iterator[OpMistake]:
    if not call.is_floating:
        return
    kind = re.sub(r"\dd$", "", call.name)
    if kind == "conv":
        axes = int(call.name[-2])
        yield from _same(call, axes) if call["padding"] == "same" else _sliding(call, kind, axes)
        yield from _filters(call, axes)
    elif kind in ("max_pool", "avg_pool"):
        yield from _sliding(call, kind, int(call.name[-2]))
        yield from _pooling(call, kind, int(call.name[-2]))
    elif kind == "conv_transpose":
        yield from _transposed(call, int(call.name[-2]))
        yield from _filters(call, int(call.name[-2]))
    elif kind == "adaptive_avg_pool":
        largest = call.instead(lambda call: getattr(functional, call.name.replace("avg", "max"))(*call.args))
        yield mistake("{kind}-pooling", largest, kind="max", right="average")
    elif kind == "pad":
        yield from _padding(call)


def _other_mode(mode: str, own: str, make: Call) -> OpMistake:
    return _of_padding("padding-mode", make, wrong=_MODES[mode], right=_MODES.get(own, own))


def _sliding(call: Call, kind: str, axes: int) -> Iterator[OpMistake]:
    padding = each(0 if call["padding"] == "valid" else call["padding"], axes)
    blank = -math.inf if kind == "max_pool" else 0.0

    def padded(before: list[int], mode: str = "constant", value: float = blank) -> Call:
        sides = [n for own, first in zip(padding[::-1], before[::-1]) for n in (first, 2 * own - first)]
        options = {"value": value} if mode == "constant" else {}
        return _padded(call, sides, mode, **options)

    if any(padding):
        shifts = {"one less at the start and one more at the end": [max(n - 1, 0) for n in padding]}
        shifts |= {"all at the end": [0] * axes, "all at the start": [2 * n for n in padding]}
        for where, before in shifts.items():
            yield _of_padding("padding-side", padded(before), how=where, right="both sides alike")
        own = "constant" if kind != "max_pool" else "minus infinity"
        for mode in (mode for mode in _MODES if mode != own):
            yield _other_mode(mode, own, padded(padding, mode, 0.0))
    if kind == "conv" and max(dilation := each(call["dilation"], axes)) > 1:
        less = [
            own - (step - 1) * (size - 1) // 2 for own, step, size in zip(padding, dilation, call["weight"].shape[2:])
        ]
        yield mistake("dilation-ignored", call.given(dilation=1, padding=[max(n, 0) for n in less]))
    if axes == 2 and padding[0] != padding[1]:
        for sides in (padding * 2, padding[::-1] * 2):
            yield _of_padding("padding-order", _padded(call, sides, value=blank), form=sides)


def _padded(call: Call, sides: list[int], mode: str = "constant", **options: float) -> Call:
    """The call, with this padding in place of its own. `sides` starts with the last axis."""
    return call.instead(lambda c: c.given(x=functional.pad(c.x, sides, mode, **options), padding=0).run())


def _same(call: Call, axes: int) -> Iterator[OpMistake]:
    """torch's "same" has a stride of 1, and its odd pixel at the end."""
    totals = [(size - 1) * gap for size, gap in zip(call["weight"].shape[2:], each(call["dilation"], axes))]

    def padded(first: bool, mode: str) -> Call:
        sides = [n for total in totals[::-1] for n in ((total + first) // 2, total - (total + first) // 2)]
        return _padded(call, sides, mode)

    if any(total % 2 for total in totals):
        how, right = "one more at the start", "with the odd pixel at the end"
        yield _of_padding("padding-side", padded(True, "constant"), how=how, right=right)
    for mode in list(_MODES)[1:]:
        yield _other_mode(mode, "constant", padded(False, mode))
    if max(each(call["dilation"], axes)) > 1:
        yield mistake("dilation-ignored", call.given(dilation=1))


def _filters(call: Call, axes: int) -> Iterator[OpMistake]:
    """Those in the weights themselves are tried for any op."""
    groups, stride = call["groups"], each(call["stride"], axes)
    if max(each(call["dilation"], axes)) > 1 and call["padding"] != "same":
        yield mistake("dilation-ignored", call.given(dilation=1), form=1)
    if stride != stride[::-1]:
        yield mistake("stride-swapped", call.given(stride=stride[::-1]))
    if groups > 1:
        dealt = call.instead(lambda c: c.given(x=c.x.unflatten(1, (-1, groups)).transpose(1, 2).flatten(1, 2)).run())
        yield mistake("groups-interleaved", dealt)

        def alternating(call: Call) -> Any:
            y = call.given(bias=None).run().unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)
            return y if call["bias"] is None else y + call["bias"].reshape(-1, *[1] * axes)

        yield mistake("group-outputs-interleaved", call.instead(alternating))


def _pooling(call: Call, kind: str, axes: int) -> Iterator[OpMistake]:
    kernel, padding = each(call["kernel_size"], axes), each(call["padding"], axes)
    stride = each(call["stride"] or kernel, axes)
    if stride != kernel:
        yield mistake("stride-is-kernel", call.given(stride=kernel))
    if (kernel, stride) != (kernel[::-1], stride[::-1]):
        swapped = call.given(kernel_size=kernel[::-1], stride=stride[::-1], padding=padding[::-1])
        yield mistake("stride-swapped", swapped, what="window")
    if kind == "max_pool":
        yield mistake("maximum-starts-at-zero", call.then(torch.relu), tier=1)
    elif call["ceil_mode"]:
        yield mistake("overhang-counted", call.given(divisor_override=math.prod(kernel)))
    if kind == "avg_pool" and any(padding):
        counted = call["count_include_pad"]
        name = "padding-never-counted" if counted else "padding-always-counted"
        yield mistake(name, call.given(count_include_pad=not counted))
    name = "ceil-mode-ignored" if call["ceil_mode"] else "ceil-mode-always"
    yield mistake(name, call.given(ceil_mode=not call["ceil_mode"]))
    yield mistake("ceil-mode-always", call.given(ceil_mode=True, padding=0), also=", and the padding is left out")
    own, other = ("max", "average") if kind == "max_pool" else ("average", "max")
    function = getattr(functional, f"{'avg' if other == 'average' else other}_pool{axes}d")
    swapped = call.instead(lambda c: function(c.x, c["kernel_size"], c["stride"] or None, c["padding"]))
    yield mistake("{kind}-pooling", swapped, kind=other, right=own)


def _transposed(call: Call, axes: int) -> Iterator[OpMistake]:
    padding, extra = each(call["padding"], axes), each(call["output_padding"], axes)

    def cropped(starts: list[int]) -> Call:
        def compute(call: Call) -> Any:
            whole = call.given(padding=0, output_padding=0, bias=None).run()
            ends = [
                start + own - size for start, own, size in zip(starts, call.run().shape[-axes:], whole.shape[-axes:])
            ]
            y = functional.pad(whole, [n for start, end in zip(starts[::-1], ends[::-1]) for n in (-start, end)])
            return y if call["bias"] is None else y + call["bias"].reshape(-1, *[1] * axes)

        return call.instead(compute)

    others = {
        "one less at the start than the source's": [max(n - 1, 0) for n in padding],
        'as by "same" in TensorFlow and Keras': [max(2 * n - more, 0) // 2 for n, more in zip(padding, extra)],
        "with the output padding at the start": [n - more for n, more in zip(padding, extra)],
        "only at the end": [0] * axes,
    }
    for how, starts in others.items():
        if starts != padding:
            right = "nothing, and crop the output as the source does"
            yield _of_padding("padding-side", cropped(starts), what="output is cropped", how=how, right=right)
    if any(extra):
        sides = [n for more in extra[::-1] for n in (0, more)]
        without = call.given(output_padding=0)
        yield mistake("output-padding-ignored", without)
        yield mistake("output-padding-blank", without.then(lambda y: functional.pad(y, sides)), what="zeros")
        if call["bias"] is not None:
            unbiased = without.given(bias=None).then(lambda y: functional.pad(y, sides))
            yield mistake("output-padding-blank", unbiased.then(lambda y: y + call["bias"].reshape(-1, *[1] * axes)))


def _padding(call: Call) -> Iterator[OpMistake]:
    sides = list(call["pad"])
    for mode in (mode for mode in _MODES if mode != call["mode"]):
        yield _other_mode(mode, call["mode"], call.given(mode=mode, value=None))
    pairs = list(zip(sides[::2], sides[1::2]))
    if call["mode"] == "reflect":
        wrong, right = "a reflection that repeats the edge", "one that does not: NumPy's reflect, not symmetric"
        yield _of_padding("padding-mode", call.instead(lambda c: _mirrored(c.x, pairs)), wrong=wrong, right=right)
    others = {
        "on the other side": [n for first, last in pairs for n in (last, first)],
        "at the end what it is at the start": [n for first, _ in pairs for n in (first, first)],
        "read by axis where it is given by side, as top, left, bottom, right": [last for _, last in pairs[::-1]]
        + [first for first, _ in pairs[::-1]],
        "read from the last axis where it is given by side": [first for first, _ in pairs[::-1]]
        + [last for _, last in pairs[::-1]],
        "the same on both sides": [n for pair in pairs for n in (sum(pair) // 2, sum(pair) - sum(pair) // 2)],
    }
    for where, other in others.items():
        if other != sides:
            yield mistake("padding-side", call.given(pad=other), how=where)


def _mirrored(x: Tensor, pairs: list[tuple[int, int]]) -> Tensor:
    for axis, (first, last) in zip(range(-1, -x.ndim - 1, -1), pairs):
        flipped = x.flip(axis)
        x = torch.cat([flipped.narrow(axis, x.shape[axis] - first, first), x, flipped.narrow(axis, 0, last)], axis)
    return x
