"""softmax(q kᵀ / sqrt(D) + bias) v over the keys that the mask allows. True attends."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_core.dtypes import SINGLE, WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.masking import attention_mistakes, tiles
from tensorparity_specs._catalog.masking.weighting import weighted_values
from tensorparity_specs._domain import affordable, shapes
from tensorparity_specs._draw import Draw, lopsided, with_outliers
from tensorparity_specs._spec import Arguments, Case, Output, Spec, changed, gradient_cases, in_every_dtype
from tensorparity_specs._steps import constant, step


def reference(
    fp: Arithmetic,
    q: Value,
    k: Value,
    v: Value,
    mask: Array | None,
    scale: float | None = None,
    penalty: float | None = None,
    hidden: float = -np.inf,
    attend: Callable[..., Value] | None = None,
    times_mask: float | None = None,
    bias: Value = None,
) -> Value:
    scale = constant(fp, "attention scale", q.shape[-1] ** -0.5 if scale is None else scale)
    scores = step(fp, "scores", fp(step(fp, "products of q and k", fp.matmul(fp(q), anp.swapaxes(k, -1, -2))) * scale))
    scores = scores if bias is None else fp(scores + bias)
    mask = mask[:, None] if mask is not None and mask.ndim == 3 else mask
    if mask is not None and times_mask is not None:
        scores = fp(scores + ~mask * times_mask)
    elif mask is not None:
        scores = anp.where(mask, scores, hidden if penalty is None else fp(scores + penalty))
    return (attend or weighted_values)(scores, v, fp)


MASKS = ("none", "all-true", "right-padded", "left-padded", "holes", "causal", "block-diagonal")


def draw_mask(draw: Draw, pattern: str, batch: int, queries: int, keys: int) -> Array | None:
    """Every query keeps at least one key."""
    if pattern == "none":
        return None
    key, query = np.arange(keys), np.arange(queries)[:, None]
    lengths = draw.lengths("ragged" if batch > 1 else "short", batch, keys)[:, None, None]
    if pattern == "holes":
        mask = (draw.rng.random((batch, queries, keys)) < 0.5) | (
            key == draw.rng.integers(keys, size=(batch, queries, 1))
        )
    elif pattern == "block-diagonal":
        mask = (key < lengths) == (query * keys // queries < lengths)
    else:
        mask = {
            "all-true": key >= 0,
            "right-padded": key < lengths,
            "left-padded": key >= keys - lengths,
            "causal": key <= query,
        }[pattern]
    return np.broadcast_to(mask, (batch, queries, keys)).copy()


LEVELS = {"high": 130, "low": -130, "very-low": -20_000}  # every score is near this, and within a few of the others


def domain(**a: Any) -> Iterator[str]:
    yield from shapes(a, q="B heads Sq D", k="B heads Sk D", v="B heads Sk D", mask="B Sq Sk", bias="B heads Sq Sk")
    yield from affordable("the scores", *a["q"].shape[:3], a["k"].shape[2])
    if not np.isfinite(a["k"].astype(np.float64)).all():
        yield "k holds NaN or infinity, which has no standard answer even where it is masked"
    if a["mask"] is not None and not a["mask"].any():
        yield "mask hides every key, and true means attend"


def outputs(mask: Array | None, bias: Array | None = None, **_: Any) -> Output:
    """A query with every key hidden has no standard answer."""
    visible = np.ones((1, 1, 1, 1), bool) if mask is None else mask[:, None]
    visible = visible if bias is None else visible & (bias.astype(np.float64) > -np.inf)
    judged = np.asarray(visible.any(axis=-1, keepdims=True))
    return Output(("batch", "head", "query", "feature"), judged=None if judged.all() else judged)


def gradients(**_: Any) -> dict[str, Output]:
    return {
        **{name: Output(("batch", "head", "query" if name == "q" else "key", "feature")) for name in "qkv"},
        "bias": Output(("batch", "head", "query", "key")),
    }


def _draw_bias(draw: Draw, pattern: str, heads: int, visible: Array) -> Array:
    """A position bias. The additive masks among them leave each query a key that the mask allows."""
    bias = 2 * draw.rng.standard_normal((len(visible), heads, *visible.shape[1:]))
    if pattern == "large":
        return draw.cast(bias + draw.rng.choice([-130, 130], (*bias.shape[:-1], 1)))
    if pattern in ("minus-infinity", "lowest"):
        kept = np.argmax(visible[:, None] * (1 + draw.rng.random(bias.shape)), axis=-1, keepdims=True)
        hidden = (draw.rng.random(bias.shape) < 0.4) & (np.arange(bias.shape[-1]) != kept)
        bias[hidden] = -np.inf if pattern == "minus-infinity" else -60_000 if draw.dtype == "float16" else -1e30
    return draw.cast(bias)


def inputs(
    draw: Draw,
    batch: int = 3,
    heads: int = 2,
    queries: int = 5,
    keys: int = 7,
    depth: int = 8,
    mask: str = "none",
    values: str = "unit",
    aimed: bool = False,
    bias: str | None = None,
) -> Arguments:
    allowed = draw_mask(draw, mask, batch, queries, keys)
    q, k, v = (draw.rng.standard_normal((batch, heads, size, depth)) for size in (queries, keys, keys))
    if aimed:
        q = tiles.aimed(draw, q, k, allowed)
    if values == "tiny":
        v *= 1e-6
    elif values == "outliers":
        v *= with_outliers(np.ones(depth), 2000)
    elif values == "zeros":
        q[:, :, 0] = k[:, :, 1] = 0
    elif values == "peaked":
        q *= 100
    elif values in LEVELS:
        root = (abs(LEVELS[values]) * depth**0.5) ** 0.5
        q[..., 0], k[..., 0] = root, np.copysign(root, LEVELS[values])
    elif values == "lopsided":
        q, k, v = q * lopsided(depth), k / lopsided(depth), v * 300
    elif values == "loud-padding" and allowed is not None:
        k *= np.where(allowed.any(axis=1), 1, 2e4)[:, None, :, None]
    elif values == "high-padding" and allowed is not None:
        # Hidden keys score from 120 to 12,000, depending on the query, which float16 can still hold.
        q[..., 0] = np.geomspace(1, 100, queries)
        k[..., 0] = np.where(allowed.any(axis=1), 0, 120 * depth**0.5)[:, None]
    elif values == "huge-padding" and allowed is not None:
        v *= np.where(allowed.any(axis=1), 1, 1e30)[:, None, :, None]
    arguments = {"q": draw.cast(q), "k": draw.cast(k), "v": draw.cast(v), "mask": allowed}
    visible = np.ones((batch, queries, keys), bool) if allowed is None else allowed
    return {**arguments, "bias": _draw_bias(draw, bias, heads, visible)} if bias else arguments


def tags(mask: str = "none", values: str = "unit", bias: str | None = None, **_: Any) -> Iterator[str]:
    yield from ["bias"] if bias else []
    yield from ["unmasked"] if mask == "none" else ["masked", mask]
    if values != "unit":
        yield "saturating" if values in ("peaked", *LEVELS) else values


def _when_fully_masked(answer: Any) -> Any:
    def variant(fp: Arithmetic, q: Value, k: Value, v: Value, mask: Array) -> Value:
        empty: Any = ~mask.any(axis=-1, keepdims=True)
        result = reference(fp, q, k, v, mask | empty)
        return np.where(empty[:, None], answer(fp, result, v), result)

    return variant


def _mask_one_query(arguments: Arguments) -> Arguments:
    mask = arguments["mask"].copy()
    mask[1, 2] = False
    return {"mask": mask}


def _poisoned(name: str, value: float) -> Case:
    def edit(arguments: Arguments) -> Arguments:
        hidden = ~arguments["mask"].any(axis=1)[:, None, :, None]
        return {name: np.where(hidden, value, arguments[name]).astype(arguments[name].dtype)}

    conventions: dict[str, Any] = {
        "ignores it": changed(reference, lambda **a: {name: np.where(np.isfinite(a[name]), a[name], 0.0)}),
        "NaN": partial(reference, penalty=-np.inf),
        "infinity": partial(reference, penalty=-100.0),
    }
    label = f"{'nan' if np.isnan(value) else 'infinity'}-in-masked-{'key' if name == 'k' else 'value'}"
    return Case(label, {"mask": "right-padded"}, kind="open", dtypes=["float32"], edit=edit, conventions=conventions)


CASES = [
    Case("unmasked"),
    Case("all-true", {"mask": "all-true"}, dtypes=SINGLE),
    *(Case(mask, {"mask": mask}) for mask in MASKS[2:]),
    *(Case(f"{mask}-square", {"mask": mask, "queries": 7}, dtypes=SINGLE) for mask in MASKS[4:]),
    Case("many-keys", {"mask": "left-padded", "keys": 131}),
    Case("many-keys-unmasked", {"batch": 1, "queries": 67, "keys": 67, "depth": 16}),
    Case("tiny", {"mask": "holes", "values": "tiny"}, dtypes=["float64", "float32", "bfloat16"]),
    Case("peaked", {"mask": "holes", "values": "peaked"}, dtypes=WIDE),
    Case("peaked-unmasked", {"values": "peaked"}, dtypes=WIDE),
    Case("high-scores", {"mask": "right-padded", "values": "high"}, dtypes=WIDE),
    Case("low-scores", {"mask": "left-padded", "values": "low"}, dtypes=WIDE),
    Case("low-scores-unmasked", {"values": "low"}, dtypes=WIDE),
    Case("loud-padding", {"mask": "right-padded", "values": "loud-padding"}, dtypes=WIDE),
    Case("outliers", {"mask": "holes", "values": "outliers"}),
]
AIMED = {"aimed": True, "batch": 1, "heads": 1, "depth": 64}
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("more-queries", {"mask": "holes", "queries": 9, "keys": 4, "depth": 5}, dtypes=WIDE),
    Case("equal-sizes", {"mask": "holes", "batch": 4, "heads": 4, "queries": 4, "keys": 4, "depth": 4}, dtypes=WIDE),
    Case("one-row-one-head", {"mask": "holes", "batch": 1, "heads": 1}, dtypes=SINGLE),
    Case("one-query", {"mask": "left-padded", "queries": 1}, dtypes=SINGLE),
    Case("one-key", {"keys": 1}, dtypes=SINGLE),
    Case("one-feature", {"mask": "holes", "depth": 1}, dtypes=SINGLE),
    Case("many-rows", {"mask": "right-padded", "batch": 67, "heads": 1, "depth": 3}, dtypes=SINGLE),
    Case("many-heads", {"mask": "holes", "batch": 1, "heads": 65, "depth": 3}, dtypes=SINGLE),
    Case("many-queries", {"mask": "holes", "batch": 2, "queries": 67}, dtypes=SINGLE),
    Case("many-features", {"mask": "causal", "batch": 1, "depth": 72}, dtypes=["float32", "float16"]),
    Case("head-size-256", {"mask": "causal", "batch": 1, "heads": 1, "depth": 256}, dtypes=[]),
    Case("keys-past-512", {"batch": 1, "queries": 2, "keys": 523, "mask": "holes"}, dtypes=[]),
    # 1,275 keys leave a different partial tile at each tile size from 16 to 256.
    Case("tiles-unmasked", {**AIMED, "queries": 19, "keys": 1275, "depth": 128}, dtypes=SINGLE),
    Case("tiles-left-padded", {**AIMED, "batch": 3, "queries": 9, "keys": 771, "mask": "left-padded"}, dtypes=[]),
    Case("tiles-right-padded", {**AIMED, "heads": 2, "queries": 9, "keys": 768, "mask": "right-padded"}, dtypes=[]),
    Case("tiles-causal", {**AIMED, "queries": 531, "keys": 531, "mask": "causal"}, dtypes=[]),
]

BIAS = {"bias": "position"}
BIASED = [
    Case("bias", BIAS),
    Case("bias-and-mask", {**BIAS, "mask": "holes"}),
    Case("bias-minus-infinity", {"bias": "minus-infinity"}),
    Case("bias-lowest", {"bias": "lowest", "mask": "right-padded"}, dtypes=["float32", "float16"]),
    Case("bias-large", {"bias": "large", "mask": "holes"}, dtypes=WIDE),
    Case("bias-equal-sizes", {**BIAS, "batch": 4, "heads": 4, "queries": 4, "keys": 4, "depth": 4}),
    Case("bias-one-query", {**BIAS, "queries": 1, "mask": "left-padded"}, dtypes=SINGLE),
    Case("bias-many-keys", {**BIAS, "batch": 1, "heads": 1, "queries": 131, "keys": 139, "mask": "causal"}),
]

OPEN = [
    Case(
        "fully-masked-query",
        {"mask": "holes"},
        kind="open",
        dtypes=SINGLE,
        edit=_mask_one_query,
        conventions={
            "zeros": _when_fully_masked(lambda fp, result, v: 0.0),
            "NaN": _when_fully_masked(lambda fp, result, v: np.nan),
            "mean of the values": _when_fully_masked(lambda fp, result, v: fp(v.mean(axis=-2, keepdims=True))),
            "attends to every key": _when_fully_masked(lambda fp, result, v: result),
        },
    ),
    *(_poisoned(name, value) for name in "kv" for value in (np.nan, np.inf)),
]

SPEC = Spec(
    name="attention",
    family="masking",
    summary="Scaled dot-product attention under a boolean mask",
    inputs=inputs,
    reference=reference,
    outputs=outputs,
    gradients=gradients,
    domain=domain,
    batch_axes=lambda **_: dict.fromkeys(["q", "k", "v", "mask", "bias"], 0),
    optional=["bias"],
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        # What uninitialised memory can hold. It shows any weight that a hidden key keeps.
        Case("huge-padding", {"mask": "right-padded", "values": "huge-padding"}, dtypes=[*WIDE, "bfloat16"]),
        Case("high-padding", {"mask": "right-padded", "values": "high-padding", "depth": 4}),
        Case("very-low-scores", {"mask": "holes", "values": "very-low"}, dtypes=WIDE),
        Case("zero-scores", {"mask": "holes", "values": "zeros"}, dtypes=SINGLE),
        Case("lopsided", {"mask": "holes", "values": "lopsided"}, dtypes=SINGLE),
        *gradient_cases([*CASES, *SIZES]),
        *OPEN,
        *BIASED,
        *gradient_cases(BIASED),
    ],
    mistakes=attention_mistakes.common(reference),
    rare_mistakes=attention_mistakes.rare(reference),
    space={
        "batch": range(1, 6),
        "heads": range(1, 6),
        "queries": range(1, 70),
        "keys": range(1, 140),
        "depth": range(1, 73),
        "mask": MASKS,
        "values": ["unit", "peaked", "high", "low"],
    },
    tags=tags,
)
