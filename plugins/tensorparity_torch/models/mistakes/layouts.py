"""Mistakes of axis and of order, which compute the right thing from the wrong elements."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .attention import rope_layout
from .call import Call, OpMistake, each, mistake


def mistakes(call: Call) -> Iterator[OpMistake]:
    if call.name in ("cat", "concat", "stack") and all(part.is_floating_point() for part in call.x):
        yield from _joins(call)
    if call.name in ("getitem", "narrow", "chunk", "split", "unbind", "view", "reshape", "unflatten"):
        yield from _strides(call)
    if not call.is_floating:
        return
    x = call.x
    if call.name in ("softmax", "log_softmax", "cumsum", "normalize", "mean", "sum", "amax", "var", "std"):
        yield from _axes(call)
    elif call.name in ("flatten", "view", "reshape") and x.ndim > 2:
        for name, move in (("last", (1, -1)), ("first", (-1, 1))):
            moved = call.instead(lambda c, move=move: c.x.movedim(*move).reshape(c.at(0, c.x.contiguous()).run().shape))  # type: ignore[misc]
            yield mistake("flatten-order", moved, tier=int(call.name != "flatten"), where=name)
    elif call.name in ("transpose", "permute", "T", "mT", "t"):
        yield mistake("transpose-dropped", call.instead(lambda c: c.x.reshape(c.run().shape)))
    elif call.name in ("chunk", "split", "unbind"):
        yield from _splits(call)
    elif call.name == "getitem":
        yield from _indices(call)
    elif call.name == "repeat_interleave" and isinstance(call["repeats"], int) and call["dim"] is not None:
        tiled = call.instead(lambda c: torch.cat([c.x] * c["repeats"], c["dim"]))
        yield mistake("tiled-not-repeated", tiled, together=True)
    elif call.name == "expand" and x.ndim == 5 and x.shape[2] == 1:
        tiled = call.then(lambda y: y.transpose(1, 2).reshape(y.shape))
        yield mistake("key-heads-tiled", tiled, together=True)
    elif call.name == "roll":
        back = call.given(shifts=[-n for n in each(call["shifts"], 1)])
        for together in (False, True):
            yield mistake("shift-direction", back, together=together, form=together)
    elif call.name == "pixel_shuffle":
        blocks = call.at(0, x.unflatten(-3, (call.args[1] ** 2, -1)).transpose(-4, -3).flatten(-4, -3))
        yield mistake("pixel-shuffle-order", blocks)


def _strides(call: Call) -> Iterator[OpMistake]:
    """A part of a wider buffer, or a flat one that is cut into rows, is read with another distance between rows."""
    result = call.run() if call.result is None else call.result
    first = result[0] if isinstance(result, tuple) else result
    if not isinstance(first, Tensor) or first.ndim < 2:
        return

    def dense(part: Tensor) -> Tensor:
        return part.as_strided([part.numel()], [1]).reshape(part.shape)

    def in_blocks(c: Call) -> tuple[Tensor, ...]:
        parts = c.run()
        blocks = c.x.flatten().split([part.numel() for part in parts])
        return tuple(block.reshape(part.shape) for block, part in zip(blocks, parts))

    def by_height(c: Call) -> Tensor:
        rows = c.run()
        height, width = rows.shape[-2:]
        places = torch.arange(height)[:, None] * height + torch.arange(width)
        return rows.flatten(-2)[..., places % (height * width)]

    if call.name in ("getitem", "narrow", "chunk", "split", "unbind"):
        if first.numel() < call.x.numel() and not first.is_contiguous():
            read = call.instead(lambda c: tree_map_only(Tensor, dense, c.at(0, c.x.contiguous()).run()))
            yield mistake("row-stride", read, op="slice")
            if isinstance(result, tuple):
                yield mistake("row-stride", call.instead(in_blocks), form="blocks", op="parts")
    elif first.ndim > call.x.ndim:
        words = {"op": call.name, "stride": "the number of rows", "right": "the length of a row"}
        yield mistake("row-stride", call.instead(by_height), tier=1, **words)


def _axes(call: Call) -> Iterator[OpMistake]:
    own, axes = call["dim"], call.x.ndim
    what = "softmax" if "softmax" in call.name else call.name
    for axis in range(axes) if isinstance(own, int) else ():
        if axis != own % axes:
            words = {"part": what, "axis": f"axis {axis}", "right": f"axis {own % axes}"}
            back = {**words, "axis": words["right"], "right": words["axis"]}
            undoes = {"name": "{part}-over-wrong-axis", "words": back}
            yield mistake("{part}-over-wrong-axis", call.given(dim=axis), topic="axis", undoes=undoes, **words)
    if what == "softmax":
        whole = call.instead(lambda c: c.given(x=c.x.flatten(), dim=0).run().reshape(c.x.shape))
        yield mistake("{part}-over-all-axes", whole, part="softmax", right=f"axis {own}")
        other, form = (torch.exp, "plain") if call.name == "log_softmax" else (torch.log, "log")
        yield mistake("softmax-form", call.then(other), wrong=form, right=call.name)
    for other in ("mean", "sum", "amax") if call.name in ("mean", "sum", "amax") and own is not None else ():
        if other != call.name:
            right, wrong = (name.replace("amax", "maximum") for name in (call.name, other))
            swapped = call.instead(lambda c, other=other: getattr(torch, other)(*c.args, **c.kwargs))  # type: ignore[misc]
            yield mistake("{wrong}-for-{right}", swapped, wrong=wrong, right=right)
    for word, index in (("first", 0), ("last", -1)) if call.name == "mean" and isinstance(own, int) else ():
        one = call.instead(lambda c, index=index: c.x.select(own, index).reshape(c.run().shape))  # type: ignore[misc]
        yield mistake("pooled-position", one, wrong=f"{word} position", right="mean")


def _orders(count: int) -> list[tuple[int, ...]]:
    return list(itertools.permutations(range(count)))[1:] if count <= 4 else [tuple(reversed(range(count)))]


def _joins(call: Call) -> Iterator[OpMistake]:
    parts, axis = list(call.x), call["dim"]
    for order in _orders(len(parts)):
        how = f"joined in the order {', '.join(map(str, order))}"
        yield mistake("concat-order", call.at(0, [parts[n] for n in order]), how=how)
    if len(parts) > 1 and all(part.shape == parts[0].shape for part in parts):
        if call.name == "stack":
            joined = call.instead(lambda c: torch.stack(c.x, axis % (parts[0].ndim + 1) - 1).reshape(c.run().shape))
            yield mistake("concat-order", joined, how="one after the other", right="interleaved")
        else:
            woven = call.instead(lambda c: torch.stack(c.x, axis % parts[0].ndim + 1).reshape(c.run().shape))
            yield mistake("concat-order", woven, how="interleaved", right="one after the other")


def _splits(call: Call) -> Iterator[OpMistake]:
    count = len(call.run() if call.result is None else call.result)
    for order in _orders(count):
        permuted = call.then(lambda parts, order=order: tuple(parts[n] for n in order))  # type: ignore[misc]
        yield mistake("split-order", permuted, order=", ".join(map(str, order)))
    if call.name == "chunk" and count == 2 and call["dim"] in (-1, call.x.ndim - 1) and call.x.ndim > 3:
        yield rope_layout(True, call.instead(lambda c: (c.x[..., ::2], c.x[..., 1::2])))


def _indices(call: Call) -> Iterator[OpMistake]:
    x, index = call.args
    if isinstance(index, Tensor) and index.ndim > 1 and index.shape[-1] == index.shape[-2]:
        yield mistake("index-transposed", call.at(1, index.mT))
    index = index if isinstance(index, tuple) else (index,)
    if any(isinstance(part, (Tensor, list)) for part in index) or not index:
        return

    def using(axis: int, part: Any) -> Call:
        return call.at(1, (*index[:axis], part, *index[axis + 1 :]))

    if len(index) > 1 and index[0] == slice(None) and index[1] in (0, -1) and x.shape[1] > 1:
        own, other = ("first position", "last position") if index[1] == 0 else ("last position", "first position")
        yield mistake("pooled-position", using(1, -1 - index[1]), wrong=other, right=own)
        yield mistake("pooled-position", call.at(0, x.mean(1, True)), wrong="mean of all positions", right=own)
    last, half = index[-1], x.shape[-1] // 2
    if isinstance(last, slice) and half > 1 and x.ndim > 3 and (Ellipsis in index or len(index) == x.ndim):
        halves, pairs = [(0, half, 1), (half, 2 * half, 1)], [(0, 2 * half, 2), (1, 2 * half, 2)]
        for ours, theirs in ((halves, pairs), (pairs, halves)):
            if (taken := last.indices(x.shape[-1])) in ours:
                yield rope_layout(ours is halves, using(len(index) - 1, slice(*theirs[ours.index(taken)])))
    for axis, part in enumerate(index):
        if isinstance(part, slice) and part != slice(None) and Ellipsis not in index and None not in index:
            yield mistake("slice-dropped", using(axis, slice(None)), tier=1, axis=axis)
            start, stop, step = part.indices(x.shape[axis])
            for shift in (shift for shift in (1, 2, -1) if start + shift >= 0 and stop + shift <= x.shape[axis]):
                shifted = using(axis, slice(start + shift, stop + shift, step))
                yield mistake("positions-shifted", shifted, tier=1, by=shift, where=f" in the slice of axis {axis}")
