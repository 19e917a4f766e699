"""Lingvo's placement of translation pairs in rows: first fit in input order, with no sorting and no splitting."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._domain import affordable, shapes, within
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Output, Spec, changed, known, switched

SIDES = ("src", "tgt")
FIELDS = ("segment_ids", "segment_pos", "indices_in_input")

Row = list[int]  # its examples, by their index in the input


def reference(fp: Arithmetic, rows: int, slip: str = "", **sizes: Any) -> dict[str, Array]:
    placed = place(rows=rows, slip=slip, **sizes)
    return lay_out(placed[: rows or None], rows, slip=slip, **sizes)


def place(
    src_lengths: Array, tgt_lengths: Array, src_width: int, tgt_width: int, rows: int, slip: str = ""
) -> list[Row]:
    """Every row that the examples need, which can be more than `rows`."""
    lengths, widths = np.stack([src_lengths, tgt_lengths], axis=1), np.array([src_width, tgt_width])
    kept = np.flatnonzero(((lengths >= ("empty-kept" not in slip)) & (lengths <= widths)).all(axis=1))
    if "sorted" in slip:
        kept = kept[np.argsort(-src_lengths[kept], kind="stable")]
    placed: list[Row] = []
    free = np.tile(widths, (len(kept), 1))
    for index in kept:
        left = free[: len(placed)] - lengths[index]
        fitting = np.flatnonzero((left >= ("never-full" in slip)).all(axis=1))
        if "next-fit" in slip:
            fitting = fitting[fitting == len(placed) - 1]
        elif "best-fit" in slip:
            fitting = fitting[np.argsort(left[fitting, 0], kind="stable")]
        # With a fixed count, each of the first examples opens a row.
        if not fitting.size or (len(placed) < rows and "not-spread" not in slip):
            fitting = np.array([len(placed)])
            placed.append([])
        placed[fitting[0]].append(int(index))
        free[fitting[0]] -= lengths[index]
    return placed


def lay_out(placed: list[Row], rows: int, slip: str = "", **sizes: Any) -> dict[str, Array]:
    numbers = {index: n for n, index in enumerate(sorted(index for row in placed for index in row))}
    result: dict[str, Array] = {}
    for side in SIDES:
        fields = np.zeros((3, rows or max(len(placed), 1), sizes[f"{side}_width"]), np.int32)
        for row, examples in enumerate(placed):
            start = 0
            for segment, index in enumerate(examples, start="segments-from-zero" not in slip):
                span = np.arange(start, start + sizes[f"{side}_lengths"][index])
                fields[0, row, span] = segment
                fields[1, row, span] = span if "positions-run-on" in slip else span - start
                fields[2, row, span] = numbers[index] if "renumbered" in slip else index
                start += len(span)
        result |= {f"{side}_{name}": field for name, field in zip(FIELDS, fields, strict=True)}
    return result


def nearest(outputs: dict[str, Array], rows: int, **sizes: Any) -> dict[str, Array] | None:
    """Lingvo drops rows at random when they overflow. Any `rows` different ones, whole and in any order, are right."""
    placed = place(rows=rows, **sizes)
    if not 0 < rows < len(placed):
        return None
    unused = {row[0]: row for row in placed}
    indices = outputs.get("src_indices_in_input", np.zeros(0))
    leaders = indices[:, 0].tolist() if indices.shape == (rows, sizes["src_width"]) else [-1] * rows
    chosen = [unused.pop(leader, None) for leader in leaders]
    return lay_out([row or unused.popitem()[1] for row in chosen], rows, **sizes)


def domain(rows: int, **a: Any) -> Iterator[str]:
    yield from shapes(a, src_lengths="N", tgt_lengths="N")
    yield from within("rows", rows, 0)
    for side in SIDES:
        yield from within(f"{side}_width", a[f"{side}_width"], 1)
        yield from affordable("the result, at worst,", max(rows, len(a["src_lengths"])), a[f"{side}_width"])


def inputs(
    draw: Draw,
    count: int = 12,
    src_width: int = 9,
    tgt_width: int = 7,
    rows: str = "as-needed",
    unfit: str = "none",
    lengths: tuple[list[int], list[int]] | None = None,
) -> Arguments:
    widths = np.array([[src_width], [tgt_width]])
    drawn = np.array(lengths) if lengths else draw.rng.integers(1, (2 * widths) // 3 + 2, (2, count)).clip(1, widths)
    if unfit != "none":  # on either side alone, and among the first
        drawn[0, 1::5], drawn[1, 3::5] = {
            "long": (src_width + 1, tgt_width + 1),
            "empty": (0, 0),
            "negative": (-1, -2),
        }[unfit]
    src_lengths, tgt_lengths = draw.cast(drawn)
    sizes = {"src_lengths": src_lengths, "tgt_lengths": tgt_lengths, "src_width": src_width, "tgt_width": tgt_width}
    needed = len(place(rows=0, **sizes))
    enough = next(n for n in range(needed + 1, drawn.shape[1] + 2) if len(place(rows=n, **sizes)) <= n)
    counts = {"as-needed": 0, "fixed": enough, "spare": drawn.shape[1] + 2, "overflow": max(needed // 2, 1), "one": 1}
    return {**sizes, "rows": counts[rows]}


def outputs(**_: Any) -> dict[str, Output]:
    return {f"{side}_{name}": Output(("row", "position")) for side in SIDES for name in FIELDS}


def tags(rows: str = "as-needed", unfit: str = "none", **_: Any) -> Iterator[str]:
    if rows != "as-needed":
        yield "overflow" if rows in ("overflow", "one") else "fixed-rows"
    if unfit != "none":
        yield "dropped-examples"


def _case(name: str, *tags: str, **options: Any) -> Case:
    return Case(name, options, dtypes=["int32"], tags=tags)


SPEC = Spec(
    name="pack_sequences",
    family="packing",
    summary="Translation pairs placed in packed rows, by Lingvo's first fit",
    inputs=inputs,
    reference=reference,
    nearest=nearest,
    exact=True,
    outputs=outputs,
    domain=domain,
    cases=[
        _case("origin-lingvo-first-fit", "origin", lengths=([3, 5, 1, 2, 1],) * 2, src_width=6, tgt_width=6),
        _case("origin-lingvo-both-sides", "origin", lengths=([2, 2, 3, 1], [3, 2, 1, 2]), src_width=6, tgt_width=4),
        _case("ragged"),
        _case("wider-targets", src_width=5, tgt_width=11),
        _case("equal-sizes", count=8, src_width=8, tgt_width=8),
        _case("exact-fit", lengths=([9, 4, 2, 5, 3], [7, 1, 5, 2, 2])),
        _case("one-example", count=1),
        _case("one-position", count=3, src_width=1, tgt_width=1),
        _case("many-examples", count=150),
        _case("many-positions", count=20, src_width=300, tgt_width=67),
        _case("many-target-positions", count=20, src_width=67, tgt_width=300),
        _case("many-segments", lengths=([1] * 300, [1] * 300), src_width=270, tgt_width=280),
        _case("too-long", unfit="long"),
        # Such a length looks short in 16 bits, or once it is added to another in 32.
        _case(
            "huge-lengths", "dropped-examples", "wide-integers", lengths=([2, 2**31 - 1, 3, 1], [1, 2, 2**16 + 1, 2])
        ),
        _case("zero-lengths", "zero-length", unfit="empty"),
        _case("negative-lengths", unfit="negative"),
        _case("nothing-kept", "dropped-examples", lengths=([0, 10], [1, 1])),
        _case("fixed-rows", rows="fixed", count=30),
        _case("fixed-rows-too-long", rows="fixed", unfit="long", count=30),
        _case("fixed-rows-zero-lengths", "zero-length", rows="fixed", unfit="empty"),
        _case("spare-rows", rows="spare", count=5),
        _case("overflow", rows="overflow", count=40),
        _case("overflow-too-long", rows="overflow", unfit="long", count=40),
        _case("overflow-one-row", rows="one"),
        Case("no-examples", {"count": 0}, kind="open", dtypes=["int32"], conventions={"one empty row": reference}),
        Case(
            "unpaired-lengths", kind="invalid", dtypes=["int32"], edit=lambda a: {"tgt_lengths": a["tgt_lengths"][:-2]}
        ),
    ],
    mistakes=[
        switched("next-fit", reference),
        switched("best-fit", reference),
        switched("sorted", reference),
        switched("never-full", reference),
        switched("not-spread", reference),
        switched("empty-kept", reference),
        switched("segments-from-zero", reference),
        switched("positions-run-on", reference),
        switched("renumbered", reference),
        known(
            "long-examples-cut",
            changed(
                reference, lambda **a: {f"{s}_lengths": a[f"{s}_lengths"].clip(None, a[f"{s}_width"]) for s in SIDES}
            ),
        ),
    ],
    space={
        "count": range(1, 70),
        "src_width": range(1, 40),
        "tgt_width": range(1, 40),
        "rows": ["as-needed", "fixed", "spare", "overflow"],
        "unfit": ["none", "long", "empty"],
    },
    space_dtypes=["int32"],
    tags=tags,
)
