from __future__ import annotations

from typing import Any

from flax import linen
from jax import Array
from jax import numpy as jnp

from .programs import Program

_WEIGHTS = ["w_ih", "w_hh", "b_ih", "b_hh"]


@Program
def gru_cell(x: Array, h: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> Array:
    parameters = _parameters(w_ih, w_hh, b_ih, b_hh)
    return _cell(parameters).apply({"params": parameters}, h, x)[0]


class _Gru:
    """Two programs, because rearranging the weights is a third of the compiling and many cases can share it."""

    def __call__(self, **arguments: Any) -> Any:
        weights = {name: arguments.pop(name) for name in _WEIGHTS}
        return _layer(cells=_cells(**weights), **arguments)

    def gradients(self, arguments: dict[str, Any], wrt: list[str], cotangents: Any) -> dict[str, Array]:
        weights = {name: arguments[name] for name in _WEIGHTS}
        others = {name: value for name, value in arguments.items() if name not in weights}
        leaves = ["cells", *(name for name in wrt if name in others)]
        found = _layer.gradients({**others, "cells": _cells(**weights)}, leaves, cotangents)
        found.update(_cells.gradients(weights, _WEIGHTS, found["cells"]))
        return {name: found[name] for name in wrt}


gru = _Gru()


@Program
def _layer(
    x: Array, h0: Array | None, lengths: Array | None, cells: dict[str, Any], direction: str, time_major: bool
) -> dict[str, Array]:
    first = cells["forward_rnn"]
    options = {"seq_lengths": lengths, "time_major": time_major, "return_carry": True}
    if direction == "bidirectional":
        layer = linen.Bidirectional(linen.RNN(_cell(first["cell"])), linen.RNN(_cell(first["cell"])))
        h, y = layer.apply({"params": cells}, x, initial_carry=None if h0 is None else tuple(h0), **options)
        return {"y": y, "h": jnp.stack(h)}
    layer = linen.RNN(_cell(first["cell"]), reverse=direction == "reverse", keep_order=True)
    h, y = layer.apply({"params": first}, x, initial_carry=None if h0 is None else h0[0], **options)
    return {"y": y, "h": h[None]}


@Program
def lstm(
    x: Array,
    h0: Array | None,
    c0: Array | None,
    lengths: Array | None,
    w_ih: Array,
    w_hh: Array,
    b_ih: Array,
    b_hh: Array,
    direction: str,
    time_major: bool,
) -> dict[str, Array]:
    zeros = jnp.zeros((len(w_hh), x.shape[1 if time_major else 0], w_hh.shape[-1]), x.dtype)
    starts = tuple(zip(zeros if c0 is None else c0, zeros if h0 is None else h0))  # Flax puts c first
    cells = [{"cell": _lstm_parameters(*weights)} for weights in zip(w_ih, w_hh, b_ih + b_hh)]
    options = {"seq_lengths": lengths, "time_major": time_major, "return_carry": True}
    if direction == "bidirectional":
        layer = linen.Bidirectional(*(linen.RNN(linen.OptimizedLSTMCell(w_hh.shape[-1])) for _ in cells))
        parameters = dict(zip(("forward_rnn", "backward_rnn"), cells))
        ends, y = layer.apply({"params": parameters}, x, initial_carry=starts, **options)
    else:
        layer = linen.RNN(linen.OptimizedLSTMCell(w_hh.shape[-1]), reverse=direction == "reverse", keep_order=True)
        end, y = layer.apply({"params": cells[0]}, x, initial_carry=starts[0], **options)
        ends = [end]
    return {"y": y, "h": jnp.stack([h for _, h in ends]), "c": jnp.stack([c for c, _ in ends])}


def _lstm_parameters(w_ih: Array, w_hh: Array, bias: Array) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for gate, of_input, of_state, own in zip("ifgo", *(jnp.split(weight, 4) for weight in (w_ih, w_hh, bias))):
        parameters[f"i{gate}"] = {"kernel": of_input.T}
        parameters[f"h{gate}"] = {"kernel": of_state.T, "bias": own}
    return parameters


@Program
def _cells(w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> dict[str, Any]:
    """The parameters of each direction, under Bidirectional's names."""
    directions = zip(("forward_rnn", "backward_rnn"), w_ih, w_hh, b_ih, b_hh)
    return {name: {"cell": _parameters(*weights)} for name, *weights in directions}


def _cell(parameters: dict[str, Any]) -> linen.GRUCell:
    # param_dtype is also the dtype of the default initial state. nnx.GRUCell will not do: it has no hidden bias.
    bias = parameters["hn"]["bias"]
    return linen.GRUCell(len(bias), param_dtype=bias.dtype)


def _parameters(w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> dict[str, Any]:
    (w_ir, w_iz, w_in), (w_hr, w_hz, w_hn), (b_ir, b_iz, b_in), (b_hr, b_hz, b_hn) = (
        jnp.split(weight, 3) for weight in (w_ih, w_hh, b_ih, b_hh)
    )
    # Flax has one bias each for r and z.
    return {
        "ir": {"kernel": w_ir.T, "bias": b_ir + b_hr},
        "iz": {"kernel": w_iz.T, "bias": b_iz + b_hz},
        "in": {"kernel": w_in.T, "bias": b_in},
        "hr": {"kernel": w_hr.T},
        "hz": {"kernel": w_hz.T},
        "hn": {"kernel": w_hn.T, "bias": b_hn},
    }
