"""One answer of a backend, and whether a hypothesis accounts for it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tensorparity._causes.search import miss
from tensorparity._causes.search.budget import Budget
from tensorparity._causes.search.miss import HOPELESS, Miss
from tensorparity._causes.specs.causes import MATCH, AnsweredCall
from tensorparity._judge.comparison import distance
from tensorparity_core.expected import THRESHOLD, Expectation, widen
from tensorparity_core.suspects import Hypothesis
from tensorparity_specs.internal.evaluation import Outputs
from tensorparity_specs.internal.suite import Instance

_NOISIER = 6  # times the reference's noise, from which an unstable formula shows
_QUIETEST = 0.03  # of an unstable formula's noise: a lucky rounding leaves no less


def _lenient(hypothesis: Hypothesis) -> Hypothesis:
    return tuple(suspect for suspect in hypothesis if suspect.edit.mistake and suspect.edit.mistake.nan_is_open)


def is_unstable(hypothesis: Hypothesis) -> bool:
    return any(suspect.edit.mistake and suspect.edit.mistake.unstable for suspect in hypothesis)


@dataclass(frozen=True, eq=False)
class CaseExperiment:
    answered: AnsweredCall
    budget: Budget
    instance: Instance | None = None  # the suite's case, if it is one
    _fits: dict[Hypothesis, bool] = field(default_factory=dict)

    @cached_property
    def ratio(self) -> float:
        return distance(self.answered.expectation, self.answered.outputs)

    @property
    def wrong(self) -> bool:
        return self.ratio > THRESHOLD

    @property
    def extreme(self) -> bool:
        """Its values are far out, where a second defect may show."""
        return bool(self.instance and "values" in self.instance.case.options)

    def values(self, hypothesis: Hypothesis) -> Outputs | None:
        """None where a backend with these mistakes would have raised."""
        self.budget.check()
        if not hypothesis:
            return self.answered.right
        return self.answered.oracle.supposed(self.answered.arguments, hypothesis) or None

    def miss(self, hypothesis: Hypothesis) -> Miss:
        return self._between(hypothesis, self.values(hypothesis), self.answered.outputs)

    def shows(self, hypothesis: Hypothesis) -> bool:
        """Whether a backend with these mistakes would clearly fail here."""
        values = self.values(hypothesis)
        return values is not None and self._between(hypothesis, values, self.answered.right).ratio > 2 * THRESHOLD

    def fits(self, hypothesis: Hypothesis) -> bool:
        """Whether the answer, right or wrong, is the one that these mistakes give."""
        if hypothesis not in self._fits:
            self._fits[hypothesis] = self._accounts_for(hypothesis)
        return self._fits[hypothesis]

    def is_as_noisy_as(self, hypothesis: Hypothesis) -> bool | None:
        """Whether the error has the size that an unstable formula predicts. None where it predicts none."""
        if (variant := self._with_its_noise(hypothesis)) is None:
            return None
        pairs = [(e.noise, self.answered.expectation.outputs[name].noise) for name, e in variant.outputs.items()]
        gains = [np.median(a / b) for a, b in pairs if a is not None and b is not None and a.shape == b.shape]
        gain = max(gains, default=1)
        if not _NOISIER < gain < 1e12:
            return None
        return bool(_QUIETEST <= distance(variant, self.answered.outputs) <= THRESHOLD and self.ratio > _NOISIER / 2)

    def _between(self, hypothesis: Hypothesis, values: Outputs | None, answer: Outputs) -> Miss:
        if values is None:
            return HOPELESS
        # Only the NaN of these mistakes is open. That of another one would let the two match any answer.
        lenient = _lenient(hypothesis)
        alone = values if lenient == hypothesis else self.values(lenient)
        for name, own in alone.items() if lenient and alone else ():
            if name in answer and own.shape == values[name].shape == answer[name].shape:
                values = {**values, name: np.where(np.isnan(own), widen(answer[name]), values[name])}
        expected = self.answered.expectation.outputs
        with np.errstate(all="ignore"):
            return miss.between((expected[name], values.get(name), answer[name]) for name in self.answered.right)

    def _accounts_for(self, hypothesis: Hypothesis) -> bool:
        left = self.miss(hypothesis)
        if left.ratio <= THRESHOLD and (not self.wrong or left.ratio < self.ratio / 2):
            return True
        if not hypothesis or left.errors is None:
            return False
        if any(suspect.edit.rounds for suspect in hypothesis) and left.ratio < math.inf:
            return bool(np.abs(left.errors).sum() < 0.1 * np.abs(np.asarray(self.miss(()).errors)).sum())
        if not (is_unstable(hypothesis) or (self.wrong and left.score < self.miss(()).score / 2)):
            return False
        variant = self._with_its_noise(hypothesis)  # a mistake can make its results far larger, and so noisier
        if variant is None:
            return False
        if is_unstable(hypothesis):
            return distance(_where_bounded(variant), self.answered.outputs) <= THRESHOLD
        judged = _where_bounded(variant, np.inf) if _lenient(hypothesis) == hypothesis else variant
        return distance(judged, self.answered.outputs) <= MATCH < distance(variant, self.answered.right)

    def _with_its_noise(self, hypothesis: Hypothesis) -> Expectation | None:
        if self.values(hypothesis) is None:
            return None
        answered = self.answered
        variant = answered.oracle.expect_mistake(
            answered.oracle.as_mistake(hypothesis), answered.arguments, answered.dtype, {}
        )
        return Expectation({name: expected for name, expected in variant.outputs.items() if name in answered.right})


def _where_bounded(variant: Expectation, share: float = 0.1) -> Expectation:
    """Where the values are NaN, or the noise is this share of them, anything can come."""
    outputs = {}
    for name, expected in variant.outputs.items():
        if expected.noise is not None and expected.value.size:
            bounded = (expected.noise < share * np.nanmax(np.abs(expected.value))) & ~np.isnan(expected.value)
            expected = replace(expected, judged=bounded if expected.judged is None else bounded & expected.judged)
        outputs[name] = expected
    return Expectation(outputs)
