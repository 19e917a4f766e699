"""Chooses the fewest cases of a spec that between them catch each of its known mistakes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tensorparity._judging import causes, drawing
from tensorparity._judging.comparison import distance
from tensorparity._judging.oracle import SpecOracle
from tensorparity_core.argument_files import dump_arguments
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.expected import THRESHOLD
from tensorparity_specs import Mistake, Spec
from tensorparity_specs.internal.suite import Instance, instances

_SEEDS = (0, 1)  # a catch on both seldom comes and goes with the seed
_CLEARLY = 2 * THRESHOLD


def known_mistakes(spec: Spec) -> list[Mistake]:
    """An unstable one has the right formula, so no exact answer shows it."""
    return [mistake for mistake in (*causes.catalogue(spec), *spec.rare_mistakes) if not mistake.unstable]


def catches(instance: Instance, mistake: Mistake, seed: int) -> bool:
    oracle, arguments = SpecOracle(instance.spec), drawing.draw(instance, seed)
    expectation = oracle.expect(arguments, instance.dtype, instance.differentiates)
    try:
        values = oracle.values(arguments, expectation.cotangents, mistake)
    except (ValueError, IndexError):  # so would a port with this mistake
        return True
    return distance(expectation, values) > _CLEARLY


def fewest(spec: Spec, dtype: str | None = None) -> list[Instance]:
    """Of one dtype's cases, or of all. Each mistake gets a case of the first kind that can catch it."""
    kinds = list(_by_reach([i for i in instances(spec) if dtype in (None, i.dtype)]))
    needs = [found for mistake in known_mistakes(spec) if (found := _catching(kinds, mistake))]
    return _smallest_cover(needs) if needs else [cases[0] for cases in kinds][:1]


def _by_reach(cases: Sequence[Instance]) -> Iterator[list[Instance]]:
    """Those that most ports take come first: values before gradients, and float32 and integers before the rest."""
    for kind in ("value", "gradient"):
        for dtypes in ({case.dtype for case in cases} - {*FLOATS} | {"float32"}, {"float64", "float16"}, {"bfloat16"}):
            if alike := [case for case in cases if case.case.kind == kind and case.dtype in dtypes]:
                yield alike


def _catching(kinds: Sequence[Sequence[Instance]], mistake: Mistake) -> list[Instance]:
    for cases in kinds:
        if found := [case for case in cases if all(catches(case, mistake, seed) for seed in _SEEDS)]:
            # A port need not take an optional argument.
            return [case for case in found if not drawing.draw(case, 0).keys() & {*case.spec.optional}] or found
    return []


def _smallest_cover(needs: Sequence[Sequence[Instance]]) -> list[Instance]:
    """One case from each list, by an integer program. Among equally few, smaller inputs win."""
    from scipy.optimize import LinearConstraint, milp

    cases = {case.id: case for need in needs for case in need}
    meets = np.array([[name in {case.id for case in need} for name in cases] for need in needs], float)
    costs = [1 + math.log(len(dump_arguments(drawing.draw(case, 0)))) / 1000 for case in cases.values()]
    chosen = milp(
        costs, integrality=1, bounds=(0, 1), constraints=LinearConstraint(meets, lb=1), options={"mip_rel_gap": 0}
    ).x
    return [case for case, taken in zip(cases.values(), chosen, strict=True) if taken > 0.5]
