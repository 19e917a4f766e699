"""What holds for each built-in backend. `--backend NAME` selects one."""

import os
import subprocess
from pathlib import Path

import pytest

from tensorparity._backends.environments.machine import has_gpu
from tensorparity._backends.plugins import registry
from tensorparity_reports.results import known_findings
from tensorparity_specs.internal.suite import instances

REGISTRY = registry.load()
SPECS = set(REGISTRY.specs)
PIPELINES = {"pack_sequences", "mlperf_batch"}
IMPLEMENTED = {
    "numpy": SPECS - {"bert_tokenize"},
    "torch": SPECS - PIPELINES,
    "tensorflow": SPECS - {"pack_sequences"},
    "paddle": SPECS - PIPELINES,
    "paddle-cells": SPECS - PIPELINES,
    "caffe2": SPECS - PIPELINES - {"bert_tokenize"},
    "mindspore": SPECS,
    "jax": SPECS - PIPELINES - {"bert_tokenize"},
    "onnxruntime": SPECS - PIPELINES,
    "lingvo": PIPELINES | {"apply_packing", "pad_to_max"},
    "cubert": {"bert", "bert_tokenize"},
}
MARKS = {
    "numpy": [],
    "cubert": [pytest.mark.skipif(not os.environ.get("CUBERT_LIBRARY"), reason="needs cuBERT in CUBERT_LIBRARY")],
}
pytestmark = pytest.mark.parametrize(
    "backend", [pytest.param(name, marks=MARKS.get(name, [pytest.mark.frameworks])) for name in IMPLEMENTED]
)
CONFIRMATIONS = Path(__file__).with_name("confirmations")

HALVES = {"float16", "bfloat16"}
COMPARISONS = {"equal", "not_equal", "equal_count"}
ARITHMETIC = {"attention", "gru_cell", "gru", "gelu", "layer_norm", "bert"}


def declines(backend, result):
    """Whether the backend should call this case unsupported, on the CPU."""
    spec, dtype, gradient = result["spec"], result["dtype"], result["kind"] == "gradient"
    if spec not in IMPLEMENTED[backend]:
        return True
    match backend:
        case "numpy":
            return gradient or dtype == "bfloat16"
        case "paddle" | "paddle-cells":
            return spec in ARITHMETIC and dtype in HALVES
        case "caffe2":
            return (
                dtype == "bfloat16"
                or (dtype == "float16" and spec not in {"apply_packing", "lambada_logits"})
                or (dtype == "float64" and spec in ARITHMETIC - {"layer_norm"})
                or (dtype == "float64" and spec == "layer_norm" and gradient)
                or (spec == "sequence_mask" and (arguments(result)["lengths"] >= 2**31).any())
            )
        case "mindspore":
            return (
                dtype == "bfloat16"
                or (dtype == "float64" and spec == "gru_cell")
                or (dtype == "float64" and spec == "gru" and "initial-state" in result["tags"])
                or (dtype in {"float64", "bool"} and spec == "equal_count")
            )
        case "onnxruntime":
            return (
                gradient
                or (dtype == "float64" and spec in ARITHMETIC - {"attention", "layer_norm"})
                or (dtype == "bfloat16" and spec in (ARITHMETIC | COMPARISONS) - {"layer_norm"})
            )
        case "lingvo":
            return dtype == "float16"
        case "cubert" if spec == "bert":
            given = arguments(result)
            return dtype != "float32" or given["eps"] != 1e-12 or given["activation"] != "gelu"
    return False


def arguments(result):
    (instance,) = [one for one in instances(REGISTRY.specs[result["spec"]]) if one.id == result["case"]]
    return instance.arguments(seed=0)


def findings_of(backend):
    """Read from the plugin's own file, so that a report that lost them cannot pass for want of any."""
    file = REGISTRY.backends[backend].findings
    return [finding for finding in known_findings.read(file) if backend in finding.backends] if file else []


@pytest.fixture
def run(backend, full_run):
    return full_run(backend)


def test_nothing_fails_outside_the_findings(run):
    assert run.status == 0, run.stdout + run.stderr
    assert not run.statuses["inconclusive"]
    assert not run.report["warnings"]


def test_every_spec_that_it_implements_has_a_pass(run, backend):
    assert {r["spec"] for r in run.results if r["status"] == "pass"} == IMPLEMENTED[backend]


def test_it_declines_exactly_what_its_framework_lacks(run, backend):
    declined = {result["case"] for result in run.results if result["status"] == "unsupported"}
    assert declined == {result["case"] for result in run.results if declines(backend, result)}


def test_every_finding_is_seen_on_the_pinned_version(run, backend):
    # Whether a corrupted heap kills its process is a matter of luck, so those findings may stay unmatched.
    certain = {finding.id for finding in findings_of(backend) if not {"crash", "timeout"} & set(finding.statuses)}
    # JAX's shared run leaves out float64, so test_findings.py looks for this one in a run of its own.
    certain.discard("flax-layer-norm-loses-digits-at-large-mean")
    assert certain <= {result.get("finding") for result in run.results}
    assert not any(result.get("other_version") for result in run.results)


def test_every_finding_is_confirmed_without_tensorparity(run, backend):
    python = run.report["backends"][0]["executable"]
    for finding in findings_of(backend):
        if finding.backends[0] == backend:  # one that backends share is confirmed once
            done = subprocess.run([python, "-I", CONFIRMATIONS / f"{finding.id}.py"], capture_output=True, text=True)
            assert done.returncode == 0, f"{finding.id}: {done.stdout}{done.stderr}"


def test_the_gpu_path(cli, backend):
    if not has_gpu():
        pytest.skip("needs a GPU")
    run = cli("run", "-b", backend, "--device", "cuda")
    if "no cuda device" in run.report["backends"][0]["message"]:
        pytest.skip(f"needs a GPU that this build of {backend} supports")
    assert run.status == 0, run.stdout
    assert {result["device"] for result in run.results} == {"cuda"}
    assert run.statuses["pass"]
    assert not [result["case"] for result in run.results if result.get("route") == "fallback"]
