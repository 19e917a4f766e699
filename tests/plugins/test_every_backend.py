"""What holds for each built-in backend. `--backend NAME` selects one."""

import os
import subprocess
from pathlib import Path

import pytest

from tensorparity._backends.environments.machine import has_gpu
from tensorparity._backends.plugins import registry

SPECS = set(registry.load().specs)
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


@pytest.fixture
def run(backend, full_run):
    return full_run(backend)


def test_nothing_fails_outside_the_findings(run):
    assert run.status == 0, run.stdout + run.stderr
    assert not run.statuses["inconclusive"]
    assert not run.report["warnings"]


def test_every_spec_that_it_implements_has_a_pass(run, backend):
    assert {r["spec"] for r in run.results if r["status"] == "pass"} == IMPLEMENTED[backend]
    own = [result for result in run.results if result["spec"] in IMPLEMENTED[backend]]
    assert sum(result["status"] != "unsupported" for result in own) > 0.4 * len(own)


def test_every_finding_is_seen_on_the_pinned_version(run):
    # Whether a corrupted heap kills its process is a matter of luck, so those findings may stay unmatched.
    certain = {f["id"] for f in run.report["findings"] if not {"crash", "timeout"} & set(f["statuses"])}
    assert certain <= {result.get("finding") for result in run.results}
    assert not any(result.get("other_version") for result in run.results)


def test_every_finding_is_confirmed_without_tensorparity(run):
    python = run.report["backends"][0]["executable"]
    for finding in (f for f in run.report["findings"] if f["backends"][0] == run.report["backends"][0]["name"]):
        done = subprocess.run([python, "-I", CONFIRMATIONS / f"{finding['id']}.py"], capture_output=True, text=True)
        assert done.returncode == 0, f"{finding['id']}: {done.stdout}{done.stderr}"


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
