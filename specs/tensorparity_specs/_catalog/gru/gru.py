"""A GRU layer over padded sequences. gru_cell.py has the step, and layer.py the walk over the sequences."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import autograd.numpy as anp

from tensorparity_core.dtypes import SINGLE, WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.gru import gru_cell, layer
from tensorparity_specs._catalog.gru.layer import DIRECTIONS
from tensorparity_specs._spec import Arguments, Case, Spec, altered, gradient_cases, in_every_dtype, known


def reference(
    fp: Arithmetic,
    x: Value,
    h0: Value,
    lengths: Array | None,
    direction: str,
    time_major: bool,
    slip: str = "",
    padded: str = "zeros",
    **weights: Value,
) -> dict[str, Value]:
    def cell(x: Value, states: Arguments, own: Arguments, starting: Array | None) -> Arguments:
        if "state-lost" in slip and starting is not None:
            return {"h": gru_cell.forgetting(fp, x, states["h"], starting, **own)}
        return {"h": gru_cell.reference(fp, x, states["h"], slip=slip, **own)}

    return layer.run(cell, x, {"h": h0}, weights, lengths, direction, time_major, slip, padded)


BOTH = {"direction": "bidirectional", "lengths": "ragged"}


def _cases() -> Iterator[Case]:
    origin = {"batch": 4, "steps": 12, "features": 16, "hidden": 32}
    starts: dict[str, Arguments] = {
        "state": {},
        "no-state": {"state": False},
        "lengths": {"state": False, "lengths": [12, 10, 9, 8]},
    }
    layouts: dict[str, Arguments] = {"": {}, "-time-major": {"time_major": True}}
    for direction, start, layout in product(DIRECTIONS, starts, layouts):
        options = {**origin, "direction": direction, **starts[start], **layouts[layout]}
        yield Case(f"origin-paddle-{direction}-{start}{layout}", options, dtypes=["float64"], tags=["origin"])

    for direction in DIRECTIONS:
        ragged = {"direction": direction, "lengths": "ragged"}
        for padding, state, layout in product(["", "-ragged"], ["", "-no-state"], layouts):
            options = {**(ragged if padding else {"direction": direction}), "state": not state, **layouts[layout]}
            name = f"{direction}{padding}{state}{layout}"
            yield Case(name, options, dtypes=["float32"]) if state or layout else Case(name, options)
        yield Case(f"{direction}-short", {**ragged, "lengths": "short"}, dtypes=["float32"])
        yield Case(f"{direction}-nan-padding", {**ragged, "nan_padding": True}, dtypes=WIDE)
        yield Case(f"{direction}-saturating-biases", {**ragged, "values": "biased"}, dtypes=["float32"])

    yield Case("tied-lengths", {**BOTH, "lengths": "tied"}, dtypes=SINGLE)
    yield Case("full-lengths", {**BOTH, "lengths": "full"}, dtypes=SINGLE)
    yield Case("short-time-major-no-state", {**BOTH, "lengths": "short", "time_major": True, "state": False})
    yield Case("nan-padding-time-major", {**BOTH, "lengths": "short", "time_major": True, "nan_padding": True})
    yield Case("tiny", {**BOTH, "values": "tiny"}, dtypes=WIDE)
    yield Case("large", {**BOTH, "values": "large"}, dtypes=WIDE)
    yield Case("saturating-inputs", {**BOTH, "values": "saturating"}, dtypes=WIDE)
    yield Case("saturating-inputs-no-lengths", {"values": "saturating"}, dtypes=WIDE)


MISTAKES = [
    *gru_cell.cell_mistakes(reference),
    *layer.mistakes(reference),
    # NaN in the padding is left to the mistakes that are about it.
    known(
        "backward-divides-by-reset-gate",
        altered(partial(reference, slip="divides-by-reset"), x=lambda x: anp.where(anp.isnan(x), 0.0, x)),
    ),
]

CASES = list(_cases())
# Their values are judged in every dtype, and their gradients in those listed.
SIZES = [
    Case("equal-sizes", {**BOTH, "batch": 5, "steps": 5, "hidden": 5}, dtypes=WIDE),
    Case("equal-sizes-time-major", {**BOTH, "batch": 5, "steps": 5, "hidden": 5, "time_major": True}, dtypes=SINGLE),
    Case("two-of-each", {**BOTH, "batch": 2, "steps": 2, "features": 2, "hidden": 2}, dtypes=SINGLE),
    Case("one-row", {**BOTH, "batch": 1, "lengths": "short"}, dtypes=SINGLE),
    Case("one-step", {**BOTH, "steps": 1, "lengths": None}, dtypes=SINGLE),
    Case("one-unit", {**BOTH, "features": 1, "hidden": 1}, dtypes=SINGLE),
    Case("many-rows", {**BOTH, "batch": 67}, dtypes=["float32", "float16"]),
    Case("many-steps", {**BOTH, "batch": 3, "steps": 67}, dtypes=SINGLE),
    Case("many-features", {**BOTH, "features": 69}, dtypes=SINGLE),
    Case("many-units", {"lengths": "ragged", "hidden": 65}, dtypes=SINGLE),
    Case("steps-past-256", {"batch": 2, "steps": 259, "lengths": "ragged"}, dtypes=[]),
    Case("square-input-weights", {"features": 9, "hidden": 3}, dtypes=[]),
    Case("units-past-256", {"batch": 2, "steps": 2, "hidden": 259}, dtypes=[]),
]

SPEC = Spec(
    name="gru",
    family="gru",
    summary="A forward, reverse or bidirectional GRU layer over padded sequences",
    inputs=partial(layer.inputs, 3, ["h0"]),
    reference=reference,
    outputs=layer.outputs,
    gradients=layer.gradients,
    domain=partial(layer.domain, 3),
    batch_axes=layer.batch_axes,
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        Case("lopsided", edit=gru_cell.make_lopsided, tags=["lopsided"], dtypes=["float32"]),
        Case("large-state", {"values": "large-state"}, dtypes=["float32"]),
        Case("cancelling-biases", {"values": "cancelling"}, dtypes=["float32"]),
        # The origin's gradients differ from the crossed cases' only in size, so two of them do.
        *gradient_cases(c for c in CASES if "origin" not in c.tags or "bidirectional-lengths" in c.name),
        *gradient_cases(SIZES),
        *layer.open_cases(reference),
    ],
    mistakes=MISTAKES,
    rare_mistakes=[*gru_cell.rare_cell_mistakes(reference), *layer.rare_mistakes(reference)],
    space=layer.SPACE,
    tags=layer.tags,
)
