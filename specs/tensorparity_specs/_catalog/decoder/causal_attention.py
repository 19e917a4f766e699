"""Attention of a row's last Sq tokens over a key-value cache, in which heads share keys in groups.

Query i stands at p = length - Sq + i, and attends to keys j with p - window < j <= p. Head h reads key head
h // (Hq / Hkv). Scores are scaled, and then become softcap * tanh(score / softcap).
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive

from tensorparity_core.dtypes import SINGLE, WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.masking import attention, shortcuts, tiles
from tensorparity_specs._catalog.masking.weighting import weighted_values
from tensorparity_specs._domain import affordable, shapes, within
from tensorparity_specs._draw import Draw, Lengths
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Output,
    Spec,
    altered,
    changed,
    forced,
    gradient_cases,
    in_every_dtype,
    known,
    switched,
)
from tensorparity_specs._steps import step


def reference(
    fp: Arithmetic,
    q: Value,
    k: Value,
    v: Value,
    lengths: Array | None,
    window: int | None,
    scale: float | None,
    softcap: float | None,
    slip: str = "",
    attend: Callable[..., Value] | None = None,
) -> Value:
    k, v = (_for_each_head(fp, cache, q.shape[1], slip) for cache in (k, v))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    products = step(fp, "products of q and k", fp.matmul(fp(q), anp.swapaxes(k, -1, -2)))
    if "softcap-before-scale" in slip:
        scores = fp(_capped(fp, products, softcap, slip) * scale)
    else:
        scores = _capped(fp, fp(products * scale), softcap, slip)
    hidden = -softcap if softcap and "softcap-after-mask" in slip else -np.inf
    mask = visible(len(q), q.shape[2], k.shape[2], lengths, window, slip)[:, None]
    return (attend or weighted_values)(anp.where(mask, step(fp, "scores", scores), hidden), v, fp)


def visible(batch: int, queries: int, keys: int, lengths: Array | None, window: int | None, slip: str = "") -> Array:
    """Which keys each query attends to, as [B, Sq, Sk]."""
    ends = (np.full(batch, keys) if lengths is None else lengths)[:, None, None]
    first = 0 if "mask-aligned-top-left" in slip else (keys if "queries-at-end-of-cache" in slip else ends) - queries
    key = np.arange(keys)
    behind = first + np.arange(queries)[:, None] - key
    nearest = 1 if "own-key-hidden" in slip else -1 if "next-key-visible" in slip else 0
    causal = (behind >= nearest) | ("not-causal" in slip)
    return np.asarray(causal & (key < ends) & (behind < (keys if window is None else window)))


def _for_each_head(fp: Arithmetic, cache: Value, heads: int, slip: str) -> Value:
    batch, shared, *rest = cache.shape
    axis = 1 if "key-heads-tiled" in slip else 2
    shape = [batch, shared, *rest]
    shape.insert(axis, heads // shared)
    return anp.reshape(fp.broadcast(anp.expand_dims(cache, axis), tuple(shape)), (batch, heads, *rest))


def _capped(fp: Arithmetic, scores: Value, softcap: float | None, slip: str) -> Value:
    if softcap is None:
        return scores
    if "softcap-as-clip" in slip:
        return anp.clip(scores, -softcap, softcap)
    inner = scores if "softcap-not-divided" in slip else fp(scores / softcap)
    return fp(_tanh(inner, fp) * (1 if "softcap-not-multiplied" in slip else softcap))


# `fp.tanh` has an absolute error of the dtype's roundoff, which a cap of 50 would turn into 0.2 in bfloat16's scores.
# Kernels take this tanh in float32 at least.
_tanh = primitive(lambda x, fp: fp(np.tanh(x) + fp._float32_error(np.ones(x.shape), or_wider=True)))
defvjp(_tanh, lambda y, x, fp: lambda g: fp(g * (1 - y * y)))


def domain(window: int | None, softcap: float | None, **a: Any) -> Iterator[str]:
    yield from shapes(a, q="B Hq Sq D", k="B Hkv Sk D", v="B Hkv Sk D", lengths="B")
    (batch, heads, queries, depth), (_, shared, keys, _) = a["q"].shape, a["k"].shape
    if heads % shared:
        yield f"q has {heads} heads, which the {shared} heads of k do not divide"
    if queries > keys:
        yield f"q has {queries} queries and k only {keys} keys, but the queries' own keys must be in the cache"
    yield from within("lengths", a["lengths"], queries, keys, "a length counts the queries' own keys too")
    yield from within("window", window, 1)
    if softcap is not None and not softcap > 0:
        yield f"softcap is {softcap}, and must be above 0. Leave it out for no cap"
    yield from affordable("the scores", batch, heads, queries, keys)
    yield from affordable("the keys of all heads", batch, heads, keys, depth)
    for name in "kv":
        if not np.isfinite(a[name].astype(np.float64)).all():
            yield f"{name} holds NaN or infinity, which has no standard answer even beyond lengths"


def inputs(
    draw: Draw,
    batch: int = 3,
    key_heads: int = 2,
    group: int = 3,
    queries: int = 4,
    cached: int = 7,
    depth: int = 8,
    lengths: Lengths | None = None,
    window: int | None = None,
    scale: float | None = None,
    softcap: float | None = None,
    values: str = "unit",
    aimed: bool = False,
) -> Arguments:
    """`cached` is the number of keys before the queries in a full row, and `group` that of heads to a key head."""
    keys = cached + queries
    drawn = None if lengths is None else draw.lengths(lengths, batch, cached + 1) + queries - 1
    q = draw.rng.standard_normal((batch, key_heads * group, queries, depth))
    k, v = draw.rng.standard_normal((2, batch, key_heads, keys, depth))
    if aimed:
        q = tiles.aimed(draw, q, np.repeat(k, group, axis=1), visible(batch, queries, keys, drawn, window))
    if values == "peaked":
        q *= 100
    elif values in attention.LEVELS:
        root = (abs(attention.LEVELS[values]) * depth**0.5) ** 0.5
        q[..., 0], k[..., 0] = root, np.copysign(root, attention.LEVELS[values])
    elif values == "tiny":
        v *= 1e-6
    elif values == "loud-padding":
        k, v = (np.where(_padding(k, drawn), 3e4, 1) * cache for cache in (k, v))
    arrays = {"q": draw.cast(q), "k": draw.cast(k), "v": draw.cast(v), "lengths": drawn}
    return {**arrays, "window": window, "scale": scale, "softcap": softcap}


def _padding(k: Array, lengths: Array | None) -> Array:
    ends = np.full(len(k), k.shape[2]) if lengths is None else lengths
    return (np.arange(k.shape[2]) >= ends[:, None])[:, None, :, None]


QUERIES = Output(("batch", "head", "query", "feature"))


def gradients(k: Array, lengths: Array | None, **_: Any) -> dict[str, Output]:
    cache = Output(("batch", "head", "key", "feature"), padding=_padding(k, lengths))
    return {"q": QUERIES, "k": cache, "v": cache}


def tags(queries: int = 4, cached: int = 7, group: int = 3, values: str = "unit", **options: Any) -> Iterator[str]:
    yield "prefill" if not cached else "decode" if queries == 1 else "chunk"
    yield from ["grouped"] if group > 1 else []
    yield from ["ragged"] if options.get("lengths") not in (None, "full") else []
    yield from (name for name in ("window", "softcap") if options.get(name))
    if values != "unit":
        yield "saturating" if values in ("peaked", *attention.LEVELS) else values


RAGGED = {"lengths": "ragged"}
STAGES: dict[str, Arguments] = {"prefill": {"queries": 7, "cached": 0}, "chunk": {}, "decode": {"queries": 1}}
EVERYTHING = {**RAGGED, "window": 3, "scale": 0.8, "softcap": 2.0}


def _cases() -> Iterator[Case]:
    yield Case("chunk-ragged", RAGGED)
    yield from (Case(stage, options) for stage, options in STAGES.items())
    yield Case("window", {"window": 2})
    yield Case("scale", {"scale": 1.5})
    yield Case("softcap", {**RAGGED, "softcap": 1.5, "scale": 0.8})
    yield Case("softcap-low", {"softcap": 0.5, "queries": 7, "cached": 0})
    for stage, name in product(["prefill", "decode"], EVERYTHING):
        if (stage, name) != ("prefill", "lengths"):
            yield Case(f"{stage}-with-{name}", {**STAGES[stage], name: EVERYTHING[name]}, dtypes=SINGLE)
    yield from (Case(f"{stage}-with-all", {**STAGES[stage], **EVERYTHING}, dtypes=SINGLE) for stage in STAGES)
    yield Case("ragged-window", {**RAGGED, "window": 3}, dtypes=SINGLE)
    yield Case("window-of-one", {**RAGGED, "window": 1}, dtypes=SINGLE)
    yield Case("window-past-cache", {"window": 40, "lengths": "tied"}, dtypes=SINGLE)
    yield Case("short-lengths", {"lengths": "short"}, dtypes=SINGLE)
    yield Case("ungrouped", {**RAGGED, "group": 1}, dtypes=SINGLE)
    yield Case("one-key-head", {**RAGGED, "key_heads": 1}, dtypes=SINGLE)
    yield Case("softcap-50", {"softcap": 50.0, "values": "peaked"}, dtypes=WIDE)
    yield Case("peaked", {**RAGGED, "values": "peaked"}, dtypes=WIDE)
    yield Case("high-scores", {"window": 3, "values": "high"}, dtypes=WIDE)
    yield Case("low-scores", {**RAGGED, "values": "low"}, dtypes=WIDE)
    yield Case("loud-padding", {"lengths": "short", "values": "loud-padding"}, dtypes=WIDE)


CASES = list(_cases())
AIMED = {"aimed": True, "batch": 1, "key_heads": 1, "group": 1, "depth": 64}
GROUPED = {"batch": 2, "key_heads": 2, "group": 2}
LONG = {**RAGGED, "cached": 274, "window": 70, "depth": 16}
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("equal-sizes", {"batch": 4, "key_heads": 2, "group": 2, "cached": 0, "depth": 4}, dtypes=SINGLE),
    Case("one-token", {"batch": 1, "queries": 1, "cached": 0}, dtypes=[]),
    Case("one-feature", {**RAGGED, "depth": 1}, dtypes=[]),
    Case("many-rows", {**RAGGED, "batch": 67, "key_heads": 1, "group": 2, "depth": 3}, dtypes=SINGLE),
    Case("many-heads", {"batch": 1, "key_heads": 65, "group": 2, "queries": 2, "depth": 3}, dtypes=SINGLE),
    Case("head-size-256", {"batch": 1, "key_heads": 1, "group": 2, "depth": 256}, dtypes=[]),
    Case("tiles-prefill", {**AIMED, "queries": 275, "cached": 0}, dtypes=[]),
    Case("tiles-grouped", {**AIMED, **RAGGED, **GROUPED, "queries": 67, "cached": 8, "depth": 16}, dtypes=[]),
    Case("tiles-window", {**AIMED, "queries": 67, "cached": 208, "window": 131}, dtypes=SINGLE),
    Case("tiles-decode", {**AIMED, **RAGGED, "batch": 3, "group": 4, "queries": 1, "cached": 770}, dtypes=[]),
    Case("tiles-decode-window", {**AIMED, **GROUPED, **LONG, "queries": 1}, dtypes=[]),
    Case("tiles-decode-softcap", {**AIMED, **GROUPED, **LONG, "queries": 1, "softcap": 10.0}, dtypes=[]),
    Case("tiles-chunk-softcap", {**AIMED, **LONG, "queries": 35, "softcap": 10.0, "scale": 0.25}, dtypes=[]),
]


def _poisoned(name: str) -> Case:
    def edit(a: Arguments) -> Arguments:
        return {name: np.where(_padding(a["k"], a["lengths"]), np.nan, a[name]).astype(a[name].dtype)}

    ignored = changed(reference, lambda **a: {name: np.nan_to_num(a[name])})

    def spread(fp: Arithmetic, **a: Any) -> Value:
        return np.where(np.isnan(a[name]).any(axis=(1, 2, 3), keepdims=True), np.nan, ignored(fp, **a))

    label = f"nan-in-unused-{'keys' if name == 'k' else 'values'}"
    conventions: dict[str, Any] = {"ignores it": ignored, "NaN": spread}
    return Case(label, RAGGED, kind="open", dtypes=SINGLE, edit=edit, conventions=conventions)


def _scaled_twice(q: Value, scale: float | None, **_: Any) -> Arguments:
    return {"scale": scale and scale * q.shape[-1] ** -0.5}


MISTAKES = [
    switched("mask-aligned-top-left", reference),
    switched("not-causal", reference),
    switched("own-key-hidden", reference, nan_is_open=True),
    switched("next-key-visible", reference),
    switched("queries-at-end-of-cache", reference, nan_is_open=True),
    known("lengths-ignored", forced(reference, lengths=None), how="query i stands at length - Sq + i"),
    known("window-ignored", forced(reference, window=None)),
    known("window-one-too-wide", altered(reference, window=lambda window: window and window + 1)),
    known("window-one-too-narrow", altered(reference, window=lambda window: window and window - 1), nan_is_open=True),
    switched("key-heads-tiled", reference),
    known("scale-ignored", forced(reference, scale=None)),
    known("scale-applied-twice", changed(reference, _scaled_twice)),
    known("softcap-ignored", forced(reference, softcap=None)),
    switched("softcap-before-scale", reference),
    switched("softcap-after-mask", reference),
]

SPEC = Spec(
    name="causal_attention",
    family="decoder",
    summary="Causal attention over a key-value cache, with grouped heads, a sliding window and a soft cap",
    inputs=inputs,
    reference=reference,
    outputs=lambda **_: QUERIES,
    gradients=gradients,
    domain=domain,
    batch_axes=lambda **_: dict.fromkeys(["q", "k", "v", "lengths"], 0),
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        Case("tiny", {**RAGGED, "values": "tiny"}, dtypes=SINGLE),
        Case("very-low-scores", {"values": "very-low"}, dtypes=WIDE),
        *gradient_cases([*CASES, *SIZES]),
        Case("heads-do-not-divide", kind="invalid", dtypes=SINGLE, edit=lambda a: {"q": a["q"][:, :-1]}),
        *map(_poisoned, "kv"),
    ],
    mistakes=MISTAKES,
    rare_mistakes=[
        *shortcuts.softmax_mistakes(reference),
        *(tiles.not_rescaled(reference, tile) for tile in tiles.SIZES),
        switched("softcap-as-clip", reference),
        switched("softcap-not-divided", reference),
        switched("softcap-not-multiplied", reference),
        known("attention-scale-missing", changed(reference, lambda scale, **_: {"scale": scale or 1.0})),
        known("scale-inverted", altered(reference, scale=lambda scale: scale and 1 / scale)),
    ],
    space={
        "batch": range(1, 5),
        "key_heads": range(1, 4),
        "group": range(1, 5),
        "queries": range(1, 40),
        "cached": range(100),
        "depth": range(1, 73),
        "lengths": [None, "full", "ragged", "short", "tied"],
        "window": [None, 1, 2, 5, 16, 33],
        "scale": [None, 0.125, 0.3],
        "softcap": [None, 2.0, 30.0, 50.0],
        "values": ["unit", "peaked", "high", "low"],
    },
    tags=tags,
)
