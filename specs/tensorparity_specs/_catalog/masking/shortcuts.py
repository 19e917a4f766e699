"""Shortcuts in a softmax or a mask that hold until a value leaves its dtype's range."""

from functools import partial

import numpy as np

from tensorparity_core.dtypes import Array, round_to, smallest_normal
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._spec import Mistake, Reference, known


def _in_range(dtype: str, x: Array) -> Array:
    """Infinite or 0 where the dtype cannot hold it, and else as it is."""
    rounded = round_to(dtype, x)
    return np.where(np.isinf(rounded) | (np.abs(x) < smallest_normal(dtype)), rounded, x)


def _without_maximum(dtype: str, scores: Value, v: Value, fp: Arithmetic) -> Value:
    weights = _in_range(dtype, fp(np.exp(scores)))
    return fp.matmul(fp(weights / _in_range(dtype, fp.sum(weights))), v)


def _unnormalised(scores: Value, v: Value, fp: Arithmetic) -> Value:
    return fp.matmul(fp(np.exp(scores - scores.max(axis=-1, keepdims=True))), v)


def softmax_mistakes(right: Reference) -> list[Mistake]:
    return [
        *(
            known("softmax-without-maximum", partial(right, attend=partial(_without_maximum, dtype)), dtype=dtype)
            for dtype in ("float32", "float16", "float64")
        ),
        known("softmax-not-normalised", partial(right, attend=_unnormalised)),
    ]


def _only_in_half(right: Reference, fp: Arithmetic, **arguments: Value) -> Value:
    """A reference gets every dtype as float64, so only the values tell that they were float16."""
    half = np.array_equal(arguments["v"], round_to("float16", arguments["v"]))
    return right(fp, times_mask=-np.inf if half else -1e9, **arguments)


def mask_mistakes(right: Reference) -> list[Mistake]:
    return [
        known("mask-constant-overflows-float16", partial(_only_in_half, right)),
        known("mask-times-infinity", partial(right, times_mask=-np.inf)),
        *(known("mask-penalty-too-small", partial(right, penalty=-n), size=f"{n:,.0f}") for n in (10.0, 100.0, 1000.0)),
    ]
