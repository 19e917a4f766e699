"""What the stages know of a case and of its oracle, be that a spec's reference, a source model or a dump."""

from typing import Protocol

from tensorparity_core.suspects import Hypothesis
from tensorparity_specs import Case
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs


class Oracle(Protocol):
    """Who knows the right answer. Each kind also measures that answer's noise, in a way of its own."""

    def supposed(self, inputs: Arguments, hypothesis: Hypothesis) -> Outputs:
        """The answer under these mistakes, or the right one under none. Nothing, where they make the call raise."""


class RunnableCase(Protocol):
    """A case in one dtype, with its inputs: the unit that gets a result."""

    @property
    def id(self) -> str:
        """It has the form oracle/case/dtype, where the oracle is a spec's name or "model"."""

    @property
    def case(self) -> Case: ...

    @property
    def dtype(self) -> str: ...

    @property
    def tags(self) -> list[str]: ...

    def arguments(self, seed: object) -> Arguments: ...


def oracle_name(case: RunnableCase) -> str:
    """It is the `spec` of the case's results."""
    return case.id.partition("/")[0]
