from __future__ import annotations

from typing import Any

from . import graphs
from .runtime import Tensor

_GATES = {"GRU": ("rzn", "zrn"), "LSTM": ("ifgo", "iofg")}  # as they arrive, and as ONNX stacks them


def gru_cell(x: Tensor, h: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor) -> Tensor:
    inputs = {"x": x, "h": h, "w_ih": w_ih, "w_hh": w_hh, "b_ih": b_ih, "b_hh": b_hh}
    hidden = w_hh.shape()[-1]
    nodes = f"""
        {" ".join(f"{name}_1 = Unsqueeze({name}, first)" for name in inputs)}
        {_weights("GRU", "w_ih_1", "w_hh_1", "b_ih_1", "b_hh_1")}
        y, state = GRU<hidden_size = {hidden}, linear_before_reset = 1>(x_1, W, R, B, "", h_1)
        result = Squeeze(state, first)
    """
    return graphs.run_one(nodes, first=[0], **inputs)


def gru(h0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    return _layer("GRU", {"h": h0}, **shared)


def lstm(h0: Tensor | None, c0: Tensor | None, **shared: Any) -> dict[str, Tensor]:
    return _layer("LSTM", {"h": h0, "c": c0}, **shared)


def _layer(
    op: str,
    starts: dict[str, Tensor | None],
    x: Tensor,
    lengths: Tensor | None,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor,
    b_hh: Tensor,
    direction: str,
    time_major: bool,
) -> dict[str, Tensor]:
    weights = {"w_ih": w_ih, "w_hh": w_hh, "b_ih": b_ih, "b_hh": b_hh}
    directions, _, hidden = w_hh.shape()
    given = {f"{name}0": start for name, start in starts.items()}
    optional = ", ".join('""' if value is None else name for name, value in {"L": lengths, **given}.items())
    attributes = (
        f'hidden_size = {hidden}, direction = "{direction}"{", linear_before_reset = 1" if op == "GRU" else ""}'
    )
    # The kernel is time-major only, and its Y is [time, direction, batch, hidden].
    nodes = f"""
        {_weights(op, *weights)}
        X = Transpose<perm = {[0, 1, 2] if time_major else [1, 0, 2]}>(x)
        {"" if lengths is None else "L = Cast<to = 6>(lengths)"}
        Y, {", ".join(starts)} = {op}<{attributes}>(X, W, R, B, {optional})
        by_direction = Transpose<perm = {[0, 2, 1, 3] if time_major else [2, 0, 1, 3]}>(Y)
        y = Reshape(by_direction, shape)
    """
    return graphs.run(
        nodes, ["y", *starts], x=x, lengths=lengths, shape=[0, 0, directions * hidden], **given, **weights
    )


def _weights(op: str, *sources: str) -> str:
    """Nodes for W, R and B, from the names of w_ih, w_hh, b_ih and b_hh."""
    given, wanted = _GATES[op]
    reordered = [
        f"""
        {", ".join(f"{name}_{gate}" for gate in given)} = Split<axis = 1, num_outputs = {len(given)}>({source})
        {name} = Concat<axis = 1>({", ".join(f"{name}_{gate}" for gate in wanted)})
        """
        for name, source in zip(("W", "R", "Wb", "Rb"), sources)
    ]
    return "".join(reordered) + "B = Concat<axis = 1>(Wb, Rb)"
