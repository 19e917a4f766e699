"""Concatenated sequences to a time-major padded block and back, as Caffe2's PackRNNSequence defines it."""

from collections.abc import Iterator
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_core.dtypes import FLOATS, SINGLE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.packing import movement
from tensorparity_specs._domain import affordable, shapes, sums_to, within
from tensorparity_specs._draw import Draw, Lengths
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Output,
    Spec,
    altered,
    changed,
    gradient_cases,
    in_every_dtype,
    known,
)


def pack(fp: Arithmetic, values: Value, lengths: Array) -> Value:
    step = np.arange(lengths.max(initial=0))[:, None]
    with_zeros = anp.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])
    return with_zeros[np.where(step < lengths, np.cumsum(lengths) - lengths + step, len(values))]


def unpack(fp: Arithmetic, values: Value, lengths: Array) -> Value:
    sequence, step = np.nonzero(np.arange(len(values)) < lengths[:, None])
    return values[step, sequence]


def _feature_shape(features: int, rank: int) -> tuple[int, ...]:
    return (2, features)[2 - rank :]


def pack_domain(values: Array, lengths: Array) -> Iterator[str]:
    yield from shapes({"values": values, "lengths": lengths}, values="M ...", lengths="N")
    yield from within("lengths", lengths, 0)
    yield from sums_to("lengths", lengths, len(values), "values")
    yield from affordable("the result", lengths.max(), len(lengths), *values.shape[1:])


def unpack_domain(values: Array, lengths: Array) -> Iterator[str]:
    yield from shapes({"values": values, "lengths": lengths}, values="T N ...", lengths="N")
    yield from within("lengths", lengths, 0, len(values))
    yield from within("the longest length", lengths.max(), 1)


def pack_inputs(
    draw: Draw,
    count: int = 4,
    longest: int = 5,
    features: int = 3,
    rank: int = 1,
    lengths: Lengths = "ragged",
    values: str = "unit",
) -> Arguments:
    drawn = draw.lengths(lengths, count, longest)
    return {
        "values": movement.draw_values(draw, (drawn.sum(), *_feature_shape(features, rank)), values),
        "lengths": drawn,
    }


def unpack_inputs(
    draw: Draw,
    count: int = 4,
    longest: int = 5,
    features: int = 3,
    rank: int = 1,
    lengths: Lengths = "ragged",
    values: str = "unit",
) -> Arguments:
    return {
        "values": movement.draw_values(draw, (longest, count, *_feature_shape(features, rank)), values),
        "lengths": draw.lengths(lengths, count, longest),
    }


def _padded(lengths: Array, steps: int, feature_axes: int) -> Output:
    padding = np.arange(steps)[:, None] >= lengths
    return Output(("time", "sequence", "..."), padding=padding.reshape(*padding.shape, *[1] * feature_axes))


ORIGINS = [(1, 1, 1), (3, 5, 2), (10, 4, 5)]
SHAPES = [
    *(
        Case(f"origin-caffe2-{n}x{t}x{f}", {"count": n, "longest": t, "features": f}, tags=["origin"], dtypes=SINGLE)
        for n, t, f in ORIGINS
    ),
    Case("ragged", dtypes=movement.EVERY_DTYPE),
    Case("zero-lengths", {"lengths": "empty", "count": 6}, dtypes=movement.EVERY_DTYPE),
    Case("zero-lengths-at-the-ends", {"lengths": [0, 5, 2, 0]}, tags=["zero-length"], dtypes=SINGLE),
    Case("tied", {"lengths": "tied"}, dtypes=SINGLE),
    Case("full", {"lengths": "full"}, dtypes=SINGLE),
]
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("equal-sizes", {"count": 4, "longest": 4, "features": 4}, dtypes=SINGLE),
    Case("as-many-rows-as-features", {"count": 3, "lengths": [2, 5, 1], "features": 8}, dtypes=SINGLE),
    Case("no-feature-axis", {"rank": 0}, dtypes=SINGLE),
    Case("two-feature-axes", {"rank": 2}, dtypes=SINGLE),
    Case("many-sequences", {"count": 67}, dtypes=SINGLE),
    Case("many-steps", {"longest": 301, "features": 1}, dtypes=SINGLE),
    Case("many-features", {"features": 69}, dtypes=SINGLE),
    Case("smallest", {"count": 1, "longest": 1, "features": 1}, dtypes=[]),
    Case("sequences-past-256", {"count": 275}, dtypes=[]),
    Case("features-past-256", {"features": 275}, dtypes=[]),
]


