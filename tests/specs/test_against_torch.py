"""Every reference and gradient against torch in float64, at a fixed tolerance that owes nothing to the judge."""

import numpy as np
import pytest

from tensorparity._execution.planning import targets
from tensorparity._oracles.expectations import Rounding, expect
from tensorparity._subjects.environments import interpreters
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process.backend import BackendProcess
from tensorparity._subjects.variant import Variant
from tensorparity_specs.internal.suite import instances

REGISTRY = registry.load()
# The others are checked against Lingvo and Google's tokenizer, in test_golden.py.
SPECS = {n: s for n, s in REGISTRY.specs.items() if n not in ("pack_sequences", "mlperf_batch", "bert_tokenize")}
pytestmark = pytest.mark.frameworks


@pytest.fixture(scope="module")
def torch():
    (target,) = targets.resolve(REGISTRY, ["torch"])
    with BackendProcess(
        interpreters.prepare(target, REGISTRY.specs, True, print), Variant(), REGISTRY.specs, 60
    ) as process:
        yield process


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_the_reference_agrees(spec, torch):
    cases = [i for i in instances(spec) if i.dtype in ("float64", "int64") and i.case.kind in ("value", "gradient")]
    assert cases
    for instance in cases:
        if instance.id in ("bert/tanh-activation/float64", "bert/tanh-activation-holes/float64"):
            continue  # torch's fused layer is wrong there; the case with odd heads checks the same reference
        if instance.id == "resize/nearest-on-borders/float64":
            continue  # a known finding of torch's; nearest-on-other-borders checks the same rule
        arguments = instance.arguments(0)
        expectation = expect(spec, arguments, Rounding(instance.dtype), instance.case.kind == "gradient")
        answer = torch.call(spec, arguments, expectation.cotangents)
        if (spec.name, instance.case.kind, answer.outcome) == ("unpack_rnn_sequence", "gradient", "raised"):
            assert "leaf Variable" in answer.message  # a known finding; Paddle and TensorFlow pass these cases
            continue
        outputs = answer.outputs
        assert outputs.keys() == expectation.outputs.keys(), instance.id
        for name, expected in expectation.outputs.items():
            tolerance = 0 if spec.exact else 1e-10 * max(np.abs(expected.value).max(), 1e-3)
            np.testing.assert_allclose(outputs[name], expected.value, rtol=0, atol=tolerance, err_msg=instance.id)
            assert not spec.exact or np.array_equal(outputs[name], expected.value, equal_nan=True), instance.id
