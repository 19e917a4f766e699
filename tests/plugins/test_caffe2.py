import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.frameworks

PLUGINS = Path(__file__).parents[2] / "plugins"


@pytest.fixture
def run(full_run):
    return full_run("caffe2")


def test_it_is_the_real_caffe2(run):
    (backend,) = run.report["backends"]
    assert backend["python"].startswith("3.9.")
    assert backend["versions"]["torch"] == "1.10.2"


@pytest.mark.parametrize(
    ("case", "convention"),
    [
        ("pack_rnn_sequence/no-sequences/float32", "empty result"),
        ("unpack_rnn_sequence/all-lengths-zero/float32", "empty result"),
        ("pad_to_max/example-too-long/int32", "cuts the end"),
        ("sequence_mask/no-lengths/int64", "empty result"),
        ("sequence_mask/maxlen-zero/int64", "empty result"),
        ("equal/scalar-first/float32", "raises RuntimeError"),
        ("equal/mixed-dtypes/int32", "raises RuntimeError"),
        ("equal/shapes-that-broadcast/float32", "broadcasts"),
        ("attention/fully-masked-query/float32", "NaN"),
        ("gru/padded-steps/float32", "repeats the last output"),
        ("gru/length-zero/float32", "keeps the initial state"),
        ("bert/fully-masked-row/float32", "attends to every key"),
    ],
)
def test_conventions(run, case, convention):
    assert run.result(case)["convention"] == convention


def test_gradients_come_from_every_spec_that_has_them(run):
    gradients = [result for result in run.results if result["kind"] == "gradient"]
    lacking = {"rope", "causal_attention"}
    assert gradients
    assert {r["spec"] for r in gradients if r["status"] == "pass"} == {r["spec"] for r in gradients} - lacking


def test_the_evidence_reaches_into_both_step_nets(run):
    traces = {"value": set(), "gradient": set()}
    for result in run.results:
        if result["spec"] == "gru" and result["status"] == "pass" and result["kind"] in traces:
            traces[result["kind"]].update(run.report["kernels"][result["kernels"]])
    assert {"RecurrentNetwork", "GRUUnit"} <= traces["value"]
    assert {"RecurrentNetworkGradient", "GRUUnitGradient"} <= traces["gradient"] - traces["value"]


def test_only_composed_specs_take_the_generic_route(run):
    passes = [result for result in run.results if result["status"] == "pass" and result["kind"] != "invalid"]
    assert {result["output_device"] for result in passes} == {"cpu"}
    generic = {result["spec"] for result in passes if result["route"] != "native"}
    assert generic == {"apply_packing", "attention", "bert", "equal_count", "lambada_logits"}


def test_the_workspace_keeps_the_arguments_that_are_held_and_nothing_else(run):
    script = f"""if True:
        import sys
        sys.path.insert(0, {str(PLUGINS)!r})
        import numpy as np
        from caffe2.python import workspace
        from tensorparity_caffe2 import backend

        def ones(*shape):
            return backend.to_native(np.ones(shape, "float32"), "float32", "cpu")

        weight, bias, sizes = ones(3), ones(3), set()
        for _ in range(4):
            assert (backend.from_native(backend.layer_norm(ones(2, 3), weight, bias, 1e-5)) == 1).all()
            sizes.add(len(workspace.Blobs()))
        assert len(sizes) == 1, sizes
    """
    done = subprocess.run([run.report["backends"][0]["executable"], "-IBc", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
