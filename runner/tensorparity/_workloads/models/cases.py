"""A comparison's cases: each set of inputs, in each dtype and mode."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tensorparity._oracles import drawing
from tensorparity._subjects.process.model import Arrays
from tensorparity._subjects.variant import EAGER
from tensorparity_reports.results.compared import COMPILED, MODEL
from tensorparity_reports.results.model import DIGEST_TAG, OWN_INPUTS
from tensorparity_specs import Case, Spec
from tensorparity_specs.internal.suite import Given


def _never(*_: Any, **__: Any) -> Any:
    raise TypeError("a model's inputs and answers come from the source, not from a spec")


# It gives the results their `spec`. It is not registered, so no backend is asked for it.
SPEC = Spec(
    name=MODEL,
    family=MODEL,
    summary="A whole model, against the source that it was ported from",
    inputs=_never,
    reference=_never,
    outputs=_never,
    cases=(),
)


@dataclass(frozen=True, kw_only=True)
class ModelCase(Given):
    inputs: str  # the name of its set of inputs
    mode: str
    derived: bool  # we made its inputs from the user's, so a target need not take them

    @cached_property
    def tags(self) -> list[str]:
        return sorted([*self.case.tags, "derived" if self.derived else OWN_INPUTS])


def case(name: str, inputs: Arrays, dtype: str, mode: str, derived: bool) -> ModelCase:
    named = Case(name if mode == EAGER else f"{name}{COMPILED}", tags=[f"{DIGEST_TAG}{drawing.digest(inputs)[:12]}"])
    return ModelCase(SPEC, named, dtype, values=inputs, inputs=name, mode=mode, derived=derived)
