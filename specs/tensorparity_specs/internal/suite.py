"""A spec's cases, one per dtype, with their ids and inputs."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tensorparity_specs._draw import Draw, generator
from tensorparity_specs._spec import Arguments, Case, Spec


@dataclass(frozen=True)
class Instance:
    """A case in one dtype: the unit that gets a result."""

    spec: Spec
    case: Case
    dtype: str
    repeated: bool = False  # called twice, to catch answers that change

    @cached_property
    def id(self) -> str:
        return f"{self.spec.name}/{self.case.name}/{self.dtype}"

    @cached_property
    def tags(self) -> list[str]:
        derived = self.spec.tags(**self.case.options) if self.spec.tags else ()
        return sorted({*self.case.tags, *derived, *(["repeated"] if self.repeated else [])})

    @property
    def options(self) -> dict[str, Any]:
        """The case's, with the defaults that it leaves to its spec."""
        parameters = inspect.signature(self.spec.inputs).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty} | dict(self.case.options)

    @property
    def differentiates(self) -> bool:
        """Whether the backend is asked for gradients instead of outputs."""
        return self.case.kind == "gradient" or self.case.of_gradient

    def unedited(self, seed: object) -> Arguments:
        """The arguments before the case's edit. For an invalid case they are its valid twin."""
        rng = generator(seed, self.spec.name, self.case.name)
        return self.spec.inputs(Draw(rng, self.dtype), **self.case.options)

    def arguments(self, seed: object) -> Arguments:
        arguments = self.unedited(seed)
        return {**arguments, **self.case.edit(arguments)} if self.case.edit else arguments


@dataclass(frozen=True, kw_only=True)
class Given(Instance):
    """A case on the user's own arguments."""

    values: Arguments

    @cached_property
    def tags(self) -> list[str]:
        return sorted({*self.case.tags, "own-inputs"})

    def arguments(self, seed: object) -> Arguments:
        return self.values


def instances(spec: Spec) -> Iterator[Instance]:
    seen: set[str] = set()
    for case in spec.cases:
        for dtype in case.dtypes:
            repeated = case.kind == "value" and "origin" not in case.tags and dtype not in seen
            if repeated:
                seen.add(dtype)
            yield Instance(spec, case, dtype, repeated)
