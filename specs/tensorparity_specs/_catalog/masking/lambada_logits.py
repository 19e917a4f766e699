"""Picks what LAMBADA scores in right-padded rows that end with the last word and an end token."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorparity_core.dtypes import SINGLE, Array
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._catalog.packing import movement
from tensorparity_specs._domain import shapes, within
from tensorparity_specs._draw import Draw, Lengths
from tensorparity_specs._spec import Arguments, Case, Output, Spec, altered, known


def reference(fp: Arithmetic, logits: Array, label_ids: Array, input_mask: Array, back: int = 3) -> dict[str, Array]:
    lengths = np.count_nonzero(input_mask, axis=1)
    rows = np.arange(len(lengths))
    return {"lengths": lengths, "logits": logits[rows, lengths - back], "labels": label_ids[rows, lengths - 2]}


def _from_padded_end(back: int, fp: Arithmetic, logits: Array, **arguments: Array) -> dict[str, Array]:
    return {**reference(fp, logits, **arguments), "logits": logits[:, -back]}  # type: ignore[arg-type]


def domain(input_mask: Array, **arguments: Any) -> Iterator[str]:
    yield from shapes({**arguments, "input_mask": input_mask}, logits="B T V", label_ids="B T", input_mask="B T")
    yield from within("input_mask", input_mask, 0, 1)
    yield from within("input_mask.sum(axis=1)", input_mask.sum(axis=1), 3)
    if (np.diff(input_mask) > 0).any():
        yield "input_mask has a 1 after a 0, and must be padded on the right"


def inputs(
    draw: Draw, batch: int = 4, steps: int = 8, vocabulary: int = 5, lengths: Lengths = "ragged", values: str = "unit"
) -> Arguments:
    real = np.arange(steps) < 2 + draw.lengths(lengths, batch, steps - 2)[:, None]
    logits = movement.draw_values(draw, (batch, steps, vocabulary), values)
    label_ids = np.abs(draw.integers(batch, steps, above=movement.ABOVE.get(values, 0)))
    if values == "nan-padding":
        logits[~real] = np.nan
    elif values == "zeros":
        label_ids[:, ::2] = 0
    return {"logits": logits, "label_ids": label_ids, "input_mask": real.astype(np.int64)}


SPEC = Spec(
    name="lambada_logits",
    family="masking",
    summary="Each row's length, and the logits and label of its last word",
    inputs=inputs,
    reference=reference,
    exact=True,
    outputs=lambda **_: {
        "lengths": Output(["batch"]),
        "logits": Output(("batch", "word")),
        "labels": Output(["batch"]),
    },
    domain=domain,
    batch_axes=lambda **_: dict.fromkeys(["logits", "label_ids", "input_mask"], 0),
    cases=[
        Case("ragged"),
        Case("full", {"lengths": "full"}, dtypes=SINGLE),
        Case("short", {"lengths": "short"}, dtypes=SINGLE),
        Case("equal-sizes", {"batch": 6, "steps": 6, "vocabulary": 6}),
        Case("smallest", {"batch": 1, "steps": 3, "vocabulary": 1}),
        Case("many-rows", {"batch": 67}),
        Case("many-words", {"vocabulary": 69}),
        Case("words-past-1024", {"batch": 2, "steps": 4, "vocabulary": 1275}),
        Case("odd-lengths-past-2048", {"batch": 2, "steps": 2060, "vocabulary": 2, "lengths": [2049, 299]}),
        Case("tiny", {"values": "tiny"}),
        *(Case(name, {"values": name}, dtypes=SINGLE) for name in ("nan-padding", "non-finite", "zeros")),
        *(Case(name, {"values": name}) for name in movement.ABOVE),
    ],
    mistakes=[
        known("logits-not-shifted", partial(reference, back=2)),
        known("mask-ignored", altered(reference, input_mask=np.ones_like), use="count the real tokens of each row"),
        *movement.narrowing_mistakes(reference, "label_ids"),
    ],
    rare_mistakes=[known("logits-from-last-position", partial(_from_padded_end, n), back=n) for n in (1, 2, 3)],
    space={
        "batch": range(1, 70),
        "steps": range(3, 70),
        "vocabulary": range(1, 70),
        "lengths": ["full", "ragged", "short", "tied"],
    },
    tags=movement.tags,
)
