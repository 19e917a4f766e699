"""Lists a comparison's cases, and the gaps that stand for those which cannot be made."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch

from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.process.model import Arrays
from tensorparity._subjects.variant import EAGER
from tensorparity._workloads.models import choosing, gradients, kernels, sequences
from tensorparity._workloads.models.candidate import Candidate
from tensorparity._workloads.models.cases import FIRST, ModelCase
from tensorparity_reports.results.coverage import Gap


@dataclass(frozen=True, kw_only=True)
class Planner:
    source: ModelOracle
    candidates: Sequence[Candidate]
    own: Mapping[str, Arrays]  # the user's sets of inputs
    dtypes: Sequence[str]
    modes: Sequence[str]
    seed: int
    is_kernel: bool
    wanted: Sequence[str] | None  # the inputs whose gradients are checked, where none means all that float
    skipped: Collection[str]  # shell patterns for the names of variations

    def by_dtype(self) -> dict[str, list[ModelCase | Gap]]:
        """The source has been given the first inputs. Raises UsageError."""
        source, first = self.source, self.own[FIRST]
        if source.loaded.side.description.recorded:
            gap = Gap("case", "any other", "the source is a dump, which answers the first inputs only", False)
            return {dtype: [*self._given(dtype, {FIRST: first}), gap] for dtype in self.dtypes}
        if source.death or source.unsteady:
            return {dtype: [*self._given(dtype, self.own)] for dtype in self.dtypes}
        derived = choosing.choose(first, source, self.candidates, self.is_kernel, self.dtypes)
        fed = sequences.choose(first, source, self.candidates)
        return {dtype: list(self._of(dtype, derived[dtype], fed)) for dtype in self.dtypes}

    def _given(self, dtype: str, sets: Mapping[str, Arrays]) -> list[ModelCase]:
        return [ModelCase(name, values, dtype, mode) for mode in self.modes for name, values in sets.items()]

    def _of(self, dtype: str, derived: choosing.Chosen, fed: sequences.Sequences) -> Iterator[ModelCase | Gap]:
        yield from (*derived.gaps, *fed.gaps)
        for mode in self.modes:
            sets = {**self.own, **derived.inputs}
            whole = [ModelCase(name, values, dtype, mode, name not in self.own) for name, values in sets.items()]
            found = list(map(self._unless_skipped, [*whole, *self._for_a_kernel(whole[0])]))
            yield from found
            if self.wanted is not None and mode == EAGER:
                forward = [case for case in found if isinstance(case, ModelCase)]
                backward = gradients.cases(forward, self.wanted, self.source, self.candidates, self.seed)
                yield from map(self._unless_skipped, backward)
            elif self.wanted is not None:
                yield Gap("case", "compiled gradients", "gradients are checked in eager mode only", False)
        if fed.cases and EAGER not in self.modes:
            yield Gap("case", "any in pieces", "a compiled target is not fed in pieces", False)
        for name, (values, feeding) in fed.cases.items() if EAGER in self.modes else ():
            yield self._unless_skipped(ModelCase(name, values, dtype, EAGER, True, feeding))

    def _for_a_kernel(self, first: ModelCase) -> Iterator[ModelCase | Gap]:
        if not self.is_kernel:
            return
        for name, layout in kernels.LAYOUTS.items():
            if kernels.takes(self.source, first.values, layout):
                yield replace(first, inputs=name, derived=True, layout=layout)
            else:
                yield Gap("case", name, "the source does not take such inputs", False)
        sides = [self.source.loaded.side, *(candidate.loaded.side for candidate in self.candidates)]
        if first.dtype == "float32" and kernels.has_even_weights(sides):
            yield replace(first, inputs=kernels.OTHER_WEIGHTS, derived=True)

    def _unless_skipped(self, case: ModelCase | Gap) -> ModelCase | Gap:
        if isinstance(case, ModelCase) and case.derived and any(fnmatch(case.inputs, name) for name in self.skipped):
            return Gap("case", case.inputs, "the caller skips it", False)
        return case
