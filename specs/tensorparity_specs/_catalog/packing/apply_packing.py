"""Copies tokens into packed rows, as Lingvo's apply_packing does."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorparity_core.dtypes import SINGLE, Array
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._catalog.packing import movement
from tensorparity_specs._domain import affordable, shapes, within
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Output, Spec, altered, changed, forced, known


def reference(
    fp: Arithmetic, values: Array, segment_ids: Array, segment_pos: Array, indices_in_input: Array, padding: float
) -> Array:
    packed: Array = values[indices_in_input, segment_pos]
    packed[segment_ids == 0] = padding
    return packed


def domain(padding: float, **a: Any) -> Iterator[str]:
    layout = dict.fromkeys(("segment_ids", "segment_pos", "indices_in_input"), "rows width")
    yield from shapes(a, None, values="N S ...", **layout)
    yield from within("segment_ids", a["segment_ids"], 0)
    yield from within("indices_in_input", a["indices_in_input"], 0, len(a["values"]) - 1)
    yield from within("segment_pos", a["segment_pos"], 0, a["values"].shape[1] - 1)
    yield from affordable("the result", *a["segment_ids"].shape, *a["values"].shape[2:])
    if np.array(padding).astype(a["values"].dtype).item() != padding:
        yield f"padding is {padding}, which {a['values'].dtype} cannot hold"


def inputs(
    draw: Draw,
    count: int = 6,
    longest: int = 4,
    spare: int = 3,
    features: int = 3,
    rank: int = 0,
    padding: int = -7,
    empty_rows: int = 0,
    values: str = "unit",
) -> Arguments:
    width = longest + spare
    rows: list[list[tuple[int, int, int]]] = []
    for index, length in enumerate(draw.lengths("ragged", count, longest)):  # first fit
        if (row := next((row for row in rows if len(row) + length <= width), None)) is None:
            rows.append(row := [])
        segment = row[-1][0] + 1 if row else 1
        row.extend((segment, position, index) for position in range(length))
    layout = np.zeros((3, len(rows) + empty_rows, width), np.int32)
    for number, row in enumerate(rows):
        layout[:, number, : len(row)] = np.transpose(row)
    return {
        "values": movement.draw_values(draw, (count, longest, *(2, features)[2 - rank :]), values),
        "segment_ids": layout[0],
        "segment_pos": layout[1],
        "indices_in_input": layout[2],
        "padding": padding,
    }


def outputs(values: Array, segment_ids: Array, **_: Any) -> Output:
    return Output(("row", "position", "..."), padding=np.expand_dims(segment_ids == 0, tuple(range(2, values.ndim))))


def _nan_where_unused(arguments: Arguments) -> Arguments:
    values, real = arguments["values"], arguments["segment_ids"] != 0
    place = arguments["indices_in_input"][real], arguments["segment_pos"][real]
    poisoned = np.full_like(values, np.nan)
    poisoned[place] = values[place]
    return {"values": poisoned}


def _first_example_dropped(arguments: Arguments) -> Arguments:
    """Padding slots point at example 0, which here is not packed at all and holds NaN."""
    values = _nan_where_unused(arguments)["values"]
    return {
        "values": np.concatenate([np.full_like(values[:1], np.nan), values]),
        "indices_in_input": arguments["indices_in_input"] + (arguments["segment_ids"] != 0),
    }


EVERY = movement.EVERY_DTYPE
SPEC = Spec(
    name="apply_packing",
    family="packing",
    summary="Tokens to their places in packed rows",
    inputs=inputs,
    reference=reference,
    exact=True,
    outputs=outputs,
    domain=domain,
    cases=[
        Case("origin-lingvo", {"count": 5, "longest": 5, "spare": 1, "padding": -1}, tags=["origin"], dtypes=["int32"]),
        Case("tokens", {"empty_rows": 1}, dtypes=EVERY),
        Case("features", {"rank": 1}, dtypes=EVERY),
        Case("two-feature-axes", {"rank": 2}, dtypes=EVERY),
        Case("zero-padding", {"padding": 0, "empty_rows": 1}, dtypes=SINGLE),
        Case("fractional-padding", {"padding": 0.375, "empty_rows": 1}),
        Case("equal-sizes", {"count": 4, "spare": 0, "rank": 1, "features": 4}, dtypes=EVERY),
        Case("one-token", {"count": 1, "longest": 1, "spare": 0}, dtypes=EVERY),
        Case("many-rows", {"count": 301}, dtypes=EVERY),
        Case("many-positions", {"longest": 301, "spare": 70}, dtypes=EVERY),
        Case("many-segments", {"count": 301, "longest": 1, "spare": 269}, dtypes=EVERY),
        Case("as-many-rows-as-positions", {"count": 7, "longest": 1, "spare": 2}, dtypes=EVERY),
        Case("many-features", {"rank": 1, "features": 69}, dtypes=EVERY),
        Case("features-past-256", {"rank": 1, "features": 275}, dtypes=EVERY),
        Case("nan-padding", {"empty_rows": 1}, edit=_first_example_dropped, tags=["nan-padding"], dtypes=SINGLE),
        *movement.range_cases(empty_rows=1),
        *movement.wide_fill_cases("padding", empty_rows=1),
        Case("padding-of-53-bits", {"padding": 1 + 2.0**-52, "empty_rows": 1}, dtypes=["float64"]),
        Case("padding-of-24-bits", {"padding": 1 + 2.0**-23, "empty_rows": 1}, dtypes=SINGLE),
    ],
    mistakes=[
        known(
            "padding-read-from-indices",
            changed(reference, lambda indices_in_input, **_: {"segment_ids": indices_in_input}),
        ),
        known(
            "mask-ignored", altered(reference, segment_ids=np.ones_like), use="write `padding` where segment_ids is 0"
        ),
        known("padding-value-ignored", forced(reference, padding=0)),
        *movement.narrowing_mistakes(reference, "values"),
        *movement.narrowed_fill_mistakes(reference, "padding", "padding"),
    ],
    space={
        "count": range(1, 70),
        "longest": range(1, 30),
        "spare": range(30),
        "features": range(1, 9),
        "rank": range(3),
        "padding": [0, -7],
        "empty_rows": range(3),
    },
    space_dtypes=EVERY,
    tags=movement.tags,
)
