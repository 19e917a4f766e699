"""Who knows the right answer. The judge asks an oracle, and never computes an answer itself."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from tensorparity._oracles import disk_cache, expectations
from tensorparity._oracles.batching import Batches
from tensorparity._oracles.drawing import Drawn
from tensorparity._oracles.expectations import Rounding
from tensorparity._subjects.variant import CPU
from tensorparity_core.expected import Expectation
from tensorparity_specs import Arithmetic, Mistake, Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs, resident
from tensorparity_specs.internal.noise import SAMPLES
from tensorparity_specs.internal.suite import Instance


class Oracle(Protocol):
    def expect(self, arguments: Arguments, dtype: str, gradient: bool) -> Expectation:
        """The right outputs and their noise, or the right gradients with the cotangents that give them."""

    def expect_nearest(self, arguments: Arguments, dtype: str, outputs: Outputs) -> Expectation | None:
        """Where several answers are right, the one nearest to these outputs."""

    def expect_mistake(self, mistake: Mistake, arguments: Arguments, dtype: str, cotangents: Outputs) -> Expectation:
        """The answer under a suspected mistake, and its noise."""

    def expect_convention(self, instance: Instance, name: str, arguments: Arguments) -> Expectation:
        """The answer to an open case under one of its conventions."""

    def values(self, arguments: Arguments, cotangents: Outputs, mistake: Mistake | None = None) -> Outputs:
        """An answer without its noise, which is several times cheaper."""

    def recall(self, key: str) -> bytes | None:
        """What was remembered under this key, if the oracle's answers cannot have changed since."""

    def remember(self, key: str, content: bytes) -> None:
        """Stores something that follows from the oracle's answers."""


@dataclass(frozen=True)
class SpecOracle:
    """A spec's float64 reference, computed in this process."""

    spec: Spec
    only: Collection[str] | None = None  # the outputs to judge, where that is not all of them
    device: str = CPU  # whose noise it measures
    samples: int = SAMPLES  # for the noise of the right answer

    def expect(self, arguments: Arguments, dtype: str, gradient: bool) -> Expectation:
        full = self._expect_all(arguments, dtype, gradient)
        if self.only is None:
            return full
        return Expectation(
            {name: output for name, output in full.outputs.items() if name in self.only}, full.cotangents
        )

    def _expect_all(self, arguments: Arguments, dtype: str, gradient: bool) -> Expectation:
        rounding = Rounding.on(self.device, dtype, self.samples)
        # A weight's gradient sums over all rows. The suite's cases are small, and a checkpoint has its own batches.
        if not (gradient or isinstance(arguments, Drawn) or resident(arguments)):
            batches = Batches(self.spec, arguments)
            if not batches.whole:
                return batches.joined(expectations.expect(self.spec, batch, rounding, gradient) for batch in batches)
        return expectations.expect(self.spec, arguments, rounding, gradient)

    def expect_nearest(self, arguments: Arguments, dtype: str, outputs: Outputs) -> Expectation | None:
        return expectations.expect_nearest(self.spec, arguments, Rounding.on(self.device, dtype), outputs)

    def expect_mistake(self, mistake: Mistake, arguments: Arguments, dtype: str, cotangents: Outputs) -> Expectation:
        name, rounding = identity(mistake, self.spec), Rounding.on(self.device, dtype)
        return expectations.expect_mistake(name, mistake.reference, self.spec, arguments, rounding, cotangents)

    def expect_convention(self, instance: Instance, name: str, arguments: Arguments) -> Expectation:
        reference = instance.case.conventions[name]
        cotangents = self.expect(arguments, instance.dtype, True).cotangents if instance.differentiates else {}
        return expectations.expect_convention(
            f"{instance.id} {name}",
            reference,
            self.spec,
            arguments,
            Rounding.on(self.device, instance.dtype),
            cotangents,
        )

    def values(self, arguments: Arguments, cotangents: Outputs, mistake: Mistake | None = None) -> Outputs:
        reference = (mistake or self.spec).reference
        return expectations.computation(reference, self.spec, arguments, cotangents)(Arithmetic())

    def recall(self, key: str) -> bytes | None:
        return disk_cache.read(self.spec, f"{self.device} {key}")

    def remember(self, key: str, content: bytes) -> None:
        disk_cache.write(self.spec, f"{self.device} {key}", content)


def identity(mistake: Mistake, spec: Spec) -> str:
    """Tells a spec's mistakes apart. Several may share a name, as lower-precision does for each dtype."""
    forms = [other for other in (*spec.mistakes, *spec.rare_mistakes) if other.name == mistake.name]
    form = forms.index(mistake) if mistake in forms else getattr(mistake.reference, "__name__", "")
    return f"{mistake.name}: {mistake.summary} {form}"
