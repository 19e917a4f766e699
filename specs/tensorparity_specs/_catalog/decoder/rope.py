"""Rotary position embedding. Pair i of the first `rotary_dim` features turns by position * base^(-2i / rotary_dim).

(a, b) becomes (a cos - b sin, b cos + a sin). Pair i is features (2i, 2i + 1) if `interleaved`, and else
(i, i + rotary_dim / 2). The other features pass through.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_core.dtypes import SINGLE, WIDE, Array, round_to
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._domain import shapes, within
from tensorparity_specs._draw import Draw, with_outliers
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Mistake,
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

HALF = ("bfloat16", "float16")


def reference(
    fp: Arithmetic, x: Value, positions: Array, base: float, rotary_dim: int, interleaved: bool, slip: str = ""
) -> Value:
    cos, sin = _cos_and_sin(fp, positions, _frequencies(base, rotary_dim, x.shape[-1], slip), slip)
    feature, half = np.arange(rotary_dim), rotary_dim // 2
    partner = feature ^ 1 if interleaved else (feature + half) % rotary_dim
    pair = feature // 2 if interleaved != ("angles-in-other-layout" in slip) else feature % half
    sign = np.where(feature < partner, -1, 1)
    sign = -sign if "rotation-reversed" in slip else abs(sign) if "minus-sign-missing" in slip else sign
    start = x.shape[-1] - rotary_dim if "last-features-rotated" in slip else 0
    part = x[..., start : start + rotary_dim]
    turned = fp(fp(part * cos[..., pair]) + fp(part[..., partner] * sign * sin[..., pair]))
    if "turned-in-place" in slip:
        turned = anp.where(sign < 0, turned, fp(fp(part * cos[..., pair]) + fp(turned[..., partner] * sin[..., pair])))
    if "pairs-left-apart" in slip and interleaved:
        turned = anp.concatenate([turned[..., 0::2], turned[..., 1::2]], axis=-1)
    return anp.concatenate([x[..., :start], turned, x[..., start + rotary_dim :]], axis=-1)


def _frequencies(base: float, rotary_dim: int, depth: int, slip: str) -> Array:
    doubled = np.arange(rotary_dim // 2) * (1 if "exponent-halved" in slip else 2)
    return np.asarray(float(base) ** (-doubled / (depth if "frequencies-by-head-size" in slip else rotary_dim)))


def _cos_and_sin(fp: Arithmetic, positions: Array, frequencies: Array, slip: str) -> tuple[Array, Array]:
    """Each is [B, 1, S, pairs]. Real models compute them in float32 whatever the dtype, and so the noise is that."""

    def narrowed(name: str, values: Array) -> Array:
        dtype = next((d for d in HALF if f"{name}-in-{d}" in slip or f"angles-in-{d}" in slip), None)
        return round_to(dtype, values) if dtype else values

    places = narrowed("positions", positions.astype(np.float64))[:, None, :, None]
    angles = narrowed("angles", places * step(fp, "frequencies", narrowed("frequencies", frequencies)))
    # The angle is rounded, and so is the exponent of its frequency, which the logarithm magnifies.
    size = 1 + np.abs(angles) * (1 + np.abs(np.log(frequencies)) / 2)
    cos, sin = (fp(function(angles) + fp._float32_error(size)) for function in (np.cos, np.sin))
    return step(fp, "cosines", cos), step(fp, "sines", sin)


def domain(base: float, rotary_dim: int, **a: Any) -> Iterator[str]:
    yield from shapes(a, x="B heads S D", positions="B S")
    yield from within("positions", a["positions"], 0)
    yield from within("base", base, 1)
    yield from within("rotary_dim", rotary_dim, 2, a["x"].shape[-1], "the last axis of x")
    if rotary_dim % 2:
        yield f"rotary_dim is {rotary_dim}, and must be even, since features turn in pairs"


FARTHEST = {"shuffled": 40, "thousands": 5000, "far": 131_072}


def _draw_positions(draw: Draw, pattern: str, batch: int, length: int) -> Array:
    """Counting from 0, or from where each row's cache ends, or in no order up to the farthest of their range."""
    if pattern in FARTHEST:
        positions = draw.rng.integers(0, FARTHEST[pattern], (batch, length))
        positions[-1, -1] = FARTHEST[pattern]
        return positions
    starts = draw.rng.permutation(batch) * 7 + 3 if pattern == "continued" else np.zeros(batch, np.int64)
    return np.asarray(starts[:, None] + np.arange(length))


def inputs(
    draw: Draw,
    batch: int = 3,
    heads: int = 2,
    length: int = 5,
    pairs: int = 6,
    passed: int = 0,
    positions: str = "continued",
    base: float = 10_000.0,
    interleaved: bool = False,
    values: str = "unit",
) -> Arguments:
    x = draw.normal(batch, heads, length, 2 * pairs + passed, scale=1e-7 if values == "tiny" else 1.0)
    return {
        "x": with_outliers(x) if values == "outliers" else x,
        "positions": _draw_positions(draw, positions, batch, length),
        "base": base,
        "rotary_dim": 2 * pairs,
        "interleaved": interleaved,
    }


