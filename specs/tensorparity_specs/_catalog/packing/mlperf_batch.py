"""Lingvo's MlPerfInput: translation pairs bucketed by length, then padded, with the targets shifted for the decoder.

Batches differ in shape, so `shapes` lists them, and every other output is their arrays, flattened and concatenated.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._catalog.packing import movement
from tensorparity_specs._domain import affordable, shapes, sums_to, within
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Output, Spec, changed, forced, known, switched

FIELDS = (
    *("src_ids", "src_paddings", "src_segment_ids", "src_segment_pos"),
    *("tgt_ids", "tgt_labels", "tgt_weights", "tgt_paddings", "tgt_segment_ids", "tgt_segment_pos"),
)


def reference(
    fp: Arithmetic,
    sources: Array,
    src_lengths: Array,
    targets: Array,
    tgt_lengths: Array,
    bucket_bounds: list[int],
    batch_limits: list[int],
    sos_id: int,
    slip: str = "",
    **sided: Any,
) -> dict[str, Array]:
    """`sided` holds segment_ids, segment_pos and max_length, each for src_ and for tgt_."""
    keys = src_lengths if "keyed-by-source" in slip else np.maximum(src_lengths, tgt_lengths)
    shapes, batches = [], []
    for members, bound in _bucket(keys, bucket_bounds, batch_limits, slip):
        batch = {}
        for side, tokens, lengths in (("src", sources, src_lengths), ("tgt", targets, tgt_lengths)):
            longest = keys[members].max() if "sides-share-width" in slip else 0
            longest = max(bound if "padded-to-bound" in slip else longest, lengths[members].max())
            positions = np.arange(sided[f"{side}_max_length"] or longest)
            real = positions < lengths[members, None]
            where = np.where(real, (np.cumsum(lengths) - lengths)[members, None] + positions, -1)
            batch[f"{side}_ids"] = np.append(tokens, 0)[where]
            if sided[f"{side}_segment_ids"] is None:
                batch[f"{side}_segment_ids"] = (real * ("plain-segment-one" in slip)).astype(np.float32)
                batch[f"{side}_segment_pos"] = positions * real
            else:
                batch |= {
                    name: np.append(sided[name], 0)[where] for name in (f"{side}_segment_ids", f"{side}_segment_pos")
                }
            seen = batch[f"{side}_ids"] != 0 if "zeros-as-padding" in slip else real
            batch[f"{side}_paddings"] = (seen if "mask-inverted" in slip else ~seen).astype(np.float32)

        labels = batch["tgt_labels"] = batch["tgt_ids"]
        shifted = labels if "not-shifted" in slip else np.pad(labels, [(0, 0), (1, 0)], constant_values=sos_id)[:, :-1]
        if "shift-within-segments" in slip:
            shifted = np.where(batch["tgt_segment_pos"] == 0, sos_id, shifted)
        batch["tgt_ids"] = shifted if "shifted-after-padding" in slip else shifted * real
        batch["tgt_weights"] = 1 - batch["tgt_paddings"]
        shapes.append([*batch["src_ids"].shape, labels.shape[1]])
        batches.append(batch)
    flat = {name: np.concatenate([batch[name].ravel() for batch in batches] or [np.zeros(0, int)]) for name in FIELDS}
    return {"shapes": np.array(shapes, int).reshape(-1, 3), **flat}


def _bucket(keys: Array, bounds: list[int], limits: list[int], slip: str) -> Iterator[tuple[list[int], int]]:
    """A batch leaves as its bucket fills, and the partial ones at the end, by bucket. Each comes with its bound."""
    waiting: list[list[int]] = [[] for _ in bounds]
    for index, bucket in enumerate(np.searchsorted(bounds, keys, "right" if "bounds-exclusive" in slip else "left")):
        if bucket == len(bounds) and "long-examples-kept" not in slip:
            continue
        bucket = min(bucket, len(bounds) - 1)
        waiting[bucket].append(index)
        if len(waiting[bucket]) == limits[bucket]:
            yield waiting[bucket], bounds[bucket]
            waiting[bucket] = []
    if "partial-batches-dropped" not in slip:
        yield from ((members, bound) for members, bound in zip(waiting, bounds, strict=True) if members)


def domain(bucket_bounds: list[int], batch_limits: list[int], **a: Any) -> Iterator[str]:
    segments = {
        f"{side}_segment_{part}": axis for side, axis in (("src", "M"), ("tgt", "K")) for part in ("ids", "pos")
    }
    yield from shapes(a, None, sources="M", targets="K", src_lengths="N", tgt_lengths="N", **segments)
    for together in (list(segments), ["src_max_length", "tgt_max_length"]):
        if len({a[name] is None for name in together}) > 1:
            yield f"{', '.join(together)} go together: give all or none"
    if not 0 < len(bucket_bounds) == len(batch_limits) or bucket_bounds != sorted(set(bucket_bounds)):
        yield "bucket_bounds must rise, and batch_limits must have an entry for each"
    yield from within("batch_limits", batch_limits, 1)
    keys = np.maximum(a["src_lengths"], a["tgt_lengths"])
    yield from within("the shortest example's length", keys.min(), 0, bucket_bounds[-1], "or none is kept")
    for side, tokens in (("src", "sources"), ("tgt", "targets")):
        lengths, most = a[f"{side}_lengths"], a[f"{side}_max_length"]
        yield from within(f"{side}_lengths", lengths, 1)
        yield from sums_to(f"{side}_lengths", lengths, len(a[tokens]), tokens)
        yield from within(f"{side}_max_length", most, lengths[keys <= bucket_bounds[-1]].max(), why="the longest kept")
        yield from affordable("the result, at worst,", len(lengths), most or lengths.max())
    batches = _bucket(keys, bucket_bounds, batch_limits, "")
    if most and len(set(batch_limits)) == 1 and any(len(members) < batch_limits[0] for members, _ in batches):
        yield "a short last batch has no standard answer with max lengths and one batch limit"


def inputs(
    draw: Draw,
    count: int = 14,
    bounds: Sequence[int] = (3, 6, 9),
    limits: Sequence[int] = (4, 3, 2),
    packed: bool = False,
    spare: int | None = None,  # how far the max lengths lie above the last bound; None pads to the longest
    beyond: int = 0,  # how far some examples lie above the last bound
    sos_id: int = 0,
    segment: int = 3,  # the mean length of a packed record's segments
    values: str = "unit",
) -> Arguments:
    lengths = draw.rng.integers(1, bounds[-1] + 1, (2, count))
    # On each bound and just above it, through either side alone.
    edges = [key for bound in bounds for key in (bound, bound + 1)][:-1] + [bounds[-1] + beyond] * 2
    for index, key in enumerate(edges[:count]):
        lengths[:, index] = np.roll([key, draw.rng.integers(1, min(key, bounds[-1]) // 2 + 2).clip(1, key)], index)
    lengths = draw.rng.permutation(lengths, axis=1)

    arguments: Arguments = {}
    for side, name, own, extra in (("src", "sources", lengths[0], 0), ("tgt", "targets", lengths[1], 2 * (not packed))):
        tokens = draw.cast(np.abs(draw.integers(own.sum(), above=movement.ABOVE.get(values, 0))) + 2)
        ids, pos = np.concatenate(
            [np.zeros((2, 0), int), *(_segments(draw, length, segment) for length in own)], axis=1
        )
        if values == "zeros":
            tokens[::3] = 0
        arguments |= {
            name: tokens * (ids > 0) if packed else tokens,
            f"{side}_lengths": draw.cast(own),
            f"{side}_segment_ids": draw.cast(ids) if packed else None,
            f"{side}_segment_pos": draw.cast(pos) if packed else None,
            f"{side}_max_length": None if spare is None else bounds[-1] + spare + extra,
        }
    return {**arguments, "bucket_bounds": list(bounds), "batch_limits": list(limits), "sos_id": sos_id}


def _segments(draw: Draw, length: int, mean: int) -> Array:
    """The segment ids and positions of a packed record. A long one ends in the zeros that packing left."""
    starts = np.append(True, draw.rng.random(length - 1) < 1 / mean)
    ids = np.cumsum(starts)
    used = np.arange(length) < length - (length > 4)
    return np.where(used, [ids, np.arange(length) - np.flatnonzero(starts)[ids - 1]], 0)


def outputs(**_: Any) -> dict[str, Output]:
    return {"shapes": Output(("batch", "dimension")), **dict.fromkeys(FIELDS, Output(["element"]))}


def tags(packed: bool = False, spare: int | None = None, beyond: int = 0, **options: Any) -> Iterator[str]:
    yield from movement.tags(**options)
    yield from ["packed"] * packed + ["max-lengths"] * (spare is not None) + ["dropped-examples"] * bool(beyond)


def _case(name: str, *tags: str, **options: Any) -> Case:
    return Case(name, options, dtypes=["int32"], tags=tags)


def _open(name: str, options: Arguments, conventions: dict[str, Any], edit: Any = None) -> Case:
    return Case(name, options, kind="open", dtypes=["int32"], conventions=conventions, edit=edit)


def _first_target(length: int) -> Any:
    """Replaces the first target by that many zeros."""

    def change(targets: Array, tgt_lengths: Array, **_: Any) -> Arguments:
        return {
            "targets": np.pad(targets[tgt_lengths[0] :], (length, 0)),
            "tgt_lengths": np.pad(tgt_lengths[1:], (1, 0), constant_values=length),
        }

    return change


ONE_BUCKET = {"bounds": [9], "limits": [4]}
SPEC = Spec(
    name="mlperf_batch",
    family="packing",
    summary="Translation pairs bucketed and padded as by Lingvo's MlPerfInput",
    inputs=inputs,
    reference=reference,
    exact=True,
    outputs=outputs,
    domain=domain,
    cases=[
        _case("origin-lingvo", "origin", count=4, bounds=[20], limits=[4]),
        _case("origin-lingvo-padded", "origin", count=4, bounds=[20], limits=[4], spare=10),
        _case("origin-lingvo-packed", "origin", count=4, bounds=[240], limits=[4], spare=60, packed=True),
        _case("buckets"),
        _case("start-token", sos_id=1),
        _case("above-last-bound", beyond=1),
        _case("max-lengths", spare=2, sos_id=1, beyond=5),
        _case("max-lengths-exact-fit", spare=0),
        _case("packed", packed=True, sos_id=1),
        _case("packed-max-lengths", packed=True, spare=1, beyond=1),
        _case("packed-long-segments", count=4, bounds=[300], limits=[4], packed=True, segment=1000),
        _case("partial-batches", count=9, limits=[20, 30, 10]),
        _case("one-example", count=1),
        _case("one-token", count=3, bounds=[1], limits=[1]),
        _case("many-examples", count=150, bounds=[5, 9], limits=[2, 67]),
        _case("zero-as-token", values="zeros", sos_id=1),
        _case("past-2p24", values="past-2p24"),
        _case("start-token-past-2p24", "wide-integers", sos_id=2**24 + 1),
        _open(
            "empty-target",
            {"count": 4, **ONE_BUCKET},
            {
                "all padding": reference,
                "one position with label 0": changed(reference, _first_target(1)),
            },
            lambda a: _first_target(0)(**a),
        ),
        _open("example-above-max-length", {"count": 4, "spare": -4, **ONE_BUCKET}, {"cuts the end": reference}),
        _open("short-last-batch-at-max-lengths", {"count": 6, "spare": 1, **ONE_BUCKET}, {"a short batch": reference}),
    ],
    mistakes=[
        switched("bounds-exclusive", reference),
        switched("keyed-by-source", reference),
        switched("long-examples-kept", reference),
        switched("partial-batches-dropped", reference),
        switched("padded-to-bound", reference),
        switched("sides-share-width", reference),
        switched("not-shifted", reference),
        switched("shifted-after-padding", reference),
        switched("shift-within-segments", reference),
        switched("zeros-as-padding", reference),
        switched("mask-inverted", reference, rule="paddings is 1 on padding, and weights is 1 on real tokens"),
        switched("plain-segment-one", reference),
        known("start-token-ignored", forced(reference, sos_id=0)),
        movement.narrowing_mistakes(reference, "sources", "targets")[0],
        movement.narrowed_fill_mistakes(reference, "sos_id", "start-token")[0],
    ],
    space={
        "count": range(1, 40),
        "packed": [False, True],
        "spare": [None, 0, 3],
        "beyond": [0, 1, 4],
        "sos_id": [0, 1],
        "values": ["unit", "zeros", "past-2p24"],
    },
    space_dtypes=["int32"],
    tags=tags,
)
