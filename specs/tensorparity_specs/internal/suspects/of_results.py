"""Families of mistakes in what a port does with a right result: scaled, offset, reversed, reordered or rounded."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorparity_core.dtypes import narrower, round_to
from tensorparity_core.suspects import Constant, Suspect
from tensorparity_specs._spec import Arguments, Spec
from tensorparity_specs.internal.evaluation import SINGLE, named
from tensorparity_specs.internal.suspects.edits import Edit, catalogued
from tensorparity_specs.internal.suspects.of_arguments import TILES
from tensorparity_specs.internal.suspects.of_steps import FACTOR


def suspects(spec: Spec, arguments: Arguments, dtype: str) -> Iterator[Suspect]:
    outputs = named(spec.outputs(**arguments))
    # A later output is computed from an optional one, so changing that one alone imitates no port.
    for name, output in ((name, output) for name, output in outputs.items() if not output.optional):
        suspect = partial(_suspect, name)
        for label in (label for label in output.axes if label != "..."):
            yield suspect("{output}-reversed", partial(_reversed, spec, name, label), axis=label)
        yield suspect("{output}-halves-swapped", _halves_swapped)
        yield suspect("{output}-interleaved", _interleaved)
        for (a, first), (b, second) in itertools.pairwise(enumerate(output.axes) if "..." not in output.axes else ()):
            reshaped = partial(lambda a, b, _, y, __: y.swapaxes(a, b).reshape(y.shape), a, b)
            yield suspect("{output}-reshaped", reshaped, first=first, second=second)
        for tile, flat, kept in itertools.product(TILES[:5], (True, False), (True, False)):
            holds, whose = "holds the input" if kept else "is 0", "the" if flat else "each row's"
            skipped = partial(_tail_skipped, tile, flat, kept)
            yield suspect("{output}-tail-of-{tile}-skipped", skipped, tile=tile, holds=holds, whose=whose)
        if not spec.exact:
            for other in narrower(dtype):
                narrow = partial(lambda other, _, y, __: round_to(other, y), other)
                yield suspect("{output}-in-{dtype}", narrow, rounds=True, dtype=other)
            yield suspect("{output}-scaled", lambda factor, y, _: y * factor, constant=FACTOR)
            yield suspect("{output}-offset", lambda offset, y, _: y + offset, constant=Constant(0.0))


def _suspect(output: str, name: str, change: Callable[..., Any], rounds: bool = False, **details: Any) -> Suspect:
    edit = Edit(results=lambda value, outputs, given: {output: change(value, outputs[output], given)}, rounds=rounds)
    word, subject = ("result", "The result") if output == SINGLE else (output, output)
    return catalogued(name, edit, output, output=word, subject=subject, **details)


def _reversed(spec: Spec, output: str, label: str, _: Any, values: Any, arguments: Arguments) -> Any:
    axes = list(named(spec.outputs(**arguments))[output].axes)
    at = axes.index(label)
    return np.flip(values, at - len(axes) if "..." in axes[:at] else at)


def _halves_swapped(_: Any, values: Any, __: Arguments) -> Any:
    return np.roll(values, values.shape[-1] // 2, axis=-1)


def _interleaved(_: Any, values: Any, __: Arguments) -> Any:
    return np.stack(np.split(values, 2, axis=-1), axis=-1).reshape(values.shape)


def _tail_skipped(tile: int, flat: bool, kept: bool, _: Any, values: Any, arguments: Arguments) -> Any:
    rows = values.reshape(-1, values.size if flat else values.shape[-1])
    before = np.reshape(next(iter(arguments.values())), rows.shape) if kept else np.zeros_like(rows)
    return np.where(np.arange(rows.shape[1]) < rows.shape[1] // tile * tile, rows, before).reshape(values.shape)
