"""Concatenated ids to rows of a fixed length, with Lingvo's paddings and weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorparity_core.dtypes import INTEGERS, Array
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._catalog.packing import movement
from tensorparity_specs._domain import affordable, shapes, sums_to, within
from tensorparity_specs._draw import Draw, Lengths
from tensorparity_specs._spec import Arguments, Case, Output, Spec, changed, forced, known


def reference(fp: Arithmetic, ids: Array, lengths: Array, max_length: int, pad_id: int) -> dict[str, Array]:
    real = np.arange(max_length) < lengths[:, None]
    padded = np.full(real.shape, pad_id, ids.dtype)
    padded[real] = ids
    return _result(padded, real)


def _result(ids: Array, real: Array) -> dict[str, Array]:
    return {"ids": ids, "paddings": (~real).astype(np.float32), "weights": real.astype(np.float32)}


def domain(ids: Array, lengths: Array, max_length: int, pad_id: int) -> Iterator[str]:
    yield from shapes({"ids": ids, "lengths": lengths}, ids="M", lengths="N")
    yield from within("lengths", lengths, 0, max_length, "max_length")
    yield from sums_to("lengths", lengths, len(ids), "ids")
    yield from affordable("the result", len(lengths), max_length)


def inputs(
    draw: Draw,
    count: int = 4,
    longest: int = 5,
    spare: int = 2,
    lengths: Lengths = "ragged",
    pad_id: int = 0,
    values: str = "unit",
) -> Arguments:
    drawn = draw.lengths(lengths, count, longest)
    ids = draw.cast(np.abs(draw.integers(drawn.sum(), above=movement.ABOVE.get(values, 0))) + 2)
    if values == "pad-id-as-token":
        ids[::2], ids[1::4] = pad_id, 0
    return {"ids": ids, "lengths": drawn, "max_length": longest + spare, "pad_id": pad_id}


def outputs(lengths: Array, max_length: int, **_: Any) -> dict[str, Output]:
    output = Output(("example", "position"), padding=np.arange(max_length) >= lengths[:, None])
    return dict.fromkeys(("ids", "paddings", "weights"), output)


def _cut(keep_front: bool) -> Any:
    def change(ids: Array, lengths: Array, max_length: int, **_: Any) -> Arguments:
        rows = np.split(ids, np.cumsum(lengths)[:-1])
        kept = [row[:max_length] if keep_front else row[-max_length:] for row in rows]
        return {"ids": np.concatenate(kept), "lengths": np.minimum(lengths, max_length)}

    return changed(reference, change)


def _with_real(real: Any) -> Any:
    """The right ids, with the real tokens that `real(result, pad_id)` marks."""

    def variant(fp: Arithmetic, **arguments: Any) -> dict[str, Array]:
        result = reference(fp, **arguments)
        return _result(result["ids"], real(result, arguments["pad_id"]))

    return variant


def _padded_at_the_front(fp: Arithmetic, ids: Array, lengths: Array, **arguments: Any) -> dict[str, Array]:
    return {name: a[::-1, ::-1] for name, a in reference(fp, ids[::-1], lengths[::-1], **arguments).items()}


def _open(name: str, options: Arguments, **more: Any) -> Case:
    return Case(name, options, kind="open", dtypes=["int32"], **more)


SINGLE = ["int32"]
SPEC = Spec(
    name="pad_to_max",
    family="packing",
    summary="Concatenated ids to fixed-length rows, with paddings and weights",
    inputs=inputs,
    reference=reference,
    exact=True,
    outputs=outputs,
    domain=domain,
    cases=[
        Case("origin-lingvo", {"longest": 20, "spare": 10}, tags=["origin"], dtypes=INTEGERS),
        Case(
            "origin-lingvo-packed", {"longest": 240, "spare": 60, "lengths": "full"}, tags=["origin"], dtypes=INTEGERS
        ),
        Case("ragged", {"pad_id": 1}, dtypes=INTEGERS),
        Case("negative-pad-id", {"pad_id": -1}, dtypes=SINGLE),
        Case("zero-as-token", {"values": "pad-id-as-token"}, dtypes=SINGLE),
        Case("pad-id-as-token", {"values": "pad-id-as-token", "pad_id": 7}, dtypes=INTEGERS),
        Case("exact-fit", {"spare": 0, "pad_id": 1}, dtypes=INTEGERS),
        Case("full", {"spare": 0, "lengths": "full"}, dtypes=INTEGERS),
        Case("zero-lengths", {"lengths": "empty", "count": 6, "pad_id": 1}, dtypes=SINGLE),
        Case("zero-lengths-at-the-ends", {"lengths": [0, 5, 2, 0]}, tags=["zero-length"], dtypes=SINGLE),
        Case("equal-sizes", {"longest": 3, "spare": 1}, dtypes=INTEGERS),
        Case("one-token", {"count": 1, "longest": 1, "spare": 0}, dtypes=INTEGERS),
        Case("many-examples", {"count": 67}, dtypes=INTEGERS),
        Case("examples-past-256", {"count": 275}, dtypes=INTEGERS),
        *movement.wide_integer_cases(pad_id=1),
        *movement.wide_fill_cases("pad_id"),
        _open("no-sequences", {"count": 0}, conventions={"empty result": reference}),
        _open("all-lengths-zero", {"lengths": [0]}, conventions={"all padding": reference}),
        _open(
            "example-too-long", {"spare": -2}, conventions={"cuts the end": _cut(True), "cuts the front": _cut(False)}
        ),
        _open("length-negative", {}, edit=lambda a: {"lengths": np.array([-1, *a["lengths"][1:]])}),
        _open("lengths-above-ids", {}, edit=lambda a: {"ids": a["ids"][:-2]}),
        _open(
            "lengths-below-ids",
            {},
            edit=lambda a: {"ids": np.tile(a["ids"], 2)},
            conventions={
                "ignores the extra ids": changed(reference, lambda ids, lengths, **_: {"ids": ids[: lengths.sum()]})
            },
        ),
    ],
    mistakes=[
        known("padding-read-from-ids", _with_real(lambda result, pad_id: result["ids"] != pad_id)),
        known(
            "mask-inverted",
            _with_real(lambda result, pad_id: result["paddings"] == 1),
            rule="paddings is 1 on padding, and weights is 1 on real tokens",
        ),
        known("pad-id-ignored", forced(reference, pad_id=0)),
        known("padded-at-the-front", _padded_at_the_front),
        *movement.narrowing_mistakes(reference, "ids"),
        *movement.narrowed_fill_mistakes(reference, "pad_id", "pad-id"),
    ],
    space={
        "count": range(1, 70),
        "longest": range(1, 70),
        "spare": range(9),
        "lengths": ["full", "ragged", "short", "tied", "empty"],
        "pad_id": [0, 1, -1, 7],
        "values": ["unit", "pad-id-as-token", "past-2p24"],
    },
    space_dtypes=INTEGERS,
    tags=movement.tags,
)
