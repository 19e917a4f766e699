"""One target against the source on one set of inputs: how far apart they are, and what had to be excused."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tensorparity._judge.comparison import Comparison, compare
from tensorparity._judge.coverage import covered, drowned
from tensorparity._judge.models import allowances, precision, ties
from tensorparity._judge.models.outputs import Pairing, pair_sequences
from tensorparity._oracles.models import noise, padding
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.models.side import Jitter
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import WIDE
from tensorparity_core.expected import THRESHOLD, Expectation, dtype_class
from tensorparity_core.text import ratio_text
from tensorparity_reports.results.coverage import Coverage, Gap

NOISE = "rounding noise"  # the name of the check that is missing where nothing can be moved

_FAR_OFF = 4 * THRESHOLD
_BOUNDLESS = 1e300
# Error ratios, by whether the dtype is wide. There an angle of 4,096 radians loses as much to rounding.
_WORTH_A_CLOSER_LOOK = {True: 4096, False: 256}
_LEAKING = "the source does not support such a mask, since hidden positions reach its result"
_UNKNOWN_NOISE = (
    "neither model has weights or floating inputs that can be moved, so the rounding noise is unknown. "
    "Give one of them as a framework's own model, or set a floor with --min-snr DB"
)


@dataclass(frozen=True)
class Measurement:
    """The target's outputs against an expectation. An excuse makes a new one, with a gap for what it took away."""

    expectation: Expectation
    outputs: Arrays
    dtype: str
    has_noise: bool = True
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    def comparison(self) -> Comparison:
        """A target may return any dtype, since its values show how it rounds."""
        expected = self.expectation.outputs
        typed = {name: replace(expected[name], dtype=dtype_class(array)) for name, array in self.outputs.items()}
        found = compare(Expectation(expected | typed), self.outputs)
        return replace(found, message=self._in_words(found)) if found.symptom else found

    @property
    def ratio(self) -> float:
        return self.comparison.ratio

    @property
    def rounded_ratio(self) -> float:
        """The ratio of the outputs that have a noise."""
        ratios, expected = self.comparison.ratios, self.expectation.outputs
        return max((ratio for name, ratio in ratios.items() if expected[name].noise is not None), default=0.0)

    @property
    def failed(self) -> list[str]:
        return self.comparison.failed_outputs

    @cached_property
    def coverage(self) -> Coverage:
        """Each output must show something by itself, unless it is exactly 0 and another one does."""
        expected, gaps = self.expectation.outputs, list(self.gaps)
        gaps += [Gap("output", n, f"{n} is empty on both sides", True) for n, e in expected.items() if not e.value.size]
        nonzero = {name: e for name, e in expected.items() if e.value.any()}
        if not nonzero:
            gaps.append(Gap("check", "values", "the source gives only zeros, so agreeing shows nothing", True))
        if self.has_noise and not self.failed:
            told = {gap.name for gap in gaps if gap.part == "output"}
            gaps += drowned({name: e for name, e in nonzero.items() if name not in told}, self.dtype)
        return covered(self.expectation, self.outputs, gaps)

    def without(self, excused: Arrays, reason: str, most: float = 1.0) -> "Measurement":
        """`excused` marks elements by output. More than the share `most` of an output is a hole."""
        if not (excused := {name: elements for name, elements in excused.items() if elements.any()}):
            return self
        outputs, gaps = dict(self.expectation.outputs), list(self.gaps)
        for name, elements in excused.items():
            before = np.ones(elements.shape, bool) if (judged := outputs[name].judged) is None else judged
            outputs[name] = replace(outputs[name], judged=before & ~elements)
            taken, total = int((before & elements).sum()), int(before.sum())
            if taken > most * total:
                why = f"{taken:,} of the {total:,} elements of {name} differ, which is too many to excuse as {reason}"
                gaps.append(Gap("elements", name, why, True, taken))
            else:
                gaps.append(Gap("output" if taken == total else "elements", name, reason, False, taken))
        return replace(self, expectation=Expectation(outputs), gaps=tuple(gaps))

    def _in_words(self, found: Comparison) -> str:
        name, place = found.failed_outputs[0], found.location
        if found.symptom == "structure":
            return f"{name} is missing"
        if place is None:
            shapes = {n: (self.outputs[n].shape, self.expectation.outputs[n].value.shape) for n in found.failed_outputs}
            name, (own, right) = next(item for item in shapes.items() if item[1][0] != item[1][1])
            return f"{name} has the shape {list(own)}, and the source's has {list(right)}"
        if math.isfinite(ratio := found.ratios[name]) and self.has_noise:
            return f"{name} is off by {ratio_text(ratio)} times the rounding noise (the limit is {THRESHOLD:g})"
        return f"{name}{list(place.index.values()) or ''} is {place.actual}, and the source's is {place.expected}"


