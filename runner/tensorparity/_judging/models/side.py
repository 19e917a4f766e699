"""One model as the judge calls it: with the source's inputs, in one dtype and mode."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tensorparity._backends.process import model
from tensorparity._backends.process.backend import BackendProcess
from tensorparity._backends.process.model import Arrays, Description, Failed, Run, Weight
from tensorparity._judging.models.binding import Binding, bind


class Jitter(NamedTuple):
    """Moves the weights and the floating inputs by a unit in the last place of a dtype, doubled so many times."""

    seed: int
    dtype: str
    doublings: int = 0


@dataclass(frozen=True)
class Side:
    """Its methods raise Failed and Died."""

    name: str
    description: Description
    process: Callable[[], BackendProcess]
    dtype: str | None = None  # to convert it to; None leaves it as it is
    compiled: bool = False

    def can(self, ability: str) -> bool:
        return ability in self.description.abilities

    def binding(self, inputs: Arrays) -> Binding:
        return bind(self.description, inputs, strict=False)

    def call(self, inputs: Arrays, jitter: Jitter | None = None) -> Run:
        return self._call(inputs, jitter, trace=False, keep=None)

    def trace(self, inputs: Arrays, jitter: Jitter | None = None, keep: Iterable[int] | None = None) -> Run:
        """It is never compiled. With `keep`, those nodes come whole, and none has a fingerprint."""
        return self._call(inputs, jitter, trace=True, keep=None if keep is None else list(keep))

    @cached_property
    def weights(self) -> list[Weight]:
        try:
            described = model.ask(self.process(), "describe_weights", dtype=self.dtype)["weights"]
        except Failed:  # they only add to a diagnosis
            return []
        return [Weight(**weight) for weight in described]

    def _call(self, inputs: Arrays, jitter: Jitter | None, trace: bool, keep: list[int] | None) -> Run:
        feeds = {} if self.description.recorded else self.binding(inputs).feeds
        settings = {"dtype": self.dtype, "compiled": self.compiled and not trace, "jitter": jitter and list(jitter)}
        return model.call(self.process(), inputs=feeds, trace=trace, keep=keep, **settings)
