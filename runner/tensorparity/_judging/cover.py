"""Chooses the fewest cases of a spec that between them catch each of its known mistakes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from tensorparity._judging import causes, drawing
from tensorparity._judging.comparison import distance
from tensorparity._judging.oracle import SpecOracle
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.expected import THRESHOLD
from tensorparity_specs import Mistake, Spec
from tensorparity_specs.internal.suite import Instance, instances

_SEEDS = 4
_CLEARLY = 2 * THRESHOLD


def known_mistakes(spec: Spec) -> list[Mistake]:
    """An unstable one has the right formula, so no exact answer shows it."""
    return [mistake for mistake in (*causes.catalogue(spec), *spec.rare_mistakes) if not mistake.unstable]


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

    Trying every mistake on every case is slow. So that is done on one seed and in float32, and the cases that it
    suggests are tried again only once they are chosen.
    """
    cases = [case for case in instances(spec) if dtype in (None, case.dtype)]
    needs = {}
    for mistake, found in _catching_in_any_dtype(spec).items():
        names = {case.case.name for case in found}
        needs[mistake] = found if dtype is None else [case for case in cases if case.case.name in names]
    sought: set[Mistake] = set(needs) if dtype is None else set()
    held: set[tuple[str, Mistake]] = set()
    while True:
        lost = [mistake for mistake in needs if not needs[mistake] and mistake not in sought]
        needs |= _catching(cases, lost)
        sought.update(lost)
        if not any(needs.values()):
            return next(_by_reach(cases), [])[:1]
        chosen, settled = _smallest_cover([need for need in needs.values() if need]), True
        for case in chosen:
            untried = [m for m, need in needs.items() if (case.id, m) not in held and any(c is case for c in need)]
            left = untried
            for seed in range(_SEEDS):
                left = list(caught(case, left, seed)) if left else []
            held.update((case.id, mistake) for mistake in left)
            for mistake in (mistake for mistake in untried if (case.id, mistake) not in held):
                needs[mistake], settled = [other for other in needs[mistake] if other is not case], False
        if settled:
            return chosen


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
    from scipy.optimize import LinearConstraint, milp

    cases = {case.id: case for need in needs for case in need}
    meets = np.array([np.isin(list(cases), [case.id for case in need]) for need in needs], float)
    costs = [1 + math.log(drawing.size(drawing.draw(case, 0))) / 1000 for case in cases.values()]
    chosen = milp(
        costs, integrality=1, bounds=(0, 1), constraints=LinearConstraint(meets, lb=1), options={"mip_rel_gap": 0}
    ).x
    return [case for case, taken in zip(cases.values(), chosen, strict=True) if taken > 0.5]