class ModelPair:
    def __init__(
        self,
        source: ModelCall,
        target: ModelCall,
        pairing: Pairing,
        hidden: Array | None = None,
        enlarged: bool = False,
        silenced: bool = False,
    ) -> None:
        """The last three are for inputs of our own making.

        `hidden` marks the positions in a mask that a source need not support. `enlarged` says that we scaled them up,
        and `silenced` that their last row may be all zeros.
        """
        self.source, self.target, self.pairing = source, target, pairing
        self._hidden, self._enlarged, self._silenced = hidden, enlarged, silenced
        self.outputs = self.renamed(target.answer.outputs)
        self.values = {name: value for name, value in source.exact.items() if name in pairing.names}
        self.noise_from_target = False

    def between(self, source: ModelCall, target: ModelCall) -> "ModelPair":
        """Two other answers to the same inputs."""
        return ModelPair(source, target, self.pairing, self._hidden, self._enlarged, self._silenced)

    def paired_anew(self) -> "ModelPair":
        """A function that takes the pieces of a sequence may name its outputs otherwise than the model does."""
        pairing = pair_sequences(self.source.answer.outputs, self.target.answer.outputs)
        return ModelPair(self.source, self.target, pairing, self._hidden, self._enlarged, self._silenced)

    def renamed(self, outputs: Arrays) -> Arrays:
        return self.pairing.apply(outputs, self.source.answer.outputs)

    @cached_property
    def identical(self) -> bool:
        return noise.identical({name: self.source.answer.outputs[name] for name in self.values}, self.outputs)

    @property
    def source_can_move(self) -> bool:
        """Whether the noise is the source's own, so that it can be jittered or given a mistake. Ask after `measure`."""
        return not (self.noise_from_target or self.source.side.description.recorded)

    @property
    def _floating(self) -> list[str]:
        return [name for name, value in self.values.items() if value.dtype.kind == "f"]

    @property
    def narrow_formats(self) -> set[str]:
        """Those that the target shows signs of computing in, and the source does not."""
        ours, theirs = (
            precision.signs(model.trace.nodes if model.trace else [], model.side.weights, outputs)
            for model, outputs in ((self.source, self.values), (self.target, self.outputs))
        )
        return {name for name, _ in theirs - ours}

    @cached_property
    def has_codes(self) -> bool:
        """Whether the target's weights are quantised, and the source's are not."""
        ours, theirs = (precision.signs([], model.side.weights, {}) for model in (self.source, self.target))
        return any(name == precision.INTEGERS for name, _ in theirs - ours)

    def measure(self, dtype: str, differs: bool = False) -> Measurement:
        """By the noise of this dtype. A target that `differs` on the user's inputs gets no costly excuse if far off."""
        return self._excused(None if self.identical else self._expectation(dtype), dtype, differs)

    def far_off(self, dtype: str) -> Measurement | None:
        """For a quantised target, whose difference no noise explains. So no run is spent on measuring that."""
        unmoved = {name: noise.of_rounding(value, dtype) for name, value in self.values.items()}
        found = self._excused(Expectation(unmoved), dtype, True, has_noise=False)
        return found if found.rounded_ratio > _WORTH_A_CLOSER_LOOK[True] else None

    def by_a_share(self, dtype: str, share: float) -> Measurement:
        """By so much of this dtype's noise, and never by more."""
        found = self._expectation(dtype)
        return self._excused(found and allowances.scaled(found, share), dtype, False, widens=False)

    def _excused(
        self, expectation: Expectation | None, dtype: str, differs: bool, has_noise: bool = True, widens: bool = True
    ) -> Measurement:
        if expectation is None:  # only a wrong shape, a NaN or a wrong integer can be told then
            boundless = {name: np.broadcast_to(_BOUNDLESS, self.values[name].shape) for name in self._floating}
            expectation = Expectation({n: noise.expected(v, boundless.get(n)) for n, v in self.values.items()})
            gaps = () if self.identical else (Gap("check", NOISE, _UNKNOWN_NOISE, True),)
            return Measurement(expectation, self.outputs, dtype, False, gaps)
        if dtype == "bfloat16" and any(weight.dtype == "float16" for weight in self.target.side.weights):
            expectation = allowances.with_float16s_range(expectation)
        if self._enlarged:
            saturated = (
                allowances.with_saturated_gradients if self.source.side.backward else allowances.with_tails_anywhere
            )
            expectation = saturated(expectation)
        found = Measurement(expectation, self.outputs, dtype, has_noise)
        if found.comparison.symptom in (None, "structure", "shape"):
            return found
        if dtype == "float16":
            lowest = {name: (self.values[name] < -1e8) & (self.outputs[name] < -6e4) for name in self._floating}
            found = found.without(lowest, "sentinels that are beyond the range of float16")
        else:
            lowest = {name: padding.sentinels(self.values[name], self.outputs[name]) for name in self._floating}
            found = found.without(lowest, "sentinels for which the target has another constant, such as -inf for -1e9")
        if self._silenced and self._floating:
            labels = [name for name in found.failed if name not in self._floating]
            found = found.without({name: _last_row(self.values[name]) for name in labels}, "labels of a silent row")
        if not self.source.side.description.recorded:
            found = self._without_padding(found)
        found = min([found, *self._reordered(found)], key=lambda option: (len(option.failed), option.ratio))
        if not has_noise or (found.rounded_ratio > _FAR_OFF and (differs or self.has_codes) and widens):
            return found
        if widens and found.rounded_ratio > THRESHOLD:
            found = next((wider for wider in self._with_more_noise(found) if wider.rounded_ratio <= THRESHOLD), found)
        if found.failed and self.source_can_move:
            runs = self.source.jittered, self.source.jittered_throughout
            flipped = ties.flipped(found.expectation, found.outputs, runs, dtype)
            found = found.without(flipped, "near ties, which the source's own rounding flips", ties.cap(dtype))
        return found

    def clear_pass(self, dtype: str) -> Measurement | None:
        """A pass that one run for the noise already shows. The other runs could only add to that noise."""
        least = None if self.identical else self.source.least_noise(dtype)
        if least is None:
            return None
        found = Measurement(Expectation({name: least.outputs[name] for name in self.values}), self.outputs, dtype)
        return None if found.failed else found

    def _expectation(self, dtype: str) -> Expectation | None:
        found = self.source.expectation(dtype)
        if found is None and not self.target.side.description.recorded:
            found = noise.measure(self._jittered_target, self.outputs, self.values, dtype)
            self.noise_from_target = found is not None
        return found and Expectation({name: found.outputs[name] for name in self.values})

    def _jittered_target(self, jitter: Jitter) -> Arrays:
        return self.renamed(self.target.jittered(jitter))

    def _without_padding(self, found: Measurement) -> Measurement:
        source = self.source
        padded = [name for name in found.failed if name in source.padding]
        hidden = {name: padding.free(source.padding[name], self.values[name], self.outputs[name]) for name in padded}
        marked = {name: replace(found.expectation.outputs[name], padding=where) for name, where in hidden.items()}
        if hidden:
            found = replace(found, expectation=Expectation(found.expectation.outputs | marked))
            found = found.without(hidden, "differences at positions that the mask hides")
        if found.failed and self._hidden is not None:
            with contextlib.suppress(Failed):
                leaking = padding.leaking(source.outputs_for, source.inputs, self.values, self._hidden)
                whole = {name: np.ones(self.values[name].shape, bool) for name in leaking if name in found.failed}
                found = found.without(whole, _LEAKING)
        return found

    def _reordered(self, found: Measurement) -> Iterator[Measurement]:
        for outputs, cut_off in ties.reordered(found.expectation, found.outputs) if found.failed else ():
            arranged = replace(found, outputs=outputs, notes=(*found.notes, "It gives equal scores in another order."))
            yield arranged.without(cut_off, "equal scores at the end of a list", ties.cap(found.dtype))

    def _with_more_noise(self, found: Measurement) -> Iterator[Measurement]:
        """Ever more thorough measures of the noise. Each builds on the one before, and the cheapest is first."""
        source, wide = self.source, found.dtype in WIDE
        tiny = any(allowances.may_be_a_tail(found.expectation.outputs[n], found.outputs[n]) for n in found.failed)
        if wide and tiny and source.trace:
            found = replace(found, expectation=allowances.with_tails(found.expectation, source.trace))
            yield found
        is_far = found.rounded_ratio > _WORTH_A_CLOSER_LOOK[wide] and not source.side.backward  # whose terms may cancel
        if is_far or not (closer := source.expectation(found.dtype, True)):
            return
        closer = allowances.pooled(closer) if source.side.backward else closer
        # With every op moved too, the noise is up to twice as large as a correct port needs.
        found = replace(found, expectation=allowances.with_more(found.expectation, closer, 0.5 if wide else 1.0))
        yield found
        terms = allowances.longest_sum(source.inputs, source.trace.nodes if source.trace else [])
        if not wide or found.rounded_ratio > math.sqrt(terms) or self.target.side.description.recorded:
            return
        with contextlib.suppress(Failed):
            summed = allowances.with_sums(found.expectation, source.inputs, terms, source.outputs_for, self._target_on)
            note = "Its difference is that of a long sum whose terms are added in another order."
            found = replace(found, expectation=summed, notes=(*found.notes, note))
            if found.rounded_ratio <= THRESHOLD and not self.narrow_formats:
                yield found

    def _target_on(self, inputs: Arrays) -> Arrays:
        return self.renamed(self.target.outputs_for(inputs))


def _last_row(array: Array) -> Array:
    """Marks its elements, where it has other rows too."""
    marks = np.zeros(array.shape, bool)
    np.atleast_1d(marks)[1:][-1:] = True
    return marks
