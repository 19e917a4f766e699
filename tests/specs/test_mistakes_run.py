"""A mistake that raises would cost a failing case its verdict."""

import pytest

from tensorparity._causes.specs import causes, cover
from tensorparity._subjects.plugins import registry
from tensorparity_specs.internal.suite import instances

SPECS = registry.load().specs


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_every_mistake_runs_forward_and_backward(spec):
    first = {case.case.kind: case for case in reversed(list(instances(spec)))}
    mistakes = [*causes.listed_mistakes(spec), *spec.rare_mistakes]
    cases = [first[kind] for kind in ("value", "gradient") if kind in first]
    assert [mistake for case in cases for mistake in cover.caught(case, mistakes, seed=0)]
