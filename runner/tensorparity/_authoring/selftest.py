"""Tests the suite: every known mistake plays a backend, which the cases must catch and the judge must name."""

import math
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tensorparity._backends.process.answer import Answer
from tensorparity._judging import causes
from tensorparity._judging.diagnosis import Records
from tensorparity._judging.examination import Examination
from tensorparity._judging.expectations import computation
from tensorparity_core.dtypes import FLOATS, numpy_dtype
from tensorparity_specs import Arithmetic, Mistake, Spec
from tensorparity_specs.internal import Arguments, Reference, Rounded
from tensorparity_specs.internal.evaluation import Outputs, map_floats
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
class Trials:
    """How one mistake fared in the cases of one dtype."""

    cases: int
    caught: dict[str, float]  # error ratio by case id, largest first; infinite where no noise is involved


@dataclass(frozen=True)
class Score:
    spec: str
    mistake: str
    single: Trials  # in float32, and in the integer and boolean cases
    half: dict[str, Trials]
    named: set[str]  # the causes that the judge gave

    @property
    def sound(self) -> bool:
        return bool(self.single.caught) and self.named == {self.mistake}


_work: list[tuple[Mistake, list[Instance], int]] = []  # inherited by forked workers, since lambdas cannot be pickled


def selftest(cases: Sequence[Instance], seed: int, jobs: int | None) -> Iterator[Score]:
    judged = [instance for instance in cases if instance.case.kind in ("value", "gradient")]
    specs = {instance.spec.name: instance.spec for instance in judged}
    _work[:] = [
        (mistake, [instance for instance in judged if instance.spec is spec], seed)
        for spec in specs.values()
        for mistake in causes.catalogue(spec)
    ]
    with multiprocessing.get_context("fork").Pool(jobs, _leave_signals_to_the_parent) as pool:
        yield from pool.imap(_score, range(len(_work)))


def _leave_signals_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _score(number: int) -> Score:
    mistake, cases, seed = _work[number]

    records = Records()

    def examination(instance: Instance) -> Examination:
        return Examination(instance, seed, Imitation(mistake.reference, instance.dtype), records=records)

    def trials(chosen: list[Instance]) -> Trials:
        verdicts = {instance.id: examination(instance).verdict(diagnose=False) for instance in chosen}
        caught = {
            case: verdict.details.get("error_ratio") or math.inf
            for case, verdict in verdicts.items()
            if verdict.status in ("mismatch", "error")
        }
        return Trials(len(chosen), dict(sorted(caught.items(), key=lambda item: -item[1])))

    single = trials([instance for instance in cases if instance.dtype not in ("float64", *HALF)])
    # Nothing drowns where nothing is rounded, nor does half precision in itself.
    rounded = not cases[0].spec.exact and mistake.name != causes.LOWER_PRECISION
    half = {dtype: trials([i for i in cases if i.dtype == dtype and rounded]) for dtype in HALF}

    # Diagnosis is slow, so it sees the narrowest catches, where a wrong name is likeliest, then others until it names.
    by_id = {instance.id: instance for instance in cases}
    narrowest = [list(group.caught)[-1] for group in (single, *half.values()) if group.caught]
    named = {examination(by_id[case]).verdict().details.get("cause") for case in narrowest} - {None}
    in_single = (examination(by_id[case]).verdict().details.get("cause") for case in by_id if case in single.caught)
    first = next(filter(None, in_single), None)
    return Score(cases[0].spec.name, mistake.name, single, half, {*map(str, named), first} if first else set())
