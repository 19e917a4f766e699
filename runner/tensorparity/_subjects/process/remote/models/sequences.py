"""Feeds a model a sequence in pieces and joins its outputs, or feeds it the whole and traces one piece's share."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Callable, NamedTuple

import numpy as np

from .contract import LoadedModel
from .opening import OpenModel, parameters
from .recorder import Recorder

Step = Callable[[dict[str, Any]], Any]


class Feeding(NamedTuple):
    """The sequence's length is the size of no other axis, so whatever has an axis of that size goes by position."""

    pieces: Sequence[int]  # their lengths
    kept: Sequence[int] | None = None  # the positions whose outputs are returned; None is all of them
    after: int = 0  # another sequence comes first: this one, rolled by so many positions
    watched: int | None = None  # the piece that a trace shows; None is the last one, or all of a whole sequence
    whole: bool = False  # the model gets it in one call

    @property
    def starts(self) -> list[int]:
        """Of each piece, and of what would follow the last."""
        return [0, *itertools.accumulate(self.pieces)]

    @property
    def length(self) -> int:
        return sum(self.pieces)

    def cut(self, outputs: dict[str, tuple[Any, str]]) -> dict[str, tuple[Any, str]]:
        """Of a whole sequence's outputs, those that go by position, at the kept ones."""
        lengths = (self.length,), (len(self.kept or range(self.length)),)
        along = {name: pair for name, pair in outputs.items() if pair[0].shape[1:2] in lengths}
        return {name: (self.at_kept(array, 0, self.length), dtype) for name, (array, dtype) in along.items()}

    def kept_in(self, start: int, stop: int) -> list[int]:
        """Counted from the start."""
        return [position - start for position in self.kept or range(stop) if start <= position < stop]

    def at_kept(self, array: Any, start: int, stop: int) -> Any:
        """The model may have left the others out already."""
        return array[:, self.kept_in(start, stop)] if self.kept and array.shape[1] == stop - start else array


class Fed:
    """The model as the questions see it. All but its call and its tracing are the model's own."""

    def __init__(self, opened: OpenModel, feeding: Feeding) -> None:
        self._opened, self.feeding = opened, feeding
        self._recorder: Recorder | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened.model, name)

    def __call__(self, inputs: dict[str, Any]) -> Any:
        if self.feeding.whole:
            with self._only_at_kept(0, self.feeding.length):
                return self._opened.model(inputs)
        if self.feeding.after:
            earlier = {name: np.roll(array, self.feeding.after, self._axis(array)) for name, array in inputs.items()}
            self._in_pieces(earlier, None)
        answers = self._in_pieces(inputs, self._recorder)
        alike = [name for name in answers[0] if len({_but_length(own.get(name)) for own in answers}) == 1]
        return {name: np.concatenate([own[name] for own in answers], axis=1) for name in alike}

    @contextmanager
    def tracing(self, recorder: Recorder) -> Iterator[None]:
        feeding = self.feeding
        if not feeding.whole:
            self._recorder = recorder
            yield
            return
        recorder.pieces = feeding.pieces
        recorder.shown = recorder.shown if feeding.watched is None else self._in_the_watched_piece
        with self._opened.model.tracing(recorder):
            yield

    def _in_pieces(self, inputs: dict[str, Any], recorder: Recorder | None) -> list[dict[str, Any]]:
        feeding, step, answers = self.feeding, _start(self._opened), []
        watched = len(feeding.pieces) - 1 if feeding.watched is None else feeding.watched
        for number, (start, stop) in enumerate(zip(feeding.starts, feeding.starts[1:])):
            piece = {name: self._between(array, start, stop) for name, array in inputs.items()}
            with ExitStack() as stack:
                if recorder and number == watched:
                    recorder.expect(piece)
                    stack.enter_context(self._opened.model.tracing(recorder))
                stack.enter_context(self._only_at_kept(start, stop))
                result = step(piece)
            outputs = self._opened.reader.outputs(result).items()
            if stop - start > 1 and not feeding.kept and all(array.shape[1:2] == (1,) for _, (array, _) in outputs):
                raise ValueError(f"it returns one position for a piece of {stop - start}. Return the outputs of all")
            answers.append(
                {name: feeding.at_kept(array, start, stop) for name, (array, _) in outputs if array.ndim > 1}
            )
        return answers

    def _only_at_kept(self, start: int, stop: int) -> AbstractContextManager[Any]:
        """So that memory does not grow with the length times the vocabulary."""
        model: LoadedModel = self._opened.model
        return model.only_at(self.feeding.kept_in(start, stop)) if self.feeding.kept else nullcontext()

    def _axis(self, array: Any) -> int | None:
        """That of its positions, if it has any."""
        axis = min(array.ndim - 1, 1)
        return axis if array.size and array.shape[axis : axis + 1] == (self.feeding.length,) else None

    def _between(self, array: Any, start: int, stop: int) -> Any:
        axis = self._axis(array)
        return array.copy() if axis is None else array.take(range(start, stop), axis)

    def _in_the_watched_piece(self, array: Any) -> Any:
        """A batch's rows may have been flattened into the positions."""
        length, number = self.feeding.length, self.feeding.watched or 0
        sizes = [size for size in array.shape if size == length] or [s for s in array.shape if s and not s % length]
        if not sizes:
            return array
        places = np.arange(sizes[0]).reshape(-1, length)[:, slice(*self.feeding.starts[number : number + 2])]
        return array.take(places.ravel(), array.shape.index(sizes[0]))


def _but_length(array: Any) -> Any:
    return None if array is None else (len(array), *array.shape[2:])


def _start(opened: OpenModel) -> Step:
    """The file's own way comes before the loader's."""
    own = getattr(opened.file, "start_sequence", None)
    if own is None:
        return opened.model.start_sequence()  # type: ignore[no-any-return]
    function = own(opened.made)
    if not callable(function):
        raise TypeError("start_sequence(model) must return a function that takes each piece")
    named, takes_others = parameters(function)

    def step(piece: dict[str, Any]) -> Any:
        taken = {name: array for name, array in piece.items() if takes_others or name in (p["name"] for p in named)}
        for name in piece.keys() - taken.keys():
            if "mask" in name and np.unique(piece[name]).size > 1:
                raise NotImplementedError(f"the function from its start_sequence takes no {name}")
        return opened.model.call_like(function, taken)

    return step
