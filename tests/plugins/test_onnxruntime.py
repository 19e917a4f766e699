"""What ONNX Runtime runs, and the conventions that it follows where there is no standard answer."""

import subprocess
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.frameworks

CONVENTIONS = {
    "pack_rnn_sequence/no-sequences/float32": "empty result",
    "equal/mixed-dtypes/int32": "raises Fail",
    "attention/fully-masked-query/float32": "zeros",
    "gru/padded-steps/float32": "zeros",
    "gru/length-zero/float32": "zeroes the final state",
    "gru/length-above-steps/float32": "raises RuntimeError",
    "bert/fully-masked-row/float32": "attends to every key",
    "bert/id-above-vocabulary/float32": "raises RuntimeError",
}

PATHS = [
    ("gru/bidirectional-ragged/float32", "native", {"GRU"}),
    ("gru/forward/float16", "native", {"GRU", "Cast"}),  # the session adds the casts
    ("attention/holes/float32", "native", {"Attention"}),
    ("attention/holes/float64", "generic", {"MatMul", "Softmax"}),  # no kernel, so the operator is expanded
    ("gelu/matrix/float32", "native", {"Gelu"}),
    ("layer_norm/matrix/bfloat16", "native", {"LayerNormalization"}),
    ("bert/holes/float32", "native", {"EmbedLayerNormalization", "Attention", "SkipLayerNormalization", "BiasGelu"}),
    ("bert/tanh-activation/float32", "native", {"FastGelu"}),
    ("pack_rnn_sequence/ragged/float32", "generic", {"Gather"}),
]


@pytest.fixture
def run(full_run):
    return full_run("onnxruntime")


@pytest.mark.parametrize(("case", "convention"), CONVENTIONS.items())
def test_convention(run, case, convention):
    assert run.result(case)["convention"] == convention


@pytest.mark.parametrize(("case", "route", "kernels"), PATHS)
def test_the_profiler_shows_what_ran(run, case, route, kernels):
    result = run.result(case)
    assert (result["route"], result["output_device"]) == (route, "cpu")
    assert kernels <= set(run.report["kernels"][result["kernels"]])


def test_a_missing_kernel_is_unsupported_and_named(run):
    result = run.result("gelu/matrix/float64")
    assert result["status"] == "unsupported"
    assert "Erf" in result["message"]


def test_a_kernel_that_only_the_cpu_has_is_unsupported_on_another_provider(run):
    """The CPU wheel's Azure provider has no kernels at all, and so stands in for a CUDA that lacks one."""
    code = """
        import numpy as np, onnxruntime
        from tensorparity_onnxruntime import graphs

        graphs.device, graphs.PROVIDERS["cuda"] = "cuda", "AzureExecutionProvider"
        try:
            graphs.run_one("result = Neg(x)", x=onnxruntime.OrtValue.ortvalue_from_numpy(np.ones(2, np.float32)))
        except NotImplementedError as error:
            print(error)
    """
    command = [run.report["backends"][0]["executable"], "-c", textwrap.dedent(code)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2] / "plugins", capture_output=True, text=True)
    assert "lacks a kernel" in done.stdout, done.stderr
