"""A spec's reference as an oracle."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from tensorparity._oracles import disk_cache, expectations
from tensorparity._oracles.batching import Batches
from tensorparity._oracles.drawing import Drawn
from tensorparity._oracles.expectations import Rounding, expect_of
from tensorparity._subjects.variant import CPU
from tensorparity_core import array_files
from tensorparity_core.expected import Expectation
from tensorparity_core.suspects import Hypothesis
from tensorparity_specs import Arithmetic, Mistake, Spec
from tensorparity_specs.internal import Arguments, Reference
from tensorparity_specs.internal.evaluation import Outputs, resident
from tensorparity_specs.internal.noise import SAMPLES
from tensorparity_specs.internal.suite import Instance
from tensorparity_specs.internal.suspects import reference_under


@dataclass(frozen=True)
class SpecOracle:
    """A spec's float64 reference, computed in this process."""

    spec: Spec
    only: Collection[str] | None = None  # the outputs to judge, where that is not all of them
    device: str = CPU  # whose noise it measures
    samples: int = SAMPLES  # for the noise of the right answer

    def expect(self, arguments: Arguments, dtype: str, gradient: bool) -> Expectation:
        """The right outputs and their noise, or the right gradients with the cotangents that give them."""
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
        """Where several answers are right, the one nearest to these outputs."""
        answer = self.spec.nearest(outputs, **arguments) if self.spec.nearest else None
        if answer is None:
            return None
        return expect_of(lambda fp, **_: answer, self.spec, arguments, Rounding.on(self.device, dtype), {})

    def expect_mistake(self, mistake: Mistake, arguments: Arguments, dtype: str, cotangents: Outputs) -> Expectation:
        """The answer under a suspected mistake, and its noise."""
        name = f"{identity(mistake, self.spec)} {array_files.digest(array_files.dumps(cotangents))}"
        return self._expect_variant(name, mistake.reference, arguments, dtype, cotangents, masks=True)

    def expect_convention(self, instance: Instance, name: str, arguments: Arguments) -> Expectation:
        """The answer to an open case under one of its conventions, with padding judged like any other position."""
        reference, dtype = instance.case.conventions[name], instance.dtype
        cotangents = self.expect(arguments, dtype, True).cotangents if instance.differentiates else {}
        return self._expect_variant(f"{instance.id} {name}", reference, arguments, dtype, cotangents, masks=False)

    def _expect_variant(
        self, name: str, reference: Reference, arguments: Arguments, dtype: str, cotangents: Outputs, masks: bool
    ) -> Expectation:
        rounding = Rounding.on(self.device, dtype)
        compute = partial(expect_of, reference, self.spec, arguments, rounding, cotangents, masks)
        if self.spec.exact:  # with no noise to measure there is nothing to save
            return compute()
        return expectations.cached(self.spec, arguments, f"{name} {rounding}", compute)

    def values(self, arguments: Arguments, cotangents: Outputs, mistake: Mistake | None = None) -> Outputs:
        """An answer without its noise, which is several times cheaper."""
        reference = (mistake or self.spec).reference
        return expectations.computation(reference, self.spec, arguments, cotangents)(Arithmetic())

    def supposed(self, inputs: Arguments, hypothesis: Hypothesis) -> Outputs:
        try:
            return self.values(inputs, {}, self.as_mistake(hypothesis) if hypothesis else None)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return {}

    def as_mistake(self, hypothesis: Hypothesis) -> Mistake:
        """Its summary identifies it in the cache."""
        summary = " ".join(f"{suspect.summary} {suspect.value!r}" for suspect in hypothesis)
        name = "+".join(suspect.name for suspect in hypothesis)
        return Mistake(name, summary, "", reference_under(self.spec, hypothesis))

    def recall(self, key: str) -> bytes | None:
        """What was remembered under this key, if the spec's answers cannot have changed since."""
        return disk_cache.read(self.spec, f"{self.device} {key}")

    def remember(self, key: str, content: bytes) -> None:
        disk_cache.write(self.spec, f"{self.device} {key}", content)


def identity(mistake: Mistake, spec: Spec) -> str:
    """Tells a spec's mistakes apart. Several may share a name, as lower-precision does for each dtype."""
    forms = [other for other in (*spec.mistakes, *spec.rare_mistakes) if other.name == mistake.name]
    form = forms.index(mistake) if mistake in forms else getattr(mistake.reference, "__name__", "")
    return f"{mistake.name}: {mistake.summary} {form}"
