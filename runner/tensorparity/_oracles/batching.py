"""Cuts a user's large arrays into batches of rows, so that the reference never holds all of them at once.

The backend still gets them in one call, because some faults show only at the whole size.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from tensorparity_core.dtypes import Array
from tensorparity_core.expected import Expectation, Expected
from tensorparity_specs import Arithmetic, Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import forward

_BATCH = 2**20  # elements of the rows' inputs and outputs; a reference holds about ten float64 copies of them
_QUICK = 2**14  # elements
_FEWEST = 4  # batches, below which the arguments stay whole


def first_rows(spec: Spec, arguments: Arguments) -> Arguments:
    """The arguments themselves if they are small, and else as many rows as are quick to compute many times over."""
    axes = _batch_axes(spec, arguments)
    size = sum(arguments[name].size for name in axes)
    if size <= _QUICK:
        return arguments
    rows = max(min(arguments[name].shape[axis] for name, axis in axes.items()) * _QUICK // size, 1)
    return {**arguments, **{name: arguments[name].take(range(rows), axis) for name, axis in axes.items()}}


def _batch_axes(spec: Spec, arguments: Arguments) -> dict[str, int]:
    declared = spec.batch_axes(**arguments) if spec.batch_axes else {}
    return {name: axis for name, axis in declared.items() if arguments.get(name) is not None}


def _part(expected: Expected, field: str) -> Array:
    """A mask that one batch needs is spelled out for the others: all is judged there, and nothing is padding."""
    array: Array | None = getattr(expected, field)
    return np.full(expected.value.shape, field == "judged") if array is None else array


class Batches:
    """The arguments of each batch. There is one, unless they are large and their rows are independent."""

    def __init__(self, spec: Spec, arguments: Arguments) -> None:
        self._arguments = arguments
        self._axes = _batch_axes(spec, arguments)
        self._total = min((arguments[name].shape[axis] for name, axis in self._axes.items()), default=1)
        self._output_axes: dict[str, int] = {}
        self._step = self._rows_in_a_batch(spec) if self._total >= _FEWEST else self._total

    @property
    def whole(self) -> bool:
        return self._step >= self._total

    def __iter__(self) -> Iterator[Arguments]:
        if self.whole:
            yield self._arguments
        else:
            yield from (self._rows(start, start + self._step) for start in range(0, self._total, self._step))

    def joined(self, expectations: Iterable[Expectation]) -> Expectation:
        """The expectation for all rows, from that of each batch."""
        parts = [expectation.outputs for expectation in expectations]
        outputs = {}
        for name, first in list(parts[0].items()):
            pieces = [part[name] for part in parts]
            arrays = {
                field: np.concatenate([_part(piece, field) for piece in pieces], self._output_axes[name])
                for field in ("value", "noise", "judged", "padding")
                if any(getattr(piece, field) is not None for piece in pieces)
            }
            outputs[name] = replace(first, **arrays)  # type: ignore[arg-type]
        return Expectation(outputs)

    def _rows_in_a_batch(self, spec: Spec) -> int:
        """Running the reference on one row and on two shows how large a row is, and along which axis outputs grow."""
        first = self._rows(0, 1)
        one, two = (forward(spec.reference, rows)(Arithmetic()) for rows in (first, self._rows(0, 2)))
        for name, output in one.items():
            grown = np.flatnonzero(np.subtract(two[name].shape, output.shape))
            if len(grown) != 1:
                return self._total
            self._output_axes[name] = int(grown[0])
        row_size = sum(first[name].size for name in self._axes) + sum(output.size for output in one.values())
        step = max(_BATCH // max(row_size, 1), 1)
        return step if self._total >= _FEWEST * step else self._total

    def _rows(self, start: int, stop: int) -> Arguments:
        rows = np.arange(start, min(stop, self._total))
        return {
            **self._arguments,
            **{name: self._arguments[name].take(rows, axis) for name, axis in self._axes.items()},
        }
