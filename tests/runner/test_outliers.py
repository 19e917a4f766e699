"""A few huge values must not hide what a port does to the others."""

import numpy as np
import pytest

from tensorparity._authoring.selftest import Imitation
from tensorparity._execution.spec_case_run import SpecCaseRun
from tensorparity._judge.comparison import compare, conclusive
from tensorparity._oracles.expectations import Rounding, expect
from tensorparity._subjects.plugins import registry
from tensorparity_core.dtypes import FLOATS
from tensorparity_specs import Output, Spec
from tensorparity_specs.internal.suite import instances

SPECS = registry.load().specs
PLACES = {
    "column": np.s_[..., 308],
    "columns": np.s_[..., ::7],
    "half-of-the-columns": np.s_[..., ::2],
    "row": np.s_[..., 3, :],
    "element": np.s_[..., 3, 308],
}
# Right where the result is large, and wrong elsewhere.
SPOILED = """
from tensorparity_numpy.{module} import {spec} as right

def {spec}(**arguments):
    result = right(**arguments)
    return np.where(np.abs(result) > 20, result, result * {factor})
"""


def normal(*shape, dtype="float16", seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def with_outliers(array, place, size):
    array[PLACES[place]] = size
    return array


@pytest.fixture
def check(cli, port, tmp_path):
    """The statuses of a port and of the numpy backend."""

    def run(spec, source, **arrays):
        np.savez(tmp_path / "inputs.npz", **arrays)
        done = cli("check", spec, "--inputs", "inputs.npz", "-b", port(source), "-b", "numpy", "-j", 1)
        return {result["backend"]: result["status"] for result in done.results}

    return run


@pytest.mark.parametrize("size", [500, 5000])
def test_relu_is_not_gelu_beside_an_outlier(check, size):
    x = with_outliers(normal(16, 768), "column", size)
    assert check("gelu", "def gelu(x): return np.maximum(x, 0)", x=x) == {"my_port": "mismatch", "numpy": "pass"}


def test_a_large_weight_does_not_hide_the_other_features(check):
    arrays = {"x": normal(16, 768), "weight": with_outliers(np.ones(768, "float16"), "column", 5000)}
    source = SPOILED.format(module="bert", spec="layer_norm", factor=1.1)
    assert check("layer_norm", source, **arrays, bias=normal(768)) == {"my_port": "mismatch", "numpy": "pass"}


def test_a_large_feature_of_v_does_not_hide_the_others(check):
    q, k, v = (normal(1, 1, 9, 320, seed=seed) for seed in range(3))
    source = SPOILED.format(module="masking", spec="attention", factor=0)
    statuses = check("attention", source, q=q, k=k, v=with_outliers(v, "column", 5000))
    assert statuses == {"my_port": "mismatch", "numpy": "pass"}


def test_an_outlier_alone_does_not_make_a_pass_mean_something(check):
    x = with_outliers(normal(16, 768) / 10 - 4, "column", 5000)  # float16 cannot tell GELU from 0 down there
    statuses = check("gelu", "def gelu(x): return np.maximum(x, 0)", x=x)
    assert statuses == {"my_port": "inconclusive", "numpy": "inconclusive"}


def arguments_of(name, place, dtype, size):
    def loud(*shape):
        return with_outliers(normal(*shape, dtype=dtype), place, size)

    if name == "gelu":
        return {"x": loud(16, 768)}
    if name == "layer_norm":
        plain = {"x": normal(16, 768, dtype=dtype), "bias": normal(768, dtype=dtype), "eps": 1e-5}
        return {**plain, "weight": loud(16, 768)[3]}
    q, k = (normal(1, 1, 9, 320, dtype=dtype, seed=seed) for seed in (1, 2))
    return {"q": q, "k": k, "v": loud(1, 1, 9, 320), "mask": np.eye(9, dtype=bool)[None]}


def spoiled(expectation, dtype, factor):
    """The right answer, but for the elements of ordinary size."""
    values = {name: expected.value for name, expected in expectation.outputs.items()}
    return {name: np.where(np.abs(value) > 20, value, value * factor).astype(dtype) for name, value in values.items()}


@pytest.mark.parametrize(("dtype", "size", "factor"), [("float16", 5000, 1.2), ("float32", 1e12, 1.0001)])
@pytest.mark.parametrize(
    ("name", "place"),
    [
        (name, place)
        for name in ("gelu", "layer_norm", "attention")
        for place in PLACES
        if place != "row" or name != "layer_norm"
    ],
)
def test_outliers_leave_the_rest_to_be_judged(name, place, dtype, size, factor):
    expectation = expect(SPECS[name], arguments_of(name, place, dtype, size), Rounding(dtype), gradient=False)
    assert compare(expectation, spoiled(expectation, dtype, 1)).symptom is None
    assert compare(expectation, spoiled(expectation, dtype, factor)).symptom == "values"


def test_an_outlier_in_a_gradient_leaves_the_rest_to_be_judged():
    arguments = arguments_of("layer_norm", "column", "float16", 1)
    arguments["x"][:, 308] = 200  # which makes that weight's gradient hundreds of times the others
    expectation = expect(SPECS["layer_norm"], arguments, Rounding("float16"), gradient=True)
    answer = spoiled(expectation, "float16", 1)
    assert compare(expectation, answer).symptom is None
    answer["weight"][:308] *= 1.2
    assert compare(expectation, answer).failed_outputs == ["weight"]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["gelu", "layer_norm", "attention", "gru_cell"])
def test_the_suite_catches_a_port_that_scales_each_row_by_its_largest_value(name, dtype):
    def in_8_bits(fp, **arguments):
        result = SPECS[name].reference(fp, **arguments)
        step = np.abs(result).max(axis=-1, keepdims=True) / 127
        return np.round(result / step) * step

    cases = [i for i in instances(SPECS[name]) if (i.dtype, i.case.kind) == (dtype, "value") and "outlier" in i.id]
    verdicts = [SpecCaseRun(case, 0, Imitation(in_8_bits, dtype)).outcome(diagnose=False) for case in cases]
    assert "mismatch" in {verdict.status for verdict in verdicts}


def own_spec(reference, outputs):
    return Spec(
        name=reference.__name__,
        family="test",
        summary="",
        inputs=lambda draw: {},
        reference=reference,
        outputs=lambda **_: outputs,
        cases=[],
    )


def test_an_integer_output_does_not_vouch_for_a_floating_one():
    def cancelled_and_counted(fp, x):
        return {"rest": fp(fp(x + 1000) - 1000), "count": np.array(x.size)}

    spec = own_spec(cancelled_and_counted, {"rest": Output(["item"], optional=True), "count": Output([])})
    expectation = expect(spec, {"x": normal(64)}, Rounding("float16"), gradient=False)
    assert not conclusive(expectation, {"rest": normal(64), "count": np.array(64)})
    assert conclusive(expectation, {"count": np.array(64)})


def test_a_spec_says_along_which_axes_noise_pools():
    def doubled(fp, x):
        return {"along": fp(2 * x), "across": fp(2 * x)}

    axes = ("item", "feature")
    spec = own_spec(doubled, {"along": Output(axes), "across": Output(axes, noise_axes=[0])})
    x = normal(16, 768, dtype="float32") * np.where(np.arange(768) % 10, 1e6, 1).astype("float32")
    expectation = expect(spec, {"x": x}, Rounding("float32"), gradient=False)
    assert compare(expectation, spoiled(expectation, "float32", 1.001)).failed_outputs == ["across"]