def _cases(*more: Case) -> Iterator[Case]:
    yield from (*SHAPES, *in_every_dtype(SIZES, movement.EVERY_DTYPE), *more, *movement.range_cases())
    for case in gradient_cases([*SHAPES, *SIZES, *more]):
        yield Case(
            case.name, case.options, kind=case.kind, tags=case.tags, dtypes=[d for d in case.dtypes if d in FLOATS]
        )


def _empty(reference: Any) -> Iterator[Case]:
    empty = {"empty result": reference}
    yield Case("no-sequences", {"count": 0}, kind="open", dtypes=SINGLE, conventions=empty, tags=["origin"])
    yield Case("all-lengths-zero", {"lengths": [0]}, kind="open", dtypes=SINGLE, conventions=empty)


def _wrong_length(name: str, change: Any, conventions: dict[str, Any]) -> Case:
    def edit(arguments: Arguments) -> Arguments:
        first, *others = arguments["lengths"]
        return {"lengths": np.array([change(first), *others])}

    return Case(name, kind="open", dtypes=SINGLE, edit=edit, conventions=conventions)


def _nan_padding(arguments: Arguments) -> Arguments:
    values = arguments["values"].copy()
    values[np.arange(len(values))[:, None] >= arguments["lengths"]] = np.nan
    return {"values": values}


def _longest_first(lengths: Array) -> Array:
    return np.argsort(-lengths, kind="stable")


def _left_padded(fp: Arithmetic, values: Value, lengths: Array) -> Value:
    return pack(fp, values[::-1], lengths[::-1])[::-1, ::-1]


SPACE: dict[str, Any] = {
    "count": range(1, 70),
    "longest": range(1, 70),
    "features": range(1, 9),
    "rank": [1, 0, 2],
    "lengths": ["full", "ragged", "short", "tied", "empty"],
}

PACK = Spec(
    name="pack_rnn_sequence",
    family="packing",
    summary="Concatenated sequences to a zero-padded [time, sequence, ...] block",
    inputs=pack_inputs,
    reference=pack,
    exact=True,
    outputs=lambda values, lengths: _padded(lengths, lengths.max(initial=0), values.ndim - 1),
    gradients=lambda **_: {"values": Output(("row", "..."))},
    domain=pack_domain,
    cases=[
        *_cases(),
        *_empty(pack),
        _wrong_length("length-negative", lambda n: -1, {}),
        _wrong_length("lengths-above-rows", lambda n: n + 2, {}),
        _wrong_length("lengths-below-rows", lambda n: n - 1, {"ignores the extra rows": pack}),
    ],
    mistakes=[
        known("batch-major", lambda fp, **arguments: anp.swapaxes(pack(fp, **arguments), 0, 1)),
        known("padded-at-the-front", _left_padded),
        known("sorted-by-length", lambda fp, values, lengths: pack(fp, values, lengths)[:, _longest_first(lengths)]),
        known("empty-sequences-dropped", altered(pack, lengths=lambda lengths: lengths[lengths > 0])),
        *movement.narrowing_mistakes(pack, "values"),
    ],
    space=SPACE,
    space_dtypes=movement.EVERY_DTYPE,
    tags=movement.tags,
)

UNPACK = Spec(
    name="unpack_rnn_sequence",
    family="packing",
    summary="A padded [time, sequence, ...] block to concatenated sequences",
    inputs=unpack_inputs,
    reference=unpack,
    exact=True,
    outputs=lambda **_: Output(("row", "...")),
    gradients=lambda values, lengths: {"values": _padded(lengths, len(values), values.ndim - 2)},
    domain=unpack_domain,
    cases=[
        *_cases(
            Case("short", {"lengths": "short"}, dtypes=SINGLE),
            Case("nan-padding", edit=_nan_padding, tags=["nan-padding"], dtypes=SINGLE),
        ),
        *_empty(unpack),
        _wrong_length("length-negative", lambda n: -1, {"treats it as 0": unpack}),
        _wrong_length("length-above-steps", lambda n: 7, {"treats it as T": unpack}),
    ],
    mistakes=[
        known(
            "interleaved-by-time",
            lambda fp, values, lengths: values[np.nonzero(np.arange(len(values))[:, None] < lengths)],
        ),
        known(
            "lengths-ignored",
            changed(unpack, lambda values, lengths: {"lengths": np.full_like(lengths, len(values))}),
            how="take only the first lengths[n] steps of column n",
        ),
        *movement.narrowing_mistakes(unpack, "values"),
    ],
    space=SPACE,
    space_dtypes=movement.EVERY_DTYPE,
    tags=movement.tags,
)
