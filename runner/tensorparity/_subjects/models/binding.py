"""Gives a model the inputs under its own names and dtypes, and fills in those that only an export asks for."""

import re
from dataclasses import dataclass, field
from typing import TypeGuard

import numpy as np

from tensorparity._subjects.models.known_names import role
from tensorparity._subjects.process.model import Arrays, Axis, Description, Parameter
from tensorparity._subjects.process.remote.models.backward import UPSTREAM
from tensorparity_core.array_files import Array
from tensorparity_core.errors import suggestion
from tensorparity_core.text import listed

_STRUCTURAL = re.compile(r"mask|position|type|segment|length|padding")


class Misfit(Exception):
    """The inputs do not suit the model. The message goes on from the model's name."""


@dataclass
class Binding:
    feeds: Arrays = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # each goes on from the model's name
    names: dict[str, str] = field(default_factory=dict)  # its own for each input that it takes
    dropped: list[str] = field(default_factory=list)
    channels: tuple[int, int] | None = None  # the axis that was moved to suit it, and where to


def is_structural(name: str) -> bool:
    """Whether an input describes the rows, and is no content."""
    return bool(_STRUCTURAL.search(name))


def first_row(inputs: Arrays) -> Arrays | None:
    """None where there is no more than that."""
    batch = next((len(array) for name, array in inputs.items() if array.ndim and not is_structural(name)), 1)
    return {name: a[:1] if a.shape[:1] == (batch,) else a for name, a in inputs.items()} if batch > 1 else None


def describe(inputs: Arrays) -> str:
    return listed((f"{name} {list(array.shape)}" for name, array in inputs.items()), 6)


def bind(model: Description, inputs: Arrays, strict: bool) -> Binding:
    """By name, and else by order. `strict` is for the model whose names the inputs are meant to have."""
    inputs = {name: array for name, array in inputs.items() if not name.startswith(UPSTREAM)}
    declared = {parameter.name: parameter for parameter in model.inputs}
    names = {name: name for name in inputs if name in declared}
    spare = [name for name in inputs if name not in declared]
    missing = [p for p in model.inputs if p.required and p.name not in inputs]
    binding = Binding()
    for wanted in (missing, [p for p in missing if not role(p.name)]):
        offered = spare if len(spare) == len(wanted) else [name for name in spare if not role(name)]
        if wanted and len(wanted) == len(offered) and (not strict or all(p.loose for p in wanted)):
            names |= dict(zip(offered, [p.name for p in wanted], strict=True))
            if len(wanted) > 1:
                pairs = listed((f"{name} as {names[name]}" for name in offered), 8)
                binding.notes.append(f"has other names for the inputs, and got them in order: {pairs}.")
            break
    binding.dropped = [name for name in inputs if name not in names]
    if model.takes_others:
        names, binding.dropped = names | {name: name for name in binding.dropped}, []
    if binding.dropped and (strict or not names):
        raise Misfit(f"has no input named {binding.dropped[0]!r}. {suggestion(binding.dropped[0], declared)}")
    if binding.dropped:
        binding.notes.append(f"does not take {listed(binding.dropped)}, and ran without.")

    binding.names = names
    for name, own in names.items():
        parameter = declared.get(own, Parameter(own))
        binding.feeds[own] = _typed(parameter, _shaped(parameter, inputs[name], binding, strict))
    filled = {p.name: _filled(p, binding.feeds) for p in missing if p.name not in binding.feeds}
    if filled:
        kinds = ("an empty cache" if role(name) == "cache" else name for name in filled)
        binding.notes.append(f"also needs {listed(kinds)}, which had to be filled in.")
    if "cache" in map(role, filled) and "start_sequence" not in model.abilities:
        binding.notes.append("has a cache that cannot be driven, so its later decoding steps are unchecked.")
    binding.feeds |= filled
    return binding


def _fits(parameter: Parameter, shape: tuple[int, ...]) -> bool:
    if parameter.shape is None:
        return True
    sizes = zip(parameter.shape, shape, strict=False)
    return len(shape) == len(parameter.shape) and all(_takes(own, size) for own, size in sizes)


def _takes(axis: Axis, size: int) -> bool:
    return size in range(*axis) if isinstance(axis, tuple) else axis == size or not is_fixed(axis)


def unequal_axes(model: Description, feeds: Arrays) -> str | None:
    """An input that has one name for two axes, whose sizes differ here."""
    for parameter in (parameter for parameter in model.inputs if parameter.name in feeds):
        axes = zip(parameter.shape or (), feeds[parameter.name].shape, strict=False)
        named = {(axis, size) for axis, size in axes if isinstance(axis, str) and axis.isidentifier()}
        if len(named) > len(dict(named)):
            return parameter.name
    return None


def is_fixed(size: Axis) -> TypeGuard[int]:
    return isinstance(size, int) and size >= 0


def _shaped(parameter: Parameter, array: Array, binding: Binding, strict: bool) -> Array:
    if _fits(parameter, array.shape):
        return array
    for move in ((1, -1), (-1, 1)) if array.ndim > 2 and not strict else ():
        if _fits(parameter, (moved := np.moveaxis(array, *move)).shape):
            binding.channels = move
            binding.notes.append(f"takes its channels {'last' if move[0] == 1 else 'first'}, so they were moved there.")
            return np.ascontiguousarray(moved)
    shape = ", ".join(map(_axis_text, parameter.shape or ()))
    raise Misfit(f"takes {parameter.name} in the shape [{shape}], not {list(array.shape)}.")


def _axis_text(axis: Axis) -> str:
    return str(axis if is_fixed(axis) else range(*axis) if isinstance(axis, tuple) else "any")


def _typed(parameter: Parameter, array: Array) -> Array:
    dtype = parameter.dtype
    if dtype is None or dtype == array.dtype.name:
        return array
    if ("float" in dtype) != (array.dtype.kind == "f") and not _is_mask(array):
        raise Misfit(f"takes {parameter.name} as {dtype}, not {array.dtype.name}.")
    return array.astype(_carrier(dtype))


def _is_mask(array: Array) -> bool:
    return bool(np.isin(array, (0, 1)).all())


def _carrier(dtype: str) -> str:
    return "float32" if dtype == "bfloat16" else dtype


def _filled(parameter: Parameter, feeds: Arrays) -> Array:
    """The value that says "nothing special": no cache, one segment, positions from 0, no padding."""
    name, dtype = parameter.name, _carrier(parameter.dtype or "int64")
    tables = [key for key, array in feeds.items() if array.ndim == 2 and array.dtype.kind in "iu"]
    tables.sort(key=lambda key: key.startswith("decoder") != name.startswith("decoder"))
    if not (role(name) and tables) or (role(name) == "cache" and parameter.shape is None):
        raise Misfit(f"needs an input named {name!r}, and the inputs are {listed(feeds, 8) or 'none'}.")
    batch, length = feeds[tables[0]].shape
    if role(name) == "steps":
        return np.arange(length, dtype=dtype)
    if role(name) == "cache":
        free = iter([batch])
        return np.zeros([size if is_fixed(size) else next(free, 0) for size in parameter.shape or ()], dtype)
    if role(name) == "positions":
        return np.tile(np.arange(length, dtype=dtype), (batch, 1))
    return np.full((batch, length), role(name) == "mask", dtype)
