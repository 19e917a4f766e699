"""What the recurrent layers share: the walk over padded sequences, its open cases, and its mistakes.

Reverse starts at each sequence's last valid step, and y stays in time order. Padded steps of x are never read.
A layer's states are h, and for an LSTM c too. Each starts from the argument of its name with a 0 after it.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.gru import gru_cell
from tensorparity_specs._domain import affordable, shapes, within
from tensorparity_specs._draw import Draw, Lengths
from tensorparity_specs._spec import (
    Arguments,
    Case,
    Mistake,
    Output,
    Reference,
    altered,
    changed,
    forced,
    known,
    switched,
)

DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}  # whether each runs backwards
STATE = Output(("direction", "batch", "hidden"))
_BLENDING = ("blend", "divides-by-reset")  # the slips that multiply padded steps by 0, as Paddle's kernel does

# (x, states, weights, starting) gives the new states. In reverse, `starting` marks the rows that were padding so far.
Cell = Callable[[Value, Arguments, Arguments, Array | None], Arguments]


def run(
    cell: Cell,
    x: Value,
    starts: Mapping[str, Value],
    weights: Mapping[str, Value],
    lengths: Array | None,
    direction: str,
    time_major: bool,
    slip: str,
    padded: str,
) -> dict[str, Value]:
    valid = valid_steps(x, lengths, time_major)
    if not time_major:
        x, valid = anp.swapaxes(x, 0, 1), valid.swapaxes(0, 1)
    (steps, batch, _), hidden = x.shape, weights["w_hh"].shape[-1]
    outputs: list[Value] = []
    finals: list[Arguments] = []
    blends = any(name in slip for name in _BLENDING)
    for d, backwards in enumerate(DIRECTIONS[direction]):
        own = {name: weight[d] for name, weight in weights.items()}
        live = np.ones_like(valid) if backwards and "reverse-over-padding" in slip else valid
        read = x if padded != "zeros" or blends or "mask-late" in slip else anp.where(live, x, 0.0)
        states = {name: np.zeros((batch, hidden)) if start is None else start[d] for name, start in starts.items()}
        states = dict(finals[0]) if d and "state-carried" in slip else states
        unfrozen = ("reverse" if backwards else "forward") + "-unfrozen" in slip
        y: list[Value] = [None] * steps
        for t in reversed(range(steps)) if backwards and "forward-only" not in slip else range(steps):
            new = cell(read[t], states, own, ~live[t + 1] if backwards and t + 1 < steps else None)
            for name, old in states.items():
                moving = live[t] | (unfrozen or f"{name}-keeps-changing" in slip)
                states[name] = live[t] * new[name] + ~live[t] * old if blends else anp.where(moving, new[name], old)
            y[t] = (new if padded == "cell" else states)["h"]
        stacked = anp.stack(y) if steps else np.zeros((0, batch, hidden))
        stacked = anp.where(live, stacked, 0.0) if padded == "zeros" else stacked
        step, row = np.indices(live.shape[:2])
        last = live.sum(axis=(0, 2)) - 1
        finals.append({**states, "h": stacked[last, np.arange(batch)]} if "final-from-last-valid" in slip else states)
        if backwards and "flipped-within" in slip:
            stacked = stacked[np.where(step <= last, last - step, step), row]
        outputs.append(stacked[::-1] if backwards and "left-reversed" in slip else stacked)
        if d and "interleaved" in slip:
            outputs = [anp.reshape(anp.stack(outputs, axis=-1), (steps, batch, -1))]
    stacked = anp.concatenate(outputs, axis=-1)
    ends = {name: anp.stack([final[name] for final in finals]) for name in starts}
    return {"y": stacked if time_major else anp.swapaxes(stacked, 0, 1), **ends}


def valid_steps(x: Value, lengths: Array | None, time_major: bool) -> Array:
    """Which steps are not padding, laid out like x with one feature."""
    steps, batch = x.shape[:2] if time_major else x.shape[1::-1]
    valid = np.arange(steps)[:, None] < (np.full(batch, steps) if lengths is None else lengths)
    return (valid if time_major else valid.T)[..., None]


def _starts(arguments: Mapping[str, Any]) -> list[str]:
    return [name for name in ("h0", "c0") if name in arguments]


def domain(gates: int, /, direction: str, time_major: bool, **a: Any) -> Iterator[str]:
    weights = {"w_hh": f"D {gates}H H", "w_ih": f"D {gates}H I", "b_ih": f"D {gates}H", "b_hh": f"D {gates}H"}
    layout, starts = "T B I" if time_major else "B T I", dict.fromkeys(_starts(a), "D B H")
    yield from shapes(a, {"D": len(DIRECTIONS[direction])}, x=layout, **weights, **starts, lengths="B")
    yield from within("lengths", a["lengths"], 1, a["x"].shape[not time_major], "others have no standard answer")
    yield from affordable("y", *a["x"].shape[:2], len(a["w_hh"]) * a["w_hh"].shape[-1])


def inputs(
    gates: int,
    starts: list[str],
    /,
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
    input_scale, state_scale = gru_cell.SCALES[values]
    drawn = None if lengths is None else draw.lengths(lengths, batch, steps)
    x = draw.normal(*((steps, batch) if time_major else (batch, steps)), features, scale=input_scale)
    if nan_padding:
        x[~valid_steps(x, drawn, time_major)[..., 0]] = np.nan
    return {
        "x": x,
        **{name: draw.normal(directions, batch, hidden, scale=state_scale) if state else None for name in starts},
        "lengths": drawn,
        **gru_cell.draw_weights(draw, (directions,), features, hidden, values, gates),
        "direction": direction,
        "time_major": time_major,
    }


def outputs(x: Array, lengths: Array | None, direction: str, time_major: bool, **others: Any) -> dict[str, Output]:
    valid = valid_steps(x, lengths, time_major)
    axes = ("time", "batch", "hidden") if time_major else ("batch", "time", "hidden")
    y = Output(axes, padding=~valid, judged=valid, backwards=direction == "reverse")
    return {"y": y, **{name.removesuffix("0"): STATE for name in _starts(others)}}


def gradients(x: Array, lengths: Array | None, direction: str, time_major: bool, **others: Any) -> dict[str, Output]:
    axes = ("time", "batch", "input") if time_major else ("batch", "time", "input")
    return {
        "x": Output(axes, padding=~valid_steps(x, lengths, time_major), backwards=direction == "forward"),
        **dict.fromkeys(_starts(others), STATE),
        **{name: Output(("direction", *axes)) for name, axes in gru_cell.WEIGHT_AXES.items()},
    }


def batch_axes(time_major: bool, **others: Any) -> dict[str, int]:
    return {"x": int(time_major), **dict.fromkeys(_starts(others), 1), "lengths": 0}


def tags(direction: str = "forward", lengths: Lengths | None = None, **options: Any) -> Iterator[str]:
    yield direction
    yield "initial-state" if options.get("state", True) else "no-state"
    yield "time-major" if options.get("time_major") else "batch-major"
    if lengths not in (None, "full"):
        yield "ragged"
        if options.get("nan_padding"):
            yield "nan-padding"
    yield from gru_cell.value_tags(**options)


SPACE: dict[str, Any] = {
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
}


def changed_result(right: Reference, change: Callable[..., Arguments]) -> Reference:
    """The reference, with outputs that `change(**outputs, **arguments)` replaces."""

    def variant(fp: Arithmetic, **arguments: Any) -> dict[str, Value]:
        result = right(fp, **arguments)
        return {**result, **change(**result, **arguments)}

    return variant


def _state_from_last_row(y: Value, h: Value, direction: str, time_major: bool, **_: Any) -> Arguments:
    last = y[-1] if time_major else y[:, -1]
    return {"h": anp.swapaxes(last.reshape(len(last), len(DIRECTIONS[direction]), -1), 0, 1)}


def _state_from_padded_end(h: Value, direction: str, **rest: Any) -> Arguments:
    last = _state_from_last_row(h=h, direction=direction, **rest)["h"]
    return {"h": np.where(np.reshape(DIRECTIONS[direction], (-1, 1, 1)), h, last)}


def _reverse_padded_with_final_state(y: Value, h: Value, x: Value, lengths: Array, **_: Any) -> Arguments:
    return {"y": np.where(valid_steps(x, lengths, time_major=False), y, h[0][:, None])}


def _with_starts(right: Reference, change: Callable[[Value], Value]) -> Reference:
    return altered(right, h0=change, c0=change)


def _unsorted_state(lengths: Array | None, **others: Any) -> Arguments:
    if lengths is None:
        return {}
    order = np.argsort(np.argsort(-lengths, kind="stable"))
    return {name: others[name][:, order] for name in _starts(others) if others[name] is not None}


def _flipped_and_masked_late(
    right: Reference, fp: Arithmetic, x: Value, lengths: Array | None, direction: str, time_major: bool, **others: Value
) -> dict[str, Value]:
    """Reverse flips each sequence within its length and runs forward, so that its padding comes last too."""
    x = x if time_major else anp.swapaxes(x, 0, 1)
    valid = valid_steps(x, lengths, time_major=True)[..., 0]
    step, row = np.indices(valid.shape)
    results = []
    for d, backwards in enumerate(DIRECTIONS[direction]):
        order = np.where(valid & backwards, valid.sum(axis=0) - 1 - step, step)
        own = {name: None if value is None else value[d : d + 1] for name, value in others.items()}
        result = right(
            fp, x[order, row], lengths=lengths, direction="forward", time_major=True, slip="mask-late", **own
        )
        results.append({**result, "y": result["y"][order, row]})
    joined = {name: anp.concatenate([r[name] for r in results], axis=-1 if name == "y" else 0) for name in results[0]}
    return joined if time_major else {**joined, "y": anp.swapaxes(joined["y"], 0, 1)}


def _open(name: str, options: Arguments, conventions: dict[str, Any], first_length: int | None = None) -> Case:
    edit = None if first_length is None else lambda a: {"lengths": np.array([first_length, *a["lengths"][1:]])}
    return Case(name, options, kind="open", dtypes=["float32"], conventions=conventions, edit=edit)


def _final_state(variant: Reference) -> Reference:
    """A convention about the final state, which says nothing of y at padded steps."""
    return lambda fp, **arguments: {"h": variant(fp, **arguments)["h"]}


def open_cases(right: Reference) -> list[Case]:
    def run_on(fp: Arithmetic, **arguments: Any) -> dict[str, Value]:
        return {**right(fp, **arguments), "y": forced(right, lengths=None)(fp, **arguments)["y"]}

    ragged = {"lengths": "ragged"}
    padded_steps = {
        "zeros": right,
        "repeats the last output": partial(right, padded="state"),
        "applies the cell to the frozen state": partial(right, padded="cell"),
        "runs on": run_on,
        "runs on, final state too": forced(right, lengths=None),
    }
    padded_steps_reverse = {
        "zeros": right,
        "repeats the last output": changed_result(right, _reverse_padded_with_final_state),
        "repeats the initial state": partial(right, padded="state"),
        "applies the cell to the frozen state": partial(right, padded="cell"),
    }
    zeroed = changed_result(right, lambda h, lengths, **_: {"h": h * (lengths > 0)[:, None]})
    no_steps = {"keeps the initial state": _final_state(right), "zeroes the final state": _final_state(zeroed)}
    return [
        _open("padded-steps", ragged, padded_steps),
        _open("padded-steps-reverse", {**ragged, "direction": "reverse"}, padded_steps_reverse),
        _open("length-zero", ragged, no_steps, first_length=0),
        _open("length-above-steps", ragged, {"treats it as T": _final_state(right)}, first_length=8),
        _open("length-negative", ragged, {"treats it as 0": _final_state(right)}, first_length=-1),
        _open("empty-batch", {"batch": 0}, {"empty result": right}),
        _open("no-steps", {"steps": 0}, {"keeps the initial state": right}),
    ]


def mistakes(right: Reference) -> list[Mistake]:
    return [
        known("initial-state-ignored", _with_starts(right, lambda start: 0 * start), right="h0[d] in direction d"),
        known("initial-state-shared", _with_starts(right, lambda start: start[[0] * len(start)])),
        known(
            "lengths-ignored",
            forced(right, lengths=None),
            how="freeze its state from there on, and start reverse at its last valid step",
        ),
        switched("reverse-over-padding", right),
        known("reverse-runs-forward", partial(right, slip="forward-only")),
        known("final-state-from-last-step", changed_result(right, _state_from_last_row)),
        known("padding-multiplied-by-zero", partial(right, slip="blend")),
        known("padding-read-in-backward", partial(right, slip="mask-late")),
        known("padding-read-in-backward", partial(_flipped_and_masked_late, right)),
        known("reverse-state-lost-in-backward", partial(right, slip="state-lost")),
    ]


def rare_mistakes(right: Reference) -> list[Mistake]:
    return [
        known("final-state-from-padded-end", changed_result(right, _state_from_padded_end)),
        known("reverse-output-not-flipped", partial(right, slip="left-reversed")),
        known("reverse-output-not-flipped", partial(right, slip="flipped-within")),
        known("{direction}-state-not-frozen", partial(right, slip="forward-unfrozen"), direction="forward"),
        known("{direction}-state-not-frozen", partial(right, slip="reverse-unfrozen"), direction="reverse"),
        known("reverse-final-state-from-last-step", partial(right, slip="final-from-last-valid")),
        known("state-carried-between-directions", partial(right, slip="state-carried")),
        known("directions-interleaved", partial(right, slip="interleaved")),
        known("initial-state-not-sorted", changed(right, _unsorted_state)),
        known(
            "weights-shared-by-directions",
            changed(right, lambda **a: {name: a[name][[0] * len(a[name])] for name in gru_cell.WEIGHT_AXES}),
        ),
    ]
