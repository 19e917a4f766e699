"""True where the position is below the length."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorparity_core.dtypes import INTEGERS, Array
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._catalog.packing import movement
from tensorparity_specs._domain import affordable, shapes, within
from tensorparity_specs._draw import Draw, Lengths
from tensorparity_specs._spec import Arguments, Case, Output, Spec, altered, changed, known


def reference(fp: Arithmetic, lengths: Array, maxlen: int | None) -> Array:
    return np.arange(lengths.max(initial=0) if maxlen is None else maxlen) < lengths[:, None]


def domain(lengths: Array, maxlen: int | None) -> Iterator[str]:
    yield from shapes({"lengths": lengths}, lengths="N")
    yield from within("lengths", lengths, 0)
    yield from within("the longest length", lengths.max(), 1) if maxlen is None else within("maxlen", maxlen, 1)
    yield from affordable("the result", len(lengths), maxlen or lengths.max())


def inputs(
    draw: Draw, count: int = 4, longest: int = 5, lengths: Lengths = "ragged", maxlen: int | None = None
) -> Arguments:
    return {"lengths": draw.cast(draw.lengths(lengths, count, longest)), "maxlen": maxlen}


def _case(name: str, **options: Any) -> Case:
    return Case(name, options, dtypes=INTEGERS)


def _open(name: str, convention: str, **options: Any) -> Case:
    return Case(name, options, kind="open", dtypes=["int64"], conventions={convention: reference})


SPEC = Spec(
    name="sequence_mask",
    family="masking",
    summary="Lengths to a boolean mask",
    inputs=inputs,
    reference=reference,
    exact=True,
    outputs=lambda **_: Output(("sequence", "position")),
    domain=domain,
    cases=[
        _case("longest"),
        _case("wider", maxlen=8),
        _case("narrower", maxlen=3),
        _case("exact-fit", maxlen=5),
        _case("equal-sizes", longest=4),
        _case("tied", lengths="tied"),
        _case("zero-lengths", lengths="empty", count=6),
        _case("zero-lengths-wider", lengths="empty", count=6, maxlen=7),
        _case("one-position", count=1, longest=1),
        _case("many-sequences", count=67),
        _case("odd-lengths-past-2048", lengths=[2049, 301, 2051], count=3, longest=2051),
        Case(
            "length-past-2p32",
            {"lengths": [2**32 + 1, 2], "count": 2, "longest": 2**33, "maxlen": 4},
            dtypes=["int64"],
            tags=["wide-integers"],
        ),
        Case(
            "length-past-2p16",
            {"lengths": [2**16 + 1, 2, 2**31 - 1], "count": 3, "longest": 2**31, "maxlen": 4},
            dtypes=INTEGERS,
            tags=["wide-integers"],
        ),
        _open("maxlen-zero", "empty result", maxlen=0),
        _open("no-lengths", "empty result", count=0),
        _open("all-lengths-zero", "empty result", lengths=[0]),
        _open("length-negative", "treats it as 0", lengths=[3, -1, 5, 2]),
    ],
    mistakes=[
        known("mask-inverted", lambda fp, **arguments: ~reference(fp, **arguments), rule="return position < length"),
        known(
            "length-inclusive",
            lambda fp, lengths, maxlen: reference(fp, lengths + 1, lengths.max() if maxlen is None else maxlen),
        ),
        # The bound keeps a length past 2^32 from asking for that many columns.
        known("maxlen-ignored", changed(reference, lambda lengths, **_: {"maxlen": min(lengths.max(), 10_000)})),
        known("lengths-through-int32", altered(reference, lengths=lambda lengths: lengths.astype(np.int32))),
    ],
    space={
        "count": range(1, 70),
        "longest": range(1, 70),
        "lengths": ["full", "ragged", "short", "tied", "empty"],
        "maxlen": [None, 1, 2, 7, 64, 65, 100],
    },
    space_dtypes=INTEGERS,
    tags=movement.tags,
)
