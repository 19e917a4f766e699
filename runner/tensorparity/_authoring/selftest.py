"""Tests the suite: every known mistake plays a backend, which the cases must catch and the judge must name."""

import math
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tensorparity._causes.specs import causes
from tensorparity._causes.specs.asking import Records
from tensorparity._execution.spec_case_run import SpecCaseRun
from tensorparity._judge.outcome import LOWER_PRECISION
from tensorparity._oracles.expectations import computation
from tensorparity._subjects.process.answer import Answer
from tensorparity_core.dtypes import FLOATS, WIDE, numpy_dtype
from tensorparity_core.expected import THRESHOLD
from tensorparity_specs import Arithmetic, Mistake, Spec
from tensorparity_specs.internal import Arguments, Reference, Rounded
from tensorparity_specs.internal.evaluation import Outputs, forward, map_floats
from tensorparity_specs.internal.suite import Instance

HALF = ("float16", "bfloat16")


class Imitation:
    """A backend that computes a reference, rounding each operation to a dtype."""

    def __init__(self, reference: Reference, dtype: str) -> None:
        self._reference = reference
        self._dtype = dtype

    def call(self, spec: Spec, arguments: Arguments, cotangents: Outputs | None = None) -> Answer:
        fp = Rounded(self._dtype) if self._dtype in FLOATS else Arithmetic()
        try:
            outputs = computation(self._reference, spec, arguments, cotangents)(fp)
        except (ValueError, IndexError) as error:
            return Answer("raised", exception=type(error).__name__, message=str(error))
        narrow = numpy_dtype(self._dtype)
        return Answer("returned", map_floats(lambda a: a.astype(narrow) if a.itemsize == 8 else a, outputs))


@dataclass(frozen=True)
class Catches:
    """How one mistake fared in some cases."""

    cases: int
    caught: dict[str, float]  # error ratio by case id, largest first; infinite where no noise is involved


@dataclass(frozen=True)
class Score:
    spec: str
    mistake: str
    single: Catches  # in float32, and in the integer and boolean cases
    half: dict[str, Catches]  # in the value cases of each half dtype
    named: set[str]  # the causes that the judge gave
    # The dtypes in which no value case catches it, each with a case that would if it ran in that dtype.
    missed: dict[str, str]

    @property
    def named_rightly(self) -> bool:
        return self.named == {self.mistake}

    @property
    def sound(self) -> bool:
        return self.named_rightly and not self.missed


_work: list[tuple[Mistake, list[Instance], int]] = []  # inherited by forked workers, since lambdas cannot be pickled


def selftest(cases: Sequence[Instance], seed: int, jobs: int | None) -> Iterator[Score]:
    judged = [instance for instance in cases if instance.case.kind in ("value", "gradient")]
    specs = {instance.spec.name: instance.spec for instance in judged}
    _work[:] = [
        (mistake, [instance for instance in judged if instance.spec is spec], seed)
        for spec in specs.values()
        for mistake in causes.listed_mistakes(spec)
    ]
    with multiprocessing.get_context("fork").Pool(jobs, _leave_signals_to_the_parent) as pool:
        yield from pool.imap(_score, range(len(_work)))


def _leave_signals_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _score(number: int) -> Score:
    return _MistakeAsBackend(*_work[number]).score()


