"""The conventions of convolution, pooling and padding that frameworks disagree on."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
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
_SIDE_FIX = 'Pad explicitly, as the source does. With a stride, "same" in TensorFlow and Keras pads more at the end.'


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
        yield mistake("max-pooling", "the maximum is taken, not the mean", "Use average pooling.", largest)
    elif kind == "pad":
        yield from _padding(call)


def _other_mode(mode: str, own: str, make: Call) -> OpMistake:
    summary = f"the padding holds {_MODES[mode]}, and the source's holds {_MODES.get(own, own)}"
    return mistake("padding-mode", summary, f"Pad with {_MODES.get(own, own)}.", make, topic="padding")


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
        yield _undilated(dense)
    if axes == 2 and padding[0] != padding[1]:
        summary, fix = "the four sides of the padding are read in another order", "Check the order that the op takes."
        for sides in (padding * 2, padding[::-1] * 2):
            yield mistake("padding-order", summary, fix, _padded(call, sides, value=blank), topic="padding", form=sides)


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
        summary = "the odd pixel of the padding is at the start, and the source's is at the end"
        yield mistake("padding-side", summary, _SIDE_FIX, padded(True, "constant"), topic="padding")
    for mode in list(_MODES)[1:]:
        yield _other_mode(mode, "constant", padded(False, mode))
    if max(each(call["dilation"], axes)) > 1:
        yield _undilated(call.given(dilation=1))


def _undilated(make: Call, form: int = 0) -> OpMistake:
    return mistake("dilation-dropped", "the kernel is not dilated", "Pass the source's dilation.", make, form=form)


def _filters(call: Call, axes: int) -> Iterator[OpMistake]:
    """Those in the weights themselves are tried for any op."""
    groups, stride = call["groups"], each(call["stride"], axes)
    if max(each(call["dilation"], axes)) > 1 and call["padding"] != "same":
        yield _undilated(call.given(dilation=1), form=1)
    if stride != stride[::-1]:
        summary, fix = "the stride's axes are in the reverse order", "Give the height first."
        yield mistake("stride-swapped", summary, fix, call.given(stride=stride[::-1]))
    if groups > 1:
        fix = "Give each group a run of adjacent channels."
        dealt = call.instead(lambda c: c.given(x=c.x.unflatten(1, (-1, groups)).transpose(1, 2).flatten(1, 2)).run())
        yield mistake("group-order", "the input channels are dealt out to the groups in turn", fix, dealt)

        def alternating(call: Call) -> Any:
            y = call.given(bias=None).run().unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)
            return y if call["bias"] is None else y + call["bias"].reshape(-1, *[1] * axes)

        yield mistake("group-order", "the groups' output channels alternate", fix, call.instead(alternating))


def _pooling(call: Call, kind: str, axes: int) -> Iterator[OpMistake]:
    kernel, padding = each(call["kernel_size"], axes), each(call["padding"], axes)
    stride = each(call["stride"] or kernel, axes)
    if stride != kernel:
        summary = "the stride is the size of the kernel, which is the usual default"
        yield mistake("stride-dropped", summary, "Pass the source's stride.", call.given(stride=kernel))
    if (kernel, stride) != (kernel[::-1], stride[::-1]):
        swapped = call.given(kernel_size=kernel[::-1], stride=stride[::-1], padding=padding[::-1])
        yield mistake("stride-swapped", "the window's axes are in the reverse order", "Give the height first.", swapped)
    if kind == "max_pool":
        summary, fix = "no maximum is below 0", "Start each maximum at minus infinity."
        yield mistake("maximum-starts-at-zero", summary, fix, call.then(torch.relu), tier=1)
    elif call["ceil_mode"]:
        summary = "every sum is divided by the whole kernel's size, even where ceil_mode's window hangs over the end"
        whole = call.given(divisor_override=math.prod(kernel))
        yield mistake("overhang-counted", summary, "Leave the overhang out of the count.", whole)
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
            fix = "Use no padding, and crop as the source does."
            yield mistake("padding-side", f"the output is cropped {how}", fix, cropped(starts), topic="padding")
    if any(extra):
        sides, fix = [n for more in extra[::-1] for n in (0, more)], "Crop that much less from the end instead."
        without = call.given(output_padding=0)
        yield mistake("output-padding-dropped", "the output padding is left out", "Pass it on.", without)
        zeros = without.then(lambda y: functional.pad(y, sides))
        yield mistake("output-padding-blank", "the output padding holds zeros", fix, zeros)
        if call["bias"] is not None:
            unbiased = without.given(bias=None).then(lambda y: functional.pad(y, sides))
            biased = unbiased.then(lambda y: y + call["bias"].reshape(-1, *[1] * axes))
            yield mistake("output-padding-blank", "the output padding holds only the bias", fix, biased)


def _padding(call: Call) -> Iterator[OpMistake]:
    sides = list(call["pad"])
    for mode in (mode for mode in _MODES if mode != call["mode"]):
        yield _other_mode(mode, call["mode"], call.given(mode=mode, value=None))
    pairs = list(zip(sides[::2], sides[1::2]))
    if call["mode"] == "reflect":
        summary, fix = "the reflection repeats the edge's value", "Reflect without it: NumPy's reflect, not symmetric."
        yield mistake("padding-mode", summary, fix, call.instead(lambda c: _mirrored(c.x, pairs)), topic="padding")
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
            yield mistake("padding-side", f"the padding is {where}", "Pad as the source does.", call.given(pad=other))


def _mirrored(x: Tensor, pairs: list[tuple[int, int]]) -> Tensor:
    for axis, (first, last) in zip(range(-1, -x.ndim - 1, -1), pairs):
        flipped = x.flip(axis)
        x = torch.cat([flipped.narrow(axis, x.shape[axis] - first, first), x, flipped.narrow(axis, 0, last)], axis)
    return x
