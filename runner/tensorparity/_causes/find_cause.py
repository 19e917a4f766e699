"""The one search for a cause. An oracle's experiments supply the candidates, and the way to try them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

from tensorparity._causes.search import beam, naming
from tensorparity._causes.search.budget import Budget, Spent
from tensorparity._judge.outcome import Diagnosis
from tensorparity._subjects.process.model import Failed
from tensorparity_core.suspects import Hypothesis


class Experiments(ABC):
    """What can be tried on one wrong answer. Trying raises Spent, Failed and Died."""

    subject: str  # for the line that shows progress
    given: Hypothesis = ()  # what is known to be wrong already, and is named with whatever is found

    @abstractmethod
    def candidates(self) -> Iterator[Hypothesis]:
        """The likeliest first. Each one that does not stand may guide the next."""

    @abstractmethod
    def stands(self, hypothesis: Hypothesis) -> bool:
        """Whether these mistakes reproduce the answer, by every test that a cause must pass."""

    def does_as_well(self, part: Hypothesis, whole: Hypothesis) -> bool:
        """Whether a part of a hypothesis that stands is enough."""
        return self.stands(part)

    @abstractmethod
    def conclude(self, found: Hypothesis) -> list[str]:
        """Keeps what later failures can build on, and returns the clues. `found` is empty where nothing stands."""

    def advised(self, known: Diagnosis, cut_short: list[str]) -> Diagnosis | None:
        """The diagnosis with a better fix, from experiments that seek the remedy for a known cause."""
        return None

    def amended(self, known: Diagnosis, found: Hypothesis) -> Diagnosis:
        """What was known before, in the light of a cause."""
        return known


def search(experiments: Experiments) -> Hypothesis:
    """The first candidate that stands, without the mistakes that it does not need."""
    found = next(filter(experiments.stands, experiments.candidates()), ())
    return beam.needed(found, experiments.does_as_well)


def find_cause(experiments: Experiments, known: Diagnosis, budget: Budget) -> Diagnosis:
    """Adds a cause to what is known, or else clues. Raises Died."""
    found, cut_short = Hypothesis(), []
    try:
        with budget.spending(experiments.subject):
            found = search(experiments)
    except Spent:
        cut_short.append(budget.remark)
    except Failed as failure:
        cut_short.append(f"The search for a cause was cut short: {failure}.")
    if advised := experiments.advised(known, cut_short):
        return advised
    known = experiments.amended(known, found) if found else known
    clues = [*known.clues, *experiments.conclude(found)]
    if found and known.cause:  # a lower precision was recognised already, and this says in which step
        return replace(known, clues=[naming.explanation(found).summary])
    if found:
        return naming.named((*found, *experiments.given), replace(known, clues=clues))
    return known if known.cause else replace(known, clues=[*clues, *cut_short])
