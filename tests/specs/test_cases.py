"""What makes the cases worth running."""

import numpy as np
import pytest

from tensorparity._judge.comparison import compare, conclusive
from tensorparity._oracles.expectations import Rounding, expect
from tensorparity._subjects.plugins import registry
from tensorparity_core.argument_files import dump_arguments
from tensorparity_core.dtypes import FLOATS, numpy_dtype
from tensorparity_specs.internal.examples import generate
from tensorparity_specs.internal.suite import instances

SPECS = registry.load().specs
LAYERS = [name for name, spec in SPECS.items() if spec.family in ("decoder", "vision")]
each_spec = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


def judged(spec):
    return [instance for instance in instances(spec) if instance.case.kind in ("value", "gradient")]


@each_spec
def test_ids_are_unique(spec):
    ids = [instance.id for instance in instances(spec)]
    assert len(ids) == len(set(ids))


@each_spec
def test_floating_specs_run_in_all_four_dtypes_and_once_twice(spec):
    dtypes = {instance.dtype for instance in instances(spec)}
    assert dtypes >= set(FLOATS) or not dtypes & set(FLOATS)
    assert sorted(instance.dtype for instance in instances(spec) if instance.repeated) == sorted(dtypes)
    if spec.gradients:
        assert {instance.dtype for instance in judged(spec) if instance.case.kind == "gradient"} == set(FLOATS)


@each_spec
def test_the_rounded_reference_passes_and_zeros_do_not(spec):
    for instance in judged(spec):
        expectation = expect(spec, instance.arguments(0), Rounding(instance.dtype), instance.case.kind == "gradient")
        right = {
            name: expected.value.astype(numpy_dtype(expected.dtype)) if expected.dtype in FLOATS else expected.value
            for name, expected in expectation.outputs.items()
            if not expected.optional
        }
        assert compare(expectation, right).ratio <= 2, instance.id
        assert conclusive(expectation, right), instance.id


@each_spec
def test_a_seed_redraws_the_values_and_repeats_them(spec):
    instance = next(instance for instance in instances(spec) if instance.case.name.startswith("many"))
    first, again, other = (dump_arguments(instance.arguments(seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    "name", ["gru", "gru_cell", "attention", "layer_norm", "lambada_logits", "pack_rnn_sequence", "lstm", *LAYERS]
)
def test_every_axis_of_the_first_argument_goes_past_64(name):
    shapes = [next(iter(instance.arguments(0).values())).shape for instance in judged(SPECS[name])]
    rank = len(shapes[0])
    assert (np.max([shape for shape in shapes if len(shape) == rank], axis=0) > 64).all()


@each_spec
def test_generated_cases_follow_the_seed(spec):
    def options(seed):
        return [(case.name, case.options, case.kind, case.dtypes) for case in generate(spec, 5, seed)]

    assert len(options(1)) == 5
    assert options(1) == options(1) != options(2)
