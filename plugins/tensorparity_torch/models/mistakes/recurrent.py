"""The conventions inside a fused GRU or LSTM, for which the op is computed again step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from .call import Call, OpMistake, mistake

_OF_BOTH = ("hard-sigmoid-gate-activation", "reverse-runs-forward")
_SLIPS = {
    "gru": ("reset-before-projection", "hidden-bias-outside-reset", "update-gate-flipped", *_OF_BOTH),
    "lstm": ("forget-bias-added", *_OF_BOTH),
}


def mistakes(call: Call) -> Iterator[OpMistake]:
    for name in _SLIPS.get(call.name, ()):
        yield mistake(name, call.instead(partial(_layers, name)), topic="cell")
    if call.name in ("gru", "lstm"):
        yield from _states(call)
    elif call.name == "pack_padded_sequence":
        x, lengths, batch_first = call.args
        whole = call.at(1, torch.full_like(lengths, x.shape[int(batch_first)]))
        yield mistake("lengths-ignored", whole)


def _is_packed(call: Call) -> bool:
    return isinstance(call.args[1], Tensor) and not call.args[1].is_floating_point()


def _states(call: Call) -> Iterator[OpMistake]:
    place = 1 + _is_packed(call)
    given = list(call.args[place]) if call.name == "lstm" else [call.args[place]]

    def starting(states: list[Tensor]) -> Call:
        return call.at(place, states if call.name == "lstm" else states[0])

    if any(state.any() for state in given):
        yield mistake("initial-state-ignored", starting([0 * state for state in given]))
        yield mistake("initial-state-shared", starting([state[[0] * len(state)] for state in given]))
        if call.name == "lstm":
            yield mistake("initial-cell-ignored", starting([given[0], 0 * given[1]]))
            yield mistake("initial-states-swapped", starting(given[::-1]))
    if call.name == "lstm":
        yield mistake("final-states-swapped", call.then(lambda result: (result[0], result[2], result[1])))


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
