"""Names for the parts of a reference, so that the search for a cause can change one of them.

A part answers to its whole name and to its last word, so that "gate" changes the reset gate and the update gate alike.
"""

from collections.abc import Callable
from typing import Any

from tensorparity_specs._arithmetic import Arithmetic, Value

STEP, CONSTANT, ACTIVATION, AXIS = "step", "constant", "activation", "axis"


def step(fp: Arithmetic, name: str, x: Value) -> Value:
    """A result on the way, which a port may round or scale."""
    edit = _edit(fp, STEP, name)
    return edit(x) if edit else x


def constant(fp: Arithmetic, name: str, value: float) -> float:
    edit = _edit(fp, CONSTANT, name)
    return float(edit(value)) if edit else value


def activation(fp: Arithmetic, name: str, function: Callable[[Value], Value], x: Value) -> Value:
    edit = _edit(fp, ACTIVATION, name)
    return edit(fp, function, x) if edit else function(x)


def along(fp: Arithmetic, name: str, function: Callable[[Value], Value], x: Value, axes: str) -> Value:
    """A function over the last axis that keeps the shape. `axes` names the last few, as in "heads queries keys"."""
    edit = _edit(fp, AXIS, name)
    return edit(function, x, axes) if edit else function(x)


def _edit(fp: Arithmetic, kind: str, name: str) -> Any:
    return fp._edits and (fp._edits.get((kind, name)) or fp._edits.get((kind, name.rpartition(" ")[2])))
