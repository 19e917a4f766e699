"""A comparison's cases: each set of inputs, in each dtype and mode."""

from dataclasses import dataclass
from functools import cached_property

from tensorparity._oracles import drawing
from tensorparity._subjects.process.model import Arrays
from tensorparity._subjects.process.remote.models.backward import Backward
from tensorparity._subjects.process.remote.models.layouts import Layout
from tensorparity._subjects.process.remote.models.sequences import Feeding
from tensorparity._subjects.variant import EAGER
from tensorparity_reports.results.compared import COMPILED, MODEL
from tensorparity_reports.results.model import DIGEST_TAG, OWN_INPUTS
from tensorparity_specs import Case

FIRST = "inputs"  # the name of the user's first inputs


@dataclass(frozen=True)
class ModelCase:
    inputs: str  # the name of its set of inputs
    values: Arrays
    dtype: str
    mode: str
    derived: bool = False  # we made its inputs from the user's, so a target need not take them
    feeding: Feeding | None = None  # the pieces in which a target gets them
    layout: Layout | None = None  # in which a target gets them
    backward: Backward | None = None  # under the source's names; its values then hold the upstream gradients too
    after: str | None = None  # the name of the inputs whose outputs those gradients are of

    @cached_property
    def case(self) -> Case:
        return Case(self.inputs if self.mode == EAGER else f"{self.inputs}{COMPILED}")

    @property
    def variation(self) -> str:
        return self.after or self.inputs

    @property
    def id(self) -> str:
        return f"{MODEL}/{self.case.name}/{self.dtype}"

    @cached_property
    def tags(self) -> list[str]:
        return sorted([f"{DIGEST_TAG}{drawing.digest(self.values)[:12]}", "derived" if self.derived else OWN_INPUTS])

    def arguments(self, seed: object) -> Arrays:
        return self.values
