"""Cases that Hypothesis generates from a spec's space of options."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import hypothesis
from hypothesis import configuration, strategies

from tensorparity_core.dtypes import FLOATS, WIDE
from tensorparity_specs._draw import generator
from tensorparity_specs._spec import Case, Spec


def generate(spec: Spec, count: int, seed: int, dtypes: Sequence[str] = ()) -> list[Case]:
    """`count` cases in one dtype each, the same for the same seed and version of Hypothesis."""
    allowed = [dtype for dtype in spec.space_dtypes if not dtypes or dtype in dtypes]
    if not (count and spec.space and allowed):
        return []
    found: list[Case] = []

    # Only choices among listed values: Hypothesis mixes constants from whatever modules are loaded into integers().
    @hypothesis.seed(int(generator(seed, spec.name).integers(2**63)))
    @hypothesis.settings(
        max_examples=count + 1,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        derandomize=False,
    )
    @hypothesis.given(
        strategies.fixed_dictionaries({name: strategies.sampled_from(values) for name, values in spec.space.items()}),
        strategies.sampled_from(allowed),
        strategies.booleans(),
    )
    def collect(options: dict[str, Any], dtype: str, gradient: bool) -> None:
        if dtype in FLOATS and dtype not in WIDE and "values" in options:
            options["values"] = spec.space["values"][0]  # half precision drowns the extreme ranges
        backward = gradient and spec.gradients is not None and dtype in FLOATS
        found.append(Case("", options, kind="gradient" if backward else "value", dtypes=[dtype], tags=["generated"]))

    with tempfile.TemporaryDirectory() as scratch:  # or it leaves a folder in the user's working folder
        configuration.set_hypothesis_home_dir(scratch)
        try:
            collect()
        finally:
            configuration.set_hypothesis_home_dir(None)
    # The first is the simplest one whatever the seed, so it comes last, for spaces too small to fill the count.
    ordered = found[1:] + found[:1]
    return [replace(ordered[number % len(ordered)], name=f"example-{number}") for number in range(count)]
