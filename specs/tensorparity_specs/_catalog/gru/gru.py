"""A GRU layer over padded sequences. gru_cell.py has the step.

Reverse starts at each sequence's last valid step, and y stays in time order. Padded steps of x are never read.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_core.dtypes import WIDE, Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.gru import gru_cell
from tensorparity_specs._domain import affordable, shapes, within
from tensorparity_specs._draw import Draw, Lengths
from tensorparity_specs._spec import Arguments, Case, Mistake, Output, Spec, changed, gradient_cases, in_every_dtype

DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}  # whether each runs backwards
_BLENDING = ("blend", "divides-by-reset")  # the slips that multiply padded steps by 0, as Paddle's kernel does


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
    valid = _valid(x, lengths, time_major)
    if not time_major:
        x, valid = anp.swapaxes(x, 0, 1), valid.swapaxes(0, 1)
    (steps, batch, _), hidden = x.shape, weights["w_hh"].shape[-1]
    outputs: list[Value] = []
    states: list[Value] = []
    blends = any(name in slip for name in _BLENDING)
    for d, backwards in enumerate(DIRECTIONS[direction]):
        own = {name: weight[d] for name, weight in weights.items()}
        live = np.ones_like(valid) if backwards and "reverse-over-padding" in slip else valid
        read = x if padded != "zeros" or blends or "mask-late" in slip else anp.where(live, x, 0.0)
        h = np.zeros((batch, hidden)) if h0 is None else h0[d]
        h = states[0] if d and "state-carried" in slip else h
        moving = np.ones_like(live) if ("reverse" if backwards else "forward") + "-unfrozen" in slip else live
        y: list[Value] = [None] * steps
        for t in reversed(range(steps)) if backwards and "forward-only" not in slip else range(steps):
            if "state-lost" in slip and backwards and t + 1 < steps:
                new = gru_cell.forgetting(fp, read[t], h, ~live[t + 1], **own)
            else:
                new = gru_cell.reference(fp, read[t], h, slip=slip, **own)
            h = live[t] * new + ~live[t] * h if blends else anp.where(moving[t], new, h)
            y[t] = new if padded == "cell" else h
        stacked = anp.stack(y) if steps else np.zeros((0, batch, hidden))
        stacked = anp.where(live, stacked, 0.0) if padded == "zeros" else stacked
        step, row = np.indices(live.shape[:2])
        last = live.sum(axis=(0, 2)) - 1
        states.append(stacked[last, np.arange(batch)] if "final-from-last-valid" in slip else h)
        if backwards and "flipped-within" in slip:
            stacked = stacked[np.where(step <= last, last - step, step), row]
        outputs.append(stacked[::-1] if backwards and "left-reversed" in slip else stacked)
        if d and "interleaved" in slip:
            outputs = [anp.reshape(anp.stack(outputs, axis=-1), (steps, batch, -1))]
    stacked = anp.concatenate(outputs, axis=-1)
    return {"y": stacked if time_major else anp.swapaxes(stacked, 0, 1), "h": anp.stack(states)}


def _valid(x: Value, lengths: Array | None, time_major: bool) -> Array:
    """Which steps are not padding, laid out like x with one feature."""
    steps, batch = x.shape[:2] if time_major else x.shape[1::-1]
    valid = np.arange(steps)[:, None] < (np.full(batch, steps) if lengths is None else lengths)
    return (valid if time_major else valid.T)[..., None]


def domain(direction: str, time_major: bool, **a: Any) -> Iterator[str]:
    weights = {"w_hh": "D 3H H", "w_ih": "D 3H I", "b_ih": "D 3H", "b_hh": "D 3H"}
    layout = "T B I" if time_major else "B T I"
    yield from shapes(a, {"D": len(DIRECTIONS[direction])}, x=layout, **weights, h0="D B H", lengths="B")
    yield from within("lengths", a["lengths"], 1, a["x"].shape[not time_major], "others have no standard answer")
    yield from affordable("y", *a["x"].shape[:2], len(a["w_hh"]) * a["w_hh"].shape[-1])


def inputs(
    draw: Draw,
    batch: int = 4,
    steps: int = 6,
    features: int = 5,
    hidden: int = 7,
    direction: str = "forward",
    lengths: Lengths | None = None,
    state: bool = True,
    time_major: bool = False,
    values: str = "unit",
    nan_padding: bool = False,
) -> Arguments:
    directions = len(DIRECTIONS[direction])
    drawn = None if lengths is None else draw.lengths(lengths, batch, steps)
    x = draw.normal(*((steps, batch) if time_major else (batch, steps)), features, scale=gru_cell.SCALES[values][0])
    if nan_padding:
        x[~_valid(x, drawn, time_major)[..., 0]] = np.nan
    return {
        "x": x,
        "h0": draw.normal(directions, batch, hidden, scale=gru_cell.SCALES[values][1]) if state else None,
        "lengths": drawn,
        **gru_cell.draw_weights(draw, (directions,), features, hidden, values),
        "direction": direction,
        "time_major": time_major,
    }


STATE_AXES = ("direction", "batch", "hidden")


def outputs(x: Array, lengths: Array | None, direction: str, time_major: bool, **_: Any) -> dict[str, Output]:
    valid = _valid(x, lengths, time_major)
    axes = ("time", "batch", "hidden") if time_major else ("batch", "time", "hidden")
    return {"y": Output(axes, padding=~valid, judged=valid, backwards=direction == "reverse"), "h": Output(STATE_AXES)}


def gradients(x: Array, lengths: Array | None, direction: str, time_major: bool, **_: Any) -> dict[str, Output]:
    axes = ("time", "batch", "input") if time_major else ("batch", "time", "input")
    return {
        "x": Output(axes, padding=~_valid(x, lengths, time_major), backwards=direction == "forward"),
        "h0": Output(STATE_AXES),
        **{name: Output(("direction", *axes)) for name, axes in gru_cell.WEIGHT_AXES.items()},
    }


def tags(direction: str = "forward", lengths: Lengths | None = None, **options: Any) -> Iterator[str]:
    yield direction
    yield "initial-state" if options.get("state", True) else "no-state"
    yield "time-major" if options.get("time_major") else "batch-major"
    if lengths not in (None, "full"):
        yield "ragged"
        if options.get("nan_padding"):
            yield "nan-padding"
    yield from gru_cell.value_tags(**options)


BOTH = {"direction": "bidirectional", "lengths": "ragged"}
SINGLE = ["float32"]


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


def _changed_result(change: Any) -> Any:
    """The reference, with outputs that `change(**outputs, **arguments)` replaces."""

    def variant(fp: Arithmetic, **arguments: Any) -> dict[str, Value]:
        result = reference(fp, **arguments)
        return {**result, **change(**result, **arguments)}

    return variant


def _state_from_last_row(y: Value, h: Value, direction: str, time_major: bool, **_: Any) -> Arguments:
    last = y[-1] if time_major else y[:, -1]
    return {"h": anp.swapaxes(last.reshape(len(last), len(DIRECTIONS[direction]), -1), 0, 1)}


def _state_from_padded_end(h: Value, direction: str, **rest: Any) -> Arguments:
    last = _state_from_last_row(h=h, direction=direction, **rest)["h"]
    return {"h": np.where(np.reshape(DIRECTIONS[direction], (-1, 1, 1)), h, last)}


def _reverse_padded_with_final_state(y: Value, h: Value, x: Value, lengths: Array, **_: Any) -> Arguments:
    return {"y": np.where(_valid(x, lengths, time_major=False), y, h[0][:, None])}


def _unsorted_state(h0: Value, lengths: Array | None, **_: Any) -> Arguments:
    return {} if h0 is None or lengths is None else {"h0": h0[:, np.argsort(np.argsort(-lengths, kind="stable"))]}


def _run_on(fp: Arithmetic, **arguments: Any) -> dict[str, Value]:
    return {"y": _lengths_ignored(fp, **arguments)["y"], "h": reference(fp, **arguments)["h"]}


def _flipped_and_masked_late(
    fp: Arithmetic, x: Value, h0: Value, lengths: Array | None, direction: str, time_major: bool, **weights: Value
) -> dict[str, Value]:
    """Reverse flips each sequence within its length and runs forward, so that its padding comes last too."""
    x = x if time_major else anp.swapaxes(x, 0, 1)
    valid = _valid(x, lengths, time_major=True)[..., 0]
    step, row = np.indices(valid.shape)
    outputs, states = [], []
    for d, backwards in enumerate(DIRECTIONS[direction]):
        order = np.where(valid & backwards, valid.sum(axis=0) - 1 - step, step)
        own = {name: weight[d : d + 1] for name, weight in weights.items()}
        state = None if h0 is None else h0[d : d + 1]
        result = reference(fp, x[order, row], state, lengths, "forward", True, slip="mask-late", **own)
        outputs.append(result["y"][order, row])
        states.append(result["h"])
    y = anp.concatenate(outputs, axis=-1)
    return {"y": y if time_major else anp.swapaxes(y, 0, 1), "h": anp.concatenate(states)}


_lengths_ignored = changed(reference, lambda **_: {"lengths": None})

PADDED_STEPS = {
    "zeros": reference,
    "repeats the last output": partial(reference, padded="state"),
    "applies the cell to the frozen state": partial(reference, padded="cell"),
    "runs on": _run_on,
    "runs on, final state too": _lengths_ignored,
}


def _open(name: str, options: Arguments, conventions: dict[str, Any], first_length: int | None = None) -> Case:
    edit = None if first_length is None else lambda a: {"lengths": np.array([first_length, *a["lengths"][1:]])}
    return Case(name, options, kind="open", dtypes=["float32"], conventions=conventions, edit=edit)


def _judged_only(variant: Any) -> Any:
    """A convention about the final state, which says nothing of y at padded steps."""
    return lambda fp, **arguments: {"h": variant(fp, **arguments)["h"]}


_zeroed_state = _changed_result(lambda h, lengths, **_: {"h": h * (lengths > 0)[:, None]})

OPEN = [
    _open("padded-steps", {"lengths": "ragged"}, PADDED_STEPS),
    _open(
        "padded-steps-reverse",
        {"lengths": "ragged", "direction": "reverse"},
        {
            "zeros": reference,
            "repeats the last output": _changed_result(_reverse_padded_with_final_state),
            "repeats the initial state": partial(reference, padded="state"),
            "applies the cell to the frozen state": partial(reference, padded="cell"),
        },
    ),
    _open(
        "length-zero",
        {"lengths": "ragged"},
        {
            "keeps the initial state": _judged_only(reference),
            "zeroes the final state": _judged_only(_zeroed_state),
        },
        first_length=0,
    ),
    _open("length-above-steps", {"lengths": "ragged"}, {"treats it as T": _judged_only(reference)}, first_length=8),
    _open("length-negative", {"lengths": "ragged"}, {"treats it as 0": _judged_only(reference)}, first_length=-1),
    _open("empty-batch", {"batch": 0}, {"empty result": reference}),
    _open("no-steps", {"steps": 0}, {"keeps the initial state": reference}),
]

MISTAKES = [
    *gru_cell.cell_mistakes(reference),
    Mistake(
        "initial-state-ignored",
        "Every sequence starts from zeros instead of h0.",
        "Start direction d from h0[d].",
        changed(reference, lambda h0, **_: {"h0": None if h0 is None else 0 * h0}),
    ),
    Mistake(
        "initial-state-shared",
        "Both directions start from h0[0].",
        "Start direction d from h0[d].",
        changed(reference, lambda h0, **_: {"h0": None if h0 is None else h0[[0] * len(h0)]}),
    ),
    Mistake(
        "lengths-ignored",
        "Every sequence runs over all T steps.",
        "Freeze a sequence's state from its length on, and start reverse at its last valid step.",
        _lengths_ignored,
    ),
    Mistake(
        "reverse-over-padding",
        "The reverse direction starts at step T - 1, inside the padding.",
        "Reverse each sequence within its own length, or skip padded steps.",
        partial(reference, slip="reverse-over-padding"),
    ),
    Mistake(
        "reverse-runs-forward",
        "The reverse direction runs from the first step to the last.",
        "Run from the last valid step to the first, and keep y in time order.",
        partial(reference, slip="forward-only"),
    ),
    Mistake(
        "final-state-from-last-step",
        "h is read from y at step T - 1.",
        "Return the state after each sequence's own last step, which for reverse is step 0.",
        _changed_result(_state_from_last_row),
    ),
    Mistake(
        "padding-multiplied-by-zero",
        "Padded steps are computed and then multiplied by 0, so NaN in the padding spreads.",
        "Select with where(valid, new, old) instead of multiplying by the mask.",
        partial(reference, slip="blend"),
    ),
    *(
        Mistake(
            "padding-read-in-backward",
            "Padded steps are computed and then discarded, so NaN in the padding reaches the gradients.",
            "Replace padded steps of x with zeros before the cell sees them.",
            form,
        )
        for form in (partial(reference, slip="mask-late"), _flipped_and_masked_late)
    ),
    Mistake(
        "reverse-state-lost-in-backward",
        "The backward pass takes a padded sequence's reverse direction to have started from zeros instead of h0.",
        "Keep each step's previous state for the backward pass: y holds zeros at padded steps.",
        partial(reference, slip="state-lost"),
    ),
    Mistake(
        "backward-divides-by-reset-gate",
        "The backward pass divides by the reset gate, which gives NaN once that underflows to 0.",
        "Keep W_hn h + b_hn for the backward pass, instead of recovering it from its product with r.",
        # NaN in the padding is left to the mistakes that are about it.
        changed(partial(reference, slip="divides-by-reset"), lambda x, **_: {"x": anp.where(anp.isnan(x), 0.0, x)}),
    ),
]

RARE_MISTAKES = [
    *gru_cell.rare_cell_mistakes(reference),
    Mistake(
        "final-state-from-padded-end",
        "The forward direction's h is read from y at step T - 1, which is padding and so zero in a short sequence.",
        "Return the state after each sequence's own last step.",
        _changed_result(_state_from_padded_end),
    ),
    *(
        Mistake(
            "reverse-output-not-flipped",
            "The reverse direction's y is left in the order in which it was computed.",
            "Flip it back into time order.",
            partial(reference, slip=slip),
        )
        for slip in ("left-reversed", "flipped-within")
    ),
    *(
        Mistake(
            f"{direction}-state-not-frozen",
            f"The {direction} direction's state keeps changing over the padding, which it reads as zeros.",
            "Freeze a sequence's state at its padded steps.",
            partial(reference, slip=f"{direction}-unfrozen"),
        )
        for direction in ("forward", "reverse")
    ),
    Mistake(
        "reverse-final-state-from-last-step",
        "h is read from y at each sequence's last valid step, where the reverse direction only starts.",
        "For the reverse direction, return the state after step 0.",
        partial(reference, slip="final-from-last-valid"),
    ),
    Mistake(
        "state-carried-between-directions",
        "The reverse direction starts from the forward direction's final state.",
        "Start direction d from h0[d].",
        partial(reference, slip="state-carried"),
    ),
    Mistake(
        "directions-interleaved",
        "The two directions' features alternate in y.",
        "Put all of the forward features first.",
        partial(reference, slip="interleaved"),
    ),
    Mistake(
        "initial-state-not-sorted",
        "The batch is sorted by length and put back, but h0 keeps its order.",
        "Permute h0 like the sequences.",
        changed(reference, _unsorted_state),
    ),
    Mistake(
        "weights-shared-by-directions",
        "Both directions use the weights of the first.",
        "Give direction d the weights and biases at index d.",
        changed(reference, lambda **a: {name: a[name][[0] * len(a[name])] for name in gru_cell.WEIGHT_AXES}),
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
    inputs=inputs,
    reference=reference,
    outputs=outputs,
    gradients=gradients,
    domain=domain,
    batch_axes=lambda time_major, **_: {"x": int(time_major), "h0": 1, "lengths": 0},
    cases=[
        *CASES,
        *in_every_dtype(SIZES),
        Case("lopsided", edit=gru_cell.make_lopsided, tags=["lopsided"], dtypes=["float32"]),
        Case("large-state", {"values": "large-state"}, dtypes=["float32"]),
        Case("cancelling-biases", {"values": "cancelling"}, dtypes=["float32"]),
        # The origin's gradients differ from the crossed cases' only in size, so two of them do.
        *gradient_cases(c for c in CASES if "origin" not in c.tags or "bidirectional-lengths" in c.name),
        *gradient_cases(SIZES),
        *OPEN,
    ],
    mistakes=MISTAKES,
    rare_mistakes=RARE_MISTAKES,
    space={
        "batch": range(1, 70),
        "steps": range(1, 20),
        "features": range(1, 70),
        "hidden": range(1, 40),
        "direction": list(DIRECTIONS),
        "lengths": [None, "full", "ragged", "short", "tied"],
        "state": [False, True],
        "time_major": [False, True],
        "values": list(gru_cell.SCALES),
        "nan_padding": [False, True],
    },
    tags=tags,
)
