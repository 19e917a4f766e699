"""Chooses the fewest cases of a spec that between them catch each of its known mistakes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from tensorparity._causes.specs import causes
from tensorparity._judge.comparison import distance
from tensorparity._oracles import drawing
from tensorparity._oracles.spec import SpecOracle
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.errors import UsageError
from tensorparity_core.expected import THRESHOLD
from tensorparity_specs import Mistake, Spec
from tensorparity_specs.internal.suite import Instance, instances

_SEEDS = 4
_CLEARLY = 2 * THRESHOLD


def known_mistakes(spec: Spec) -> list[Mistake]:
    """An unstable one has the right formula, so no exact answer shows it."""
    return [mistake for mistake in (*causes.listed_mistakes(spec), *spec.rare_mistakes) if not mistake.unstable]


def caught(instance: Instance, mistakes: Iterable[Mistake], seed: int) -> Iterator[Mistake]:
    """Those of the mistakes that fail this case clearly."""
    oracle, arguments = SpecOracle(instance.spec), drawing.draw(instance, seed)
    expectation = oracle.expect(arguments, instance.dtype, instance.differentiates)
    for mistake in mistakes:
        try:
            if distance(expectation, oracle.values(arguments, expectation.cotangents, mistake)) > _CLEARLY:
                yield mistake
        except (ValueError, IndexError):  # so would a port with this mistake
            yield mistake


def fewest(spec: Spec, dtype: str | None = None) -> list[Instance]:
    """Of one dtype's cases, or of all. Each mistake is caught on four seeds, so that its catch seldom comes and goes.

    Trying every mistake on every case is slow. So that is done on one seed and in float32, which gives each mistake its
    candidates. A candidate is tried on all seeds only once it is chosen. If it fails, it is struck and we choose again.
    """
    cases = [case for case in instances(spec) if dtype in (None, case.dtype)]
    candidates = {
        mistake: _in_dtype(found, cases) if dtype else found for mistake, found in _catching_in_any_dtype(spec).items()
    }
    searched = set() if dtype else set(candidates)  # the mistakes that have been tried on all of `cases`
    confirmed: set[tuple[str, Mistake]] = set()  # each case's id, with a mistake that it catches on every seed
    while True:
        lost = [mistake for mistake, found in candidates.items() if not found and mistake not in searched]
        candidates |= _catching(cases, lost)
        searched.update(lost)
        if not any(candidates.values()):
            return next(_by_reach(cases), [])[:1]

        chosen = _smallest_cover([found for found in candidates.values() if found])
        struck = False
        for case in chosen:
            claimed = [mistake for mistake, found in candidates.items() if any(other is case for other in found)]
            untried = [mistake for mistake in claimed if (case.id, mistake) not in confirmed]
            confirmed.update((case.id, mistake) for mistake in _caught_on_every_seed(case, untried))
            for mistake in (mistake for mistake in untried if (case.id, mistake) not in confirmed):
                candidates[mistake] = [other for other in candidates[mistake] if other is not case]
                struck = True
        if not struck:
            return chosen


def _in_dtype(found: Sequence[Instance], cases: Sequence[Instance]) -> list[Instance]:
    """Those of one dtype's cases that have the names of the cases found."""
    names = {case.case.name for case in found}
    return [case for case in cases if case.case.name in names]


def _caught_on_every_seed(case: Instance, mistakes: list[Mistake]) -> list[Mistake]:
    for seed in range(_SEEDS):
        mistakes = list(caught(case, mistakes, seed)) if mistakes else []
    return mistakes


@cache
def _catching_in_any_dtype(spec: Spec) -> dict[Mistake, list[Instance]]:
    return _catching(list(instances(spec)), known_mistakes(spec))


def _catching(cases: Sequence[Instance], mistakes: Sequence[Mistake]) -> dict[Mistake, list[Instance]]:
    """For each mistake, the cases that catch it, of the first kind that does."""
    found: dict[Mistake, list[Instance]] = {mistake: [] for mistake in mistakes}
    for alike in _by_reach(cases):
        left = [mistake for mistake in mistakes if not found[mistake]]
        for case in alike if left else ():
            for mistake in caught(case, left, 0):
                found[mistake].append(case)
    # A port need not take an optional argument.
    return {mistake: [case for case in need if not _passes_optional(case)] or need for mistake, need in found.items()}


def _passes_optional(case: Instance) -> bool:
    return bool(case.spec.optional and drawing.draw(case, 0).keys() & {*case.spec.optional})


def _by_reach(cases: Sequence[Instance]) -> Iterator[list[Instance]]:
    """Those that most ports take come first: values before gradients, and float32 and integers before the rest."""
    for kind in ("value", "gradient"):
        for dtypes in ({case.dtype for case in cases} - {*FLOATS} | {"float32"}, {"float64", "float16"}, {"bfloat16"}):
            if alike := [case for case in cases if case.case.kind == kind and case.dtype in dtypes]:
                yield alike


def _smallest_cover(needs: Sequence[Sequence[Instance]]) -> list[Instance]:
    """One case from each list, by an integer program. Among equally few, smaller inputs win."""
    try:
        from scipy.optimize import LinearConstraint, milp
    except ImportError:
        raise UsageError("--quick on your own spec needs SciPy, which a bundle lacks. Leave --quick out.") from None

    cases = {case.id: case for need in needs for case in need}
    meets = np.array([np.isin(list(cases), [case.id for case in need]) for need in needs], float)
    costs = [1 + math.log(drawing.size(drawing.draw(case, 0))) / 1000 for case in cases.values()]
    chosen = milp(
        costs, integrality=1, bounds=(0, 1), constraints=LinearConstraint(meets, lb=1), options={"mip_rel_gap": 0}
    ).x
    return [case for case, taken in zip(cases.values(), chosen, strict=True) if taken > 0.5]
