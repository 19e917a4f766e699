"""The conventions inside a fused GRU or LSTM, for which the op is computed again step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from .call import Call, OpMistake, mistake

_SLIPS = {  # by op and name: the summary and the fix
    ("gru", "reset-before-projection"): (
        "the reset gate multiplies the state before its projection",
        "Apply it after: set linear_before_reset=1 in ONNX, or reset_after=True in Keras.",
    ),
    ("gru", "hidden-bias-outside-reset"): (
        "the candidate's hidden bias is not multiplied by the reset gate",
        "Keep the two biases apart, instead of adding them.",
    ),
    ("gru", "update-gate-flipped"): ("the update gate weighs the candidate", "Let it weigh the old state."),
    ("lstm", "forget-bias-added"): (
        "1 is added to the forget gate, as in TensorFlow 1",
        "Set forget_bias to 0, or subtract 1 from that bias when you copy it.",
    ),
    **{
        (op, "hard-sigmoid-gate-activation"): ("the gates use the hard sigmoid of Keras 2", "Use the sigmoid.")
        for op in ("gru", "lstm")
    },
    **{
        (op, "reverse-runs-forward"): ("the reverse direction runs forward", "Run it from the last valid step.")
        for op in ("gru", "lstm")
    },
}


def mistakes(call: Call) -> Iterator[OpMistake]:
    for (op, name), (summary, fix) in _SLIPS.items():
        if call.name == op:
            yield mistake(name, summary, fix, call.instead(partial(_layers, name)), topic="cell")
    if call.name in ("gru", "lstm"):
        yield from _states(call)
    elif call.name == "pack_padded_sequence":
        x, lengths, batch_first = call.args
        whole = call.at(1, torch.full_like(lengths, x.shape[int(batch_first)]))
        yield mistake("lengths-ignored", "every sequence runs over all steps", "Pass the lengths, or a mask.", whole)


def _is_packed(call: Call) -> bool:
    return isinstance(call.args[1], Tensor) and not call.args[1].is_floating_point()


def _states(call: Call) -> Iterator[OpMistake]:
    place, fix = 1 + _is_packed(call), "Start from the source's states, in its order."
    given = list(call.args[place]) if call.name == "lstm" else [call.args[place]]

    def starting(states: list[Tensor]) -> Call:
        return call.at(place, states if call.name == "lstm" else states[0])

    if any(state.any() for state in given):
        yield mistake("initial-state-ignored", "it starts from zeros", fix, starting([0 * state for state in given]))
        shared = starting([state[[0] * len(state)] for state in given])
        yield mistake("initial-state-shared", "every layer and direction starts from the first's state", fix, shared)
        if call.name == "lstm":
            yield mistake("initial-cell-ignored", "c starts from zeros", fix, starting([given[0], 0 * given[1]]))
            yield mistake("initial-states-swapped", "the initial h and c are exchanged", fix, starting(given[::-1]))
    if call.name == "lstm":
        swapped = call.then(lambda result: (result[0], result[2], result[1]))
        yield mistake("final-states-swapped", "the final h and c are exchanged", "Flax puts c first.", swapped)


def _layers(slip: str, call: Call) -> tuple[Tensor, ...]:
    packed = _is_packed(call)
    initial, weights, _, layers, _, _, both = call.args[1 + packed : 8 + packed]
    time = 0 if packed else int(call.args[8])
    steps = list(call.x.split(call.args[1].tolist()) if packed else call.x.unbind(time))
    directions, finals = 1 + both, list[list[Tensor]]()
    count = len(weights) // (layers * directions)
    for _ in range(layers):
        outputs = []
        for backwards in range(directions):
            turn, reverse = len(finals), bool(backwards) and slip != "reverse-runs-forward"
            state = [part[turn].clone() for part in (initial if call.name == "lstm" else [initial])]
            outputs.append(_scan(slip, steps, state, weights[turn * count : (turn + 1) * count], reverse))
            finals.append(state)
        steps = [torch.cat(parts, -1) for parts in zip(*outputs)]
    return (torch.cat(steps) if packed else torch.stack(steps, time), *map(torch.stack, zip(*finals)))


def _scan(slip: str, steps: list[Tensor], state: list[Tensor], weights: Any, backwards: bool) -> list[Tensor]:
    """Changes the state in place. The later steps of a packed batch have fewer rows."""
    outputs = []
    for x in steps[::-1] if backwards else steps:
        new = _cell(slip, x, [part[: len(x)] for part in state], *weights)
        for part, values in zip(state, new):
            part[: len(x)] = values
        outputs.append(new[0])
    return outputs[::-1] if backwards else outputs


def _cell(
    slip: str, x: Tensor, state: Sequence[Tensor], w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None
) -> list[Tensor]:
    def gate(x: Tensor) -> Tensor:
        return (0.2 * x + 0.5).clamp(0, 1) if slip == "hard-sigmoid-gate-activation" else torch.sigmoid(x)

    h = state[0]
    given, kept = linear(x, w_ih, b_ih), linear(h, w_hh, b_hh)
    if len(state) == 2:
        admit, forget, candidate, emit = (given + kept).chunk(4, -1)
        cell = gate(forget + (slip == "forget-bias-added")) * state[1] + gate(admit) * candidate.tanh()
        return [gate(emit) * cell.tanh(), cell]
    reset, update, _ = gate(given + kept).chunk(3, -1)
    weight, bias = w_hh.chunk(3)[2], 0 if b_hh is None else b_hh.chunk(3)[2]
    recurrent = reset * kept.chunk(3, -1)[2]
    if slip == "reset-before-projection":
        recurrent = linear(reset * h, weight) + bias
    elif slip == "hidden-bias-outside-reset":
        recurrent = reset * linear(h, weight) + bias
    candidate = torch.tanh(given.chunk(3, -1)[2] + recurrent)
    return [torch.lerp(h, candidate, update) if slip == "update-gate-flipped" else torch.lerp(candidate, h, update)]
