"""Mistakes in masks, in attention's scale and heads, and in positions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor

from .call import Call, OpMistake, fitted, mistake

_HIDING = -90.0  # what is added to a score to hide it is at least this far below zero
_WINDOWS = [2**power + step for power in range(5, 14) for step in (0, 1)]  # keys that a cache may be limited to
_SHARED = ("key", "value")  # several heads may share these
_of_mask = partial(mistake, topic="mask")


def mistakes(call: Call) -> Iterator[OpMistake]:
    if call.name == "scaled_dot_product_attention":
        yield from _fused(call)
    elif call.name == "multi_head_attention_forward":
        for argument, name in (("key_padding_mask", "padding-mask-dropped"), ("attn_mask", "mask-ignored")):
            if call.kwargs.get(argument) is not None:
                yield _of_mask(name, call.given(**{argument: None, "is_causal": False}))
    elif call.name == "masked_fill" and call.is_floating and len(call.args) == 3:
        yield from _masks(call, ~call.args[1], lambda visible: call.at(1, ~visible))
    elif call.name == "where" and len(call.args) == 3:
        hides = [_hides(value) for value in call.args[1:]]
        if hides[0] != hides[1]:
            yield from _masks(call, call.x ^ hides[0], lambda visible: call.at(0, visible ^ hides[0]))
    elif call.name == "add" and len(call.args) == 2 and call.is_floating:
        mask = call.args[1]
        if isinstance(mask, Tensor) and _hides(mask) and not mask.max():
            yield from _masks(call, mask > _HIDING, lambda visible: call.at(1, torch.where(visible, 0.0, mask.min())))
        yield from _rotation(call)
    elif call.name == "embedding":
        yield from _lookups(call)
    elif call.name in ("ge", "gt", "le", "lt", "tril", "triu"):
        yield from _bounds(call)
    yield from _frequencies(call)


def _hides(value: Any) -> bool:
    values = torch.as_tensor(value)
    return bool(values.numel() and values.is_floating_point() and values.min() < _HIDING)


def _masks(call: Call, visible: Tensor, using: Callable[[Tensor], Call]) -> Iterator[OpMistake]:
    """`visible` has the queries and the keys as its last axes."""
    if visible.dtype != torch.bool:
        return
    square = visible.ndim > 1 and visible.shape[-1] == visible.shape[-2] > 1
    causal = square and not visible.triu(1).any()
    if causal and sum(call.pieces) == visible.shape[-1]:
        yield from _with_a_cache(call.pieces, visible, using)
    if causal:
        yield _of_mask("not-causal", using(visible[..., -1:, :].expand_as(visible)))
        if not visible.diagonal(dim1=-2, dim2=-1).all():  # else all that it hides is a window's doing
            yield _of_mask("padding-mask-dropped", using(torch.ones_like(visible).tril()))
        yield _of_mask("next-key-visible", using(visible | torch.ones_like(visible).tril(1) & visible[..., -1:, :]))
        behind = visible.tril(-1) | (torch.arange(visible.shape[-1], device=visible.device) == 0)
        yield _of_mask("own-key-hidden", using(behind))
        yield _of_mask("mask-transposed", using(visible.mT))
    if visible.ndim > 1:
        yield from _bands(visible, using, causal)
    yield _of_mask("mask-ignored", using(torch.ones_like(visible)))
    yield _of_mask("mask-inverted", using(~visible))
    if square and not causal:
        yield _of_mask("causal-mask-added", using(visible.tril()))


def _with_a_cache(pieces: Sequence[int], visible: Tensor, using: Callable[[Tensor], Call]) -> Iterator[OpMistake]:
    """The mistakes that only the later pieces of a sequence have, or only its single tokens, or only its chunks."""
    sizes = torch.tensor(pieces, device=visible.device)
    size, start = (own.repeat_interleave(sizes)[:, None] for own in (sizes, sizes.cumsum(0) - sizes))
    key = torch.arange(len(size), device=visible.device)
    query, own = key[:, None], int(visible.sum(-1).max())

    def among(queries: Tensor) -> Callable[[Tensor], Call]:
        return lambda other: using(torch.where(queries, other, visible))

    yield from (replace(m, form="all", more={"topic": "pieces"}) for m in _bands(visible, using, True))
    scopes = {"later": start > 0, "single": (start > 0) & (size == 1), "chunks": (start > 0) & (size > 1)}
    for scope, queries in ((scope, queries) for scope, queries in scopes.items() if queries.any()):
        yield mistake("mask-aligned-top-left", among(queries)(visible & (key <= query - start)), scope, topic="pieces")
        yield from (replace(m, form=scope, more={"topic": "pieces"}) for m in _bands(visible, among(queries), True))
    widths = [width for width in {*range(2, 25), *_WINDOWS} if width < own]
    for width in sorted(widths, reverse=True):
        narrow = partial(mistake, "window-added", topic="pieces", width=width)
        yield narrow(using(visible & (key > query - width)))
        yield narrow(using(visible & (key > start - width)), when=", unless the piece itself has more")


def _bands(visible: Tensor, using: Callable[[Tensor], Call], square_and_causal: bool) -> Iterator[OpMistake]:
    """Where each query sees one run of keys, as under a sliding window or with a cache, its ends can be misplaced."""
    key, query = (torch.arange(size, device=visible.device) for size in visible.shape[:-3:-1])
    first = visible.int().argmax(-1, keepdim=True)
    last = first + visible.sum(-1, keepdim=True) - 1

    def between(low: Any, high: Any) -> Tensor:
        return (key >= low) & (key <= high)

    if not torch.equal(visible, between(first, last)) or (last.diff(dim=-2) != 1).any():
        return
    if first.any():
        yield _of_mask("window-ignored", using(between(0, last)))
        width = int((last - first).max()) + 1
        yield _of_mask("window-one-too-wide", using(between(last - width, last)))
        yield _of_mask("window-one-too-narrow", using(between(last - width + 2, last)))
    if not square_and_causal:
        others = {
            "mask-aligned-top-left": between(0, query[:, None]),
            "not-causal": between(first, last[..., -1:, :]),
            "lengths-ignored": between(0, query[:, None] + len(key) - len(query)),
            "next-key-visible": between(first, (last + 1).clamp(max=last[..., -1:, :])),
            "own-key-hidden": between(first, last - 1),
        }
        for name, other in others.items():
            yield _of_mask(name, using(other.expand_as(visible)))


def _fused(call: Call) -> Iterator[OpMistake]:
    q, k, mask = call.x, call["key"], call["attn_mask"]
    visible = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=q.device)
    visible = visible.tril() if call["is_causal"] else visible
    bias = q.new_zeros(())
    if mask is not None and mask.is_floating_point():
        visible, bias = visible & (mask > _HIDING), torch.where(mask > _HIDING, mask, 0.0)
    elif mask is not None:
        visible = visible & mask

    def using(visible: Tensor, bias: Tensor = bias) -> Call:
        return call.given(attn_mask=torch.where(visible, bias, torch.finfo(q.dtype).min), is_causal=False)

    yield from _masks(call, visible, using)
    scale = call["scale"] or q.shape[-1] ** -0.5
    usual = 1.0, scale**2, (q.shape[-1] * q.shape[-3]) ** -0.5 if q.ndim > 2 else 2 * scale
    yield fitted("attention-scale", lambda value: call.given(scale=value), scale, usual)
    if mask is not None and mask.is_floating_point():
        yield _of_mask("bias-dropped", using(visible, 0 * bias), bias="attention bias", where="to the scaled scores")
        yield _of_mask("bias-scaled", using(visible, scale * bias))

    def over(c: Call, axis: int) -> Tensor:
        key, value = (c[n].repeat_interleave(q.shape[-3] // k.shape[-3], -3) if q.ndim > 3 else c[n] for n in _SHARED)
        scores = torch.where(visible, c.x @ key.mT * scale + bias, -torch.inf)
        return scores.softmax(axis) @ value

    for axis, word in [(-2, "the queries"), (-3, "the heads")][: q.ndim // 2]:
        words = {"part": "softmax", "axis": word, "right": "the keys"}
        yield mistake("{part}-over-wrong-axis", call.instead(partial(over, axis=axis)), topic="axis", **words)
    heads = q.shape[-3] if q.ndim > 3 else 1
    for shared in (n for n in range(2, heads) if heads % n == 0 and k.shape[-3] in (n, heads)):
        distinct = [call[name][..., :: k.shape[-3] // shared, :, :] for name in ("key", "value")]
        if torch.equal(distinct[0].repeat_interleave(k.shape[-3] // shared, -3), k):
            key, value = (torch.cat([part] * (heads // shared), -3) for part in distinct)
            yield mistake("key-heads-tiled", call.given(key=key, value=value))


def _rotation(call: Call) -> Iterator[OpMistake]:
    """The sum x * cos + turned(x) * sin."""
    first, second = (call.maker(term) for term in call.args)
    if not (first and second and first.name == second.name == "mul"):
        return
    x, cos, sin = first.x, first.args[-1], second.args[-1]
    if not (isinstance(cos, Tensor) and isinstance(sin, Tensor) and cos.shape == sin.shape and cos.ndim):
        return
    half = cos.shape[-1] // 2
    if half < 2 or cos.shape[-1] != x.shape[-1] or (cos**2 + sin**2).std() > 1e-2:
        return
    in_halves = torch.equal(cos[..., :half], cos[..., half:])

    def other(_: Call) -> Tensor:
        if in_halves:
            a, b, c, s = x[..., ::2], x[..., 1::2], cos[..., :half], sin[..., :half]
            return torch.stack([a * c - b * s, b * c + a * s], -1).flatten(-2)
        a, b, c, s = x[..., :half], x[..., half:], cos[..., ::2], sin[..., ::2]
        return torch.cat([a * c - b * s, b * c + a * s], -1)

    yield rope_layout(in_halves, call.instead(other))
    first_half = (table[..., :half] if in_halves else table[..., ::2] for table in (cos, sin))
    c, s = (table.repeat_interleave(2, -1) if in_halves else torch.cat([table, table], -1) for table in first_half)
    yield mistake("angles-in-other-layout", call.instead(lambda _: x * c + second.x * s), together=True)
    yield mistake("rotation-reversed", call.instead(lambda call: call.args[0] - call.args[1]), together=True)
    yield mistake("rope-dropped", call.instead(lambda _: x.clone()), together=True)


def rope_layout(in_halves: bool, make: Call) -> OpMistake:
    return mistake("pairs-interleaved" if in_halves else "pairs-in-halves", make, together=True)


def _bounds(call: Call) -> Iterator[OpMistake]:
    """Such as the size of a sliding window."""
    own = call.args[1] if len(call.args) > 1 else call.kwargs.get("diagonal", 0)
    for other in (own + 1, own - 1) if isinstance(own, int) else ():
        moved = call.at(1, other) if len(call.args) > 1 else call.given(diagonal=other)
        yield mistake("mask-off-by-one", moved, op=call.name, wrong=other, right=own)


def _frequencies(call: Call) -> Iterator[OpMistake]:
    """A table that starts at 1 and falls by a constant factor has a base."""
    for place, table in enumerate(call.args[:2]):
        if not (isinstance(table, Tensor) and table.ndim == 1 and 2 <= len(table) <= 512 and table.is_floating_point()):
            continue
        if table[0] != 1 or not 0 < table[1] < 1:
            continue
        powers = torch.arange(len(table), device=table.device) / len(table)
        own = float(f"{float(table[-1]) ** (-1 / float(powers[-1])):.4g}") if table[-1] > 0 else 0.0
        if own > 2 and torch.allclose(own**-powers, table.float(), rtol=2e-3):
            make = lambda base, place=place, powers=powers: call.at(place, (1 / base**powers).to(call.args[place]))  # noqa: E731
            yield fitted("rope-base", make, own, logarithmic=True, subtle=True)


def _lookups(call: Call) -> Iterator[OpMistake]:
    ids, table = call.args[:2]
    if not ids.ndim or ids.shape[-1] < 2:
        return
    name = "positions-shifted" if bool((ids.diff() == 1).float().mean() > 0.5) else "ids-shifted"
    for shift in (1, 2, -1):
        yield mistake(name, call.at(0, (ids + shift) % len(table)), topic="ids", by=shift)
