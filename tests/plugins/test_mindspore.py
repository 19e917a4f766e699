import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.frameworks

PLUGINS = Path(__file__).parents[2] / "plugins"


@pytest.fixture
def run(full_run):
    return full_run("mindspore")


@pytest.mark.parametrize(
    ("case", "status", "exception"),
    [
        ("scalar-first/float32", "observed", "TypeError"),
        ("mixed-dtypes/int32", "observed", "TypeError"),
        ("shape-mismatch/float32", "pass", "ValueError"),
        ("shapes-that-broadcast/float32", "observed", "ValueError"),
    ],
)
def test_the_report_records_the_error_contract_of_equal_count(run, case, status, exception):
    result = run.result(f"equal_count/{case}")
    assert result["status"] == status
    assert f"{exception}, naming the op" in result["message"]
    assert "EqualCount" in result["message"]


@pytest.mark.parametrize(
    ("case", "convention"),
    [
        ("equal/scalar-first/float32", "raises TypeError"),
        ("equal/mixed-dtypes/int32", "compares by value"),
        ("not_equal/scalar-first/float32", "broadcasts"),
        ("sequence_mask/maxlen-zero/int64", "raises ValueError"),
        ("pad_to_max/example-too-long/int32", "cuts the end"),
        ("mlperf_batch/example-above-max-length/int32", "cuts the end"),
        ("gru/padded-steps/float32", "zeros"),
        ("gru/length-zero/float32", "keeps the initial state"),
        ("bert_tokenize/longest-word/int32", "above 100 bytes is unknown"),
    ],
)
def test_conventions(run, case, convention):
    assert run.result(case)["convention"] == convention


@pytest.mark.parametrize(
    ("case", "route", "kernel"),
    [
        ("equal_count/origin-mindspore/int32", "native", "EqualCount"),
        ("layer_norm/grad-matrix/float32", "native", "LayerNorm"),
        ("gru/many-rows/float32", "generic", "Sigmoid"),
    ],
)
def test_the_report_shows_which_ops_ran(run, case, route, kernel):
    result = run.result(case)
    assert (result["route"], result["output_device"]) == (route, "cpu")
    assert kernel in run.report["kernels"][result["kernels"]]


def test_tracing_does_not_round_float64_gradients(run):
    assert run.result("gelu/grad-matrix/float64")["status"] == "pass"


def test_a_gradient_that_raises_does_not_spoil_later_calls(run):
    # No case of the suite raises after it has recorded an op, outside a Cell, which is what it takes.
    script = f"""if True:
        import sys
        sys.path.insert(0, {str(PLUGINS)!r})
        import mindspore
        import numpy as np
        from tensorparity_mindspore import backend

        def square(x):
            return x * x

        def fail_halfway(x):
            square(x)
            raise ValueError

        def gradient(function, x):
            return backend.gradients(function, dict(x=x), ["x"], mindspore.Tensor([1.0]))["x"]

        def fail_and_go_on(differentiate):
            for _ in range(3):  # the damage shows from the second failure on
                np.testing.assert_raises(ValueError, differentiate, fail_halfway, mindspore.Tensor([3.0]))
                assert gradient(square, mindspore.Tensor([3.0]))[0] == 6

        backend.setup("cpu")
        fail_and_go_on(gradient)
        # The same failures without the adapter. When they stop spoiling later calls, the adapter's reset can go.
        np.testing.assert_raises_regex(TypeError, "as index", fail_and_go_on, mindspore.vjp)
    """
    done = subprocess.run([run.report["backends"][0]["executable"], "-IBc", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
