"""Inputs from the models' own signatures, drawn from the seed."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from tensorparity._subjects.models.binding import is_fixed
from tensorparity._subjects.models.known_names import role
from tensorparity._subjects.process.model import Arrays, Description, Parameter
from tensorparity._workloads.readers.arrays import INPUTS
from tensorparity_core.array_files import Array
from tensorparity_core.errors import UsageError, suggestion

_BATCH, _LENGTH, _IDS = 2, 16, 16
_SIDE, _CHANNELS, _SAMPLES = 224, 3, 16_000


def parse_shapes(assignments: Sequence[str]) -> dict[str, list[int]]:
    shapes = {}
    for assignment in assignments:
        name, _, text = assignment.rpartition("=")
        sizes = re.split(r"\s*[,xX\u00d7]\s*", text.strip(" ()[],"))
        if not name or not all(size.isdecimal() and int(size) for size in sizes):
            raise UsageError(
                f"--shape takes NAME=DIMS, not {assignment!r}. For example: --shape pixel_values=1,3,224,224"
            )
        shapes[name] = list(map(int, sizes))
    return shapes


def draw(
    models: Sequence[Description], shapes: Mapping[str, list[int]], highest: Mapping[str, int], seed: int
) -> Arrays:
    """The names are the source's, which comes first. What a target declares fills in what the source leaves open."""
    signatures = [own for model in models if (own := _wanted(model, shapes))]
    if not signatures and not (shapes and models[0].takes_others):
        raise _unknown("its inputs", "NAME")
    wanted = signatures[0] if signatures else []
    for name in [name for name in shapes if name not in {parameter.name for parameter in wanted}]:
        if not models[0].takes_others:
            names = [parameter.name for parameter in models[0].inputs]
            raise UsageError(f"--shape names {name!r}, which is no input of the source. {suggestion(name, names)}")
        wanted.append(Parameter(name))

    rng, inputs = np.random.default_rng(seed), Arrays()
    for parameter in wanted:
        views = [parameter, *filter(None, (_counterpart(parameter, wanted, other) for other in signatures[1:]))]
        dtypes = [view.dtype for view in views] + [view.example.dtype for view in views if view.example]
        by_name = "int64" if re.search(r"ids|mask|token|length", parameter.name) else "float32"
        dtype = next(filter(None, dtypes), by_name)
        shape = shapes.get(parameter.name) or _shape(views, dtype, inputs, _like(parameter, wanted, shapes))
        if math.prod(shape) > INPUTS.array_elements:
            raise UsageError(f"{parameter.name} {shape} is above the limit of {INPUTS.array_elements:,} elements.")
        highs = [high for view in views for high in (view.high, highest.get(view.name)) if high]
        inputs[parameter.name] = _values(parameter.name, shape, dtype, min(highs, default=_IDS), rng)
    return inputs


def _unknown(what: str, name: str) -> UsageError:
    return UsageError(
        f"No inputs were given, and no model says enough about {what}. "
        f"Add --inputs FILE or --shape {name}=DIMS, or define inputs() in the model's file."
    )


def _wanted(model: Description, shapes: Mapping[str, list[int]]) -> list[Parameter]:
    needed = [p for p in model.inputs if p.required or p.example or p.name in shapes]
    return [p for p in needed if role(p.name) not in ("cache", "steps")]


def _counterpart(parameter: Parameter, own: Sequence[Parameter], other: Sequence[Parameter]) -> Parameter | None:
    named = next((candidate for candidate in other if candidate.name == parameter.name), None)
    mine, theirs = ([p for p in side if not role(p.name)] for side in (own, other))
    return named or (theirs[mine.index(parameter)] if parameter in mine and len(mine) == len(theirs) else None)


def _like(parameter: Parameter, wanted: Sequence[Parameter], shapes: Mapping[str, list[int]]) -> str | None:
    """The input that a mask or a table of positions belongs to."""
    mains = [p.name for p in wanted if not role(p.name)]
    mains.sort(key=lambda name: name.startswith("decoder") != parameter.name.startswith("decoder"))
    return mains[0] if mains and role(parameter.name) else None


def _shape(views: Sequence[Parameter], dtype: str, earlier: Arrays, like: str | None) -> list[int]:
    guess = next((view.example.shape for view in views if view.example), None)
    declared = [view.shape for view in views if view.shape is not None]
    if like in earlier and earlier[like].ndim == 2:
        guess = list(earlier[like].shape)
    if not declared and not guess:
        if "float" in dtype:
            raise _unknown(f"the shape of {views[0].name}", views[0].name)
        guess = [_BATCH, _LENGTH]
    axes = len(declared[0] if declared else guess or ())
    shape = list(guess) if guess and len(guess) == axes else _usual(views[0].name, axes, dtype)
    if earlier and axes:
        shape[0] = next(iter(earlier.values())).shape[:1][0] if next(iter(earlier.values())).ndim else shape[0]
    if declared and guess and axes > 2 and declared[0][-1] == guess[1] != guess[-1] and views[0].shape is None:
        declared = [[own[0], own[-1], *own[1:-1]] for own in declared if len(own) == axes]  # it has channels last
    elif axes == 4 and not guess and declared[0][-1] in (1, _CHANNELS):
        shape[1] = _SIDE
    for own in reversed([own for own in declared if len(own) == axes]):
        if declared[0] is own or all(
            a == b for a, b in zip(own, declared[0], strict=True) if is_fixed(a) and is_fixed(b)
        ):
            shape = [size if is_fixed(size) else free for size, free in zip(own, shape, strict=True)]
    return shape


def _usual(name: str, axes: int, dtype: str) -> list[int]:
    if "float" in dtype and axes == 4:
        return [1, _CHANNELS, _SIDE, _SIDE]
    if "float" in dtype and axes == 2 and re.search(r"values|audio|wave", name):
        return [1, _SAMPLES]
    return [_BATCH, *[_LENGTH] * (axes - 1)][:axes]


def _values(name: str, shape: list[int], dtype: str, high: int, rng: np.random.Generator) -> Array:
    dtype = "float32" if "float" in dtype else dtype
    if "mask" in name:
        return np.full(shape, "padding" not in name, dtype)
    if role(name) == "segments" or "segment" in name:
        return np.zeros(shape, dtype)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1], dtype=dtype), shape).copy()
    if dtype == "float32":
        return np.asarray(rng.standard_normal(shape, np.float32))
    if "length" in name:
        return np.full(shape, _LENGTH, dtype)
    return np.asarray(rng.integers(256 if dtype == "uint8" else 2 if dtype == "bool" else high, size=shape), dtype)
