"""Finds a known mistake whose effect is smaller than the rounding noise, by its direction.

The answer's error is projected on the change that the mistake would make: 0 means absent, and 1 present. Rounding
errors are correlated, so the uncertainty is taken from how the projection scatters over rows and over fresh inputs.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tensorparity._oracles.oracle import Oracle
from tensorparity_core.array_files import Array
from tensorparity_core.expected import Expectation, widen
from tensorparity_core.suspects import Hypothesis, Suspect
from tensorparity_specs.internal import Arguments

Outputs = Mapping[str, Array]

_FAINTEST = 0.1  # of the error that is left; a bias in the rounding could imitate a smaller effect
_SLACK = 0.3  # around a projection of 1
_SIGNIFICANT = 7.0  # standard errors from 0
_FEWEST_DRAWS = 6
_ALIKE = 0.7  # the cosine from which two directions are about the same


@dataclass(frozen=True)
class DrawnAnswer:
    """One set of inputs: the answer, the right one, and what gives the answer under a suspect."""

    answer: Outputs
    right: Outputs
    supposed: Callable[[Suspect], Outputs]

    @classmethod
    def of(
        cls, oracle: Oracle, inputs: Arguments, answer: Outputs, part: Callable[[Outputs], Outputs] = dict
    ) -> "DrawnAnswer":
        """`part` picks the elements that are used."""
        right = oracle.supposed(inputs, ())
        return cls(part(answer), part(right), lambda suspect: part(oracle.supposed(inputs, (suspect,))))


@dataclass
class _Tally:
    products: list[Array] = field(default_factory=list)  # by draw and row: error times direction
    squares: list[Array] = field(default_factory=list)  # likewise, of the direction
    direction: Array = field(default_factory=lambda: np.zeros(0))  # in the first draw
    effect: float = 0.0  # beside the error that it leaves
    is_gain: bool = False  # it does little but scale the output, by less than the noise

    def add(self, error: list[Array], direction: list[Array], right: list[Array]) -> None:
        self.products.append(np.concatenate([np.vecdot(e, d) for e, d in zip(error, direction, strict=True)]))
        self.squares.append(np.concatenate([np.vecdot(d, d) for d in direction]))
        if len(self.products) == 1 and self.squares[0].any():
            e, d, signal = (np.concatenate([part.ravel() for part in parts]) for parts in (error, direction, right))
            self.direction = d
            self.effect = math.sqrt(np.sum(d**4) / max(np.sum((d * (e - self.estimate()[0] * d)) ** 2), 1e-300))
            self.is_gain = abs(_cosine(d, signal)) > _ALIKE and np.sum(d**4) < d @ d

    def estimate(self, draws: Sequence[int] | None = None) -> tuple[float, float]:
        """The projection and its standard error: by rows or by draws, whichever is larger."""
        chosen = range(len(self.products)) if draws is None else draws
        products, squares = ([part[n] for n in chosen] for part in (self.products, self.squares))
        total = sum(map(np.sum, squares))
        if not total:
            return 0.0, math.inf
        share = sum(map(np.sum, products)) / total
        left = [p - share * s for p, s in zip(products, squares, strict=True)]
        errors = [_spread(np.concatenate(left), np.concatenate(squares))]
        if len(left) > 2:
            errors.append(_spread(np.array([*map(np.sum, left)]), np.array([*map(np.sum, squares)])))
        return float(share), max(errors)

    @property
    def is_excluded(self) -> bool:
        share, error = self.estimate()
        return abs(share - 1) > _SLACK + 3 * error

    @property
    def is_shown(self) -> bool:
        share, error = self.estimate()
        return len(self.products) >= _FEWEST_DRAWS and abs(share - 1) <= _SLACK and share > _SIGNIFICANT * error

    @property
    def follows_its_size(self) -> bool:
        """A constant that was rounded is a gain too, but one that stays the same where the mistake's effect grows."""
        sizes = [float(squares.sum()) for squares in self.squares]
        order = list(np.argsort(sizes))
        halves = [self.estimate(half) for half in (order[: len(order) // 2], order[len(order) // 2 :])]
        return max(sizes) > 4 * min(sizes) and all(abs(share - 1) <= _SLACK + error for share, error in halves)


def present(suspects: Sequence[Suspect], noise: Expectation, draws: Iterator[DrawnAnswer], most: int) -> Hypothesis:
    """Those that show in up to `most` draws, and then in as many fresh ones."""
    first = _shown(suspects, noise, draws, most)
    again = _shown(list(first), noise, draws, most)
    ranked = sorted(again, key=lambda suspect: abs(first[suspect].estimate()[0] + again[suspect].estimate()[0] - 2))
    kept: list[Suspect] = []
    for suspect in ranked:
        if all(abs(_cosine(again[suspect].direction, again[other].direction)) < _ALIKE for other in kept):
            kept.append(suspect)
    return tuple(kept)


def measured(noise: Sequence[Expectation], draws: Sequence[DrawnAnswer], suspect: Suspect) -> tuple[float, float]:
    """Over draws that each have their own noise. Returns it with its standard error."""
    tally = _Tally()
    for own, draw in zip(noise, draws, strict=True):
        _add(tally, suspect, own, draw)
    return tally.estimate()


def _shown(
    suspects: Sequence[Suspect], noise: Expectation, draws: Iterator[DrawnAnswer], most: int
) -> dict[Suspect, _Tally]:
    waiting, shown = {suspect: _Tally() for suspect in suspects}, {}
    for draw in itertools.islice(draws, most if waiting else 0):
        for suspect, tally in list(waiting.items()):
            _add(tally, suspect, noise, draw)
            error = tally.estimate()[1] * math.sqrt(len(tally.products) / most)  # as it would be in the end
            hopeless = error > 2 / _SIGNIFICANT and (len(tally.products) > 2 or error < math.inf)
            if tally.is_shown and (not tally.is_gain or tally.follows_its_size):
                shown[suspect] = waiting.pop(suspect)
            elif tally.effect < _FAINTEST or tally.is_excluded or hopeless:
                del waiting[suspect]
        if not waiting:
            break
    return shown


def _add(tally: _Tally, suspect: Suspect, noise: Expectation, draw: DrawnAnswer) -> None:
    supposed = draw.supposed(suspect)
    error, direction, right = list[Array](), list[Array](), list[Array]()
    for name, expected in noise.outputs.items():
        arrays = [outputs.get(name) for outputs in (draw.right, draw.answer, supposed)]
        if expected.noise is None or any(a is None or a.shape != expected.value.shape or not a.size for a in arrays):
            continue
        with np.errstate(all="ignore"):
            base, answer, changed = (widen(np.atleast_1d(np.asarray(array))) / expected.noise for array in arrays)
            counted = np.isfinite(base + answer + changed) & (True if expected.judged is None else expected.judged)
            for parts, values in ((error, answer - base), (direction, changed - base), (right, base)):
                parts.append(np.where(counted, values, 0.0).reshape(-1, base.shape[-1]))
    if error:
        tally.add(error, direction, right)


def _spread(left: Array, squares: Array) -> float:
    """The standard error from independent parts. A few parts understate it, and one says nothing."""
    parts = squares.sum() ** 2 / (squares @ squares)
    return float(np.linalg.norm(left) / squares.sum() * (parts + 1) / (parts - 1)) if parts > 1.5 else math.inf


def _cosine(a: Array, b: Array) -> float:
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-300))