def tags(interleaved: bool = False, passed: int = 0, positions: str = "", **_: Any) -> Iterator[str]:
    yield "interleaved" if interleaved else "halves"
    yield from ["partial"] if passed else []
    yield from ["long-context"] if positions in ("thousands", "far") else []


def _cases() -> Iterator[Case]:
    for layout, part in product(["halves", "interleaved"], ["", "-partial"]):
        options: Arguments = {"interleaved": layout == "interleaved", "passed": 7 if part else 0}
        yield Case(f"{layout}{part}", options)
        yield Case(f"{layout}{part}-shuffled", {**options, "positions": "shuffled", "base": 500.0}, dtypes=SINGLE)
    yield Case("from-zero", {"positions": "from-zero"}, dtypes=SINGLE)
    yield Case("thousands", {"positions": "thousands", "base": 500_000.0, "pairs": 16, "interleaved": True})
    yield Case("far", {"positions": "far", "base": 1_000_000.0, "pairs": 32})
    yield Case("tiny", {"values": "tiny"}, dtypes=WIDE)
    yield Case("outliers", {"values": "outliers", "passed": 4}, dtypes=SINGLE)


CASES = list(_cases())
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("equal-sizes", {"batch": 4, "heads": 4, "length": 4, "pairs": 2}, dtypes=SINGLE),
    Case("one-token", {"length": 1, "positions": "thousands"}, dtypes=SINGLE),
    Case("one-row-one-head-one-pair", {"batch": 1, "heads": 1, "pairs": 1, "passed": 1}, dtypes=SINGLE),
    Case("many-rows", {"batch": 67, "heads": 1, "length": 2, "pairs": 2}, dtypes=[]),
    Case("many-heads", {"batch": 1, "heads": 65, "length": 2, "pairs": 2, "interleaved": True}, dtypes=[]),
    Case("many-tokens", {"batch": 1, "length": 531, "pairs": 3, "positions": "from-zero"}, dtypes=SINGLE),
    Case("many-features", {"batch": 2, "length": 3, "pairs": 131, "passed": 2}, dtypes=SINGLE),
]


def _beyond_table(size: int) -> Iterator[Mistake]:
    forms = {"get its last row": lambda p: np.minimum(p, size - 1), "wrap around": lambda p: p % size}
    for how, change in forms.items():
        yield known("positions-beyond-table", altered(reference, positions=change), size=f"{size:,}", how=how)


MISTAKES = [
    known("pairs-interleaved", forced(reference, interleaved=True)),
    known("pairs-in-halves", forced(reference, interleaved=False)),
    switched("angles-in-other-layout", reference),
    switched("rotation-reversed", reference),
    switched("exponent-halved", reference),
    switched("frequencies-by-head-size", reference),
    known("base-10000", forced(reference, base=10_000.0)),
    known("rotary-dim-ignored", changed(reference, lambda x, **_: {"rotary_dim": x.shape[-1] // 2 * 2})),
    known("positions-ignored", altered(reference, positions=lambda positions: np.indices(positions.shape)[1])),
    known("positions-from-first-row", altered(reference, positions=lambda positions: positions[[0] * len(positions)])),
    *(switched("angles-in-{dtype}", reference, dtype=dtype) for dtype in HALF),
    *(switched("frequencies-in-{dtype}", reference, dtype=dtype) for dtype in HALF),
]

RARE_MISTAKES = [
    *(switched("positions-in-{dtype}", reference, dtype=dtype) for dtype in HALF),
    switched("turned-in-place", reference),
    switched("minus-sign-missing", reference),
    switched("last-features-rotated", reference),
    switched("pairs-left-apart", reference),
    known("positions-counted-from-first", altered(reference, positions=lambda p: p[:, :1] + np.arange(p.shape[1]))),
    *(mistake for size in (1024, 2048, 4096, 8192, 32_768, 65_536, 131_072) for mistake in _beyond_table(size)),
]

AXES = Output(("batch", "head", "token", "feature"))
SPEC = Spec(
    name="rope",
    family="decoder",
    summary="Rotary position embedding, in halves or interleaved, over all features or the first few",
    inputs=inputs,
    reference=reference,
    outputs=lambda **_: AXES,
    gradients=lambda **_: {"x": AXES},
    domain=domain,
    batch_axes=lambda **_: {"x": 0, "positions": 0},
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        *gradient_cases([*CASES, *SIZES]),
        Case("positions-too-few", kind="invalid", dtypes=SINGLE, edit=lambda a: {"positions": a["positions"][:, :-2]}),
        Case(
            "negative-position",
            kind="open",
            dtypes=SINGLE,
            edit=lambda a: {"positions": a["positions"] - 5},
            conventions={
                "turns backwards": reference,
                "treats it as 0": altered(reference, positions=lambda positions: np.maximum(positions, 0)),
            },
        ),
    ],
    mistakes=MISTAKES,
    rare_mistakes=RARE_MISTAKES,
    space={
        "batch": range(1, 6),
        "heads": range(1, 6),
        "length": range(1, 70),
        "pairs": range(1, 70),
        "passed": range(20),
        "positions": ["from-zero", "continued", *FARTHEST],
        "base": [10_000.0, 500.0, 500_000.0, 1_000_000.0],
        "interleaved": [False, True],
    },
    tags=tags,
)