class _MistakeAsBackend:
    """One mistake, as a backend, on the cases of its spec."""

    def __init__(self, mistake: Mistake, cases: list[Instance], seed: int) -> None:
        self._mistake = mistake
        self._cases = cases
        self._seed = seed
        self._spec = cases[0].spec
        self._records = Records()
        self._ratios: dict[str, float | None] = {}

    def score(self) -> Score:
        single = self._catches([i for i in self._cases if i.dtype not in ("float64", *HALF)])
        # Nothing drowns where nothing is rounded, nor does half precision in itself.
        rounded = not self._spec.exact and self._mistake.name != LOWER_PRECISION
        in_values = any(i.case.kind == "value" and i.id in single.caught for i in self._cases)
        half = {dtype: self._catches(self._value_cases(dtype) if rounded and in_values else []) for dtype in HALF}
        dtypes = list(dict.fromkeys(instance.dtype for instance in self._cases))
        if self._mistake.name == LOWER_PRECISION:
            dtypes = [dtype for dtype in dtypes if dtype in WIDE]
        missed = {dtype: case for dtype in dtypes if (case := self._wanting(dtype))}
        return Score(self._spec.name, self._mistake.name, single, half, self._named(single, half), missed)

    def _catches(self, chosen: list[Instance]) -> Catches:
        caught = {instance.id: ratio for instance in chosen if (ratio := self._catch(instance))}
        return Catches(len(chosen), dict(sorted(caught.items(), key=lambda item: -item[1])))

    def _wanting(self, dtype: str) -> str | None:
        """Where a port with this dtype alone and no gradients would get away, another dtype's case that stops it."""
        if any(map(self._catch, self._value_cases(dtype))):
            return None
        for other in self._cases:
            alike = numpy_dtype(other.dtype).kind == numpy_dtype(dtype).kind or {dtype, other.dtype} <= set(FLOATS)
            if alike and other.case.kind == "value" and dtype not in other.case.dtypes:
                borrowed = Instance(self._spec, other.case, dtype)
                # A narrow catch would come and go with the seed.
                if self._expressible(borrowed) and (self._catch(borrowed) or 0) > 2 * THRESHOLD:
                    return other.case.name
        return None

    def _expressible(self, instance: Instance) -> bool:
        """Whether the dtype can hold the inputs of a case that was not written for it."""
        try:
            with np.errstate(over="raise"):
                forward(self._spec.reference, instance.arguments(self._seed))(Arithmetic())
        except (ArithmeticError, ValueError, IndexError):
            return False
        return True

    def _named(self, single: Catches, half: dict[str, Catches]) -> set[str]:
        """Diagnosis is slow, so it sees the narrowest catches, where a wrong name is likeliest, and then the first."""
        by_id = {instance.id: instance for instance in self._cases}
        narrowest = [list(group.caught)[-1] for group in (single, *half.values()) if group.caught]
        named = {self._cause(by_id[case]) for case in narrowest}
        first = next(filter(None, (self._cause(by_id[case]) for case in by_id if case in single.caught)), None)
        return {first, *filter(None, named)} if first else set()

    def _value_cases(self, dtype: str) -> list[Instance]:
        return [i for i in self._cases if i.dtype == dtype and i.case.kind == "value"]

    def _catch(self, instance: Instance) -> float | None:
        """The error ratio, if the case fails the mistake."""
        if instance.id not in self._ratios:
            verdict = self._case_run(instance).outcome(diagnose=False).verdict
            caught = verdict.status in ("mismatch", "error") and _passes_without_mistake(instance, self._seed)
            self._ratios[instance.id] = verdict.error_ratio or math.inf if caught else None
        return self._ratios[instance.id]

    def _cause(self, instance: Instance) -> str | None:
        return self._case_run(instance).outcome().diagnosis.cause

    def _case_run(self, instance: Instance) -> SpecCaseRun:
        subject = Imitation(self._mistake.reference, instance.dtype)
        return SpecCaseRun(instance, self._seed, subject, records=self._records)


_controls: dict[tuple[str, int], bool] = {}


def _passes_without_mistake(instance: Instance, seed: int) -> bool:
    """A case on which the imitation overflows fails every mistake, and so has caught none."""
    if (instance.id, seed) not in _controls:
        subject = Imitation(instance.spec.reference, instance.dtype)
        _controls[instance.id, seed] = SpecCaseRun(instance, seed, subject).outcome(diagnose=False).status == "pass"
    return _controls[instance.id, seed]
