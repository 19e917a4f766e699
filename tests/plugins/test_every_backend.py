"""What holds for each built-in backend. `--backend NAME` selects one."""

import subprocess
from pathlib import Path

import pytest

from tensorparity._environments.machine import has_gpu
from tensorparity._plugins import registry

BUILT_IN = ["numpy", "torch", "tensorflow", "paddle", "paddle-cells", "caffe2"]
BACKENDS = [pytest.param(name, marks=[] if name == "numpy" else [pytest.mark.frameworks]) for name in BUILT_IN]
CONFIRMATIONS = Path(__file__).with_name("confirmations")


@pytest.fixture(params=BACKENDS)
def run(request, full_run):
    return full_run(request.param)


def test_nothing_fails_outside_the_findings(run):
    assert run.status == 0, run.stdout + run.stderr
    assert not run.statuses["inconclusive"]
    assert not run.report["warnings"]


def test_every_spec_has_a_pass(run):
    assert {r["spec"] for r in run.results if r["status"] == "pass"} == set(registry.load().specs)
    assert sum(result["status"] != "unsupported" for result in run.results) >= 400


def test_every_finding_is_seen_on_the_pinned_version(run):
    # Whether a corrupted heap kills its process is a matter of luck, so those findings may stay unmatched.
    certain = {f["id"] for f in run.report["findings"] if not {"crash", "timeout"} & set(f["statuses"])}
    assert certain <= {result.get("finding") for result in run.results}
    assert not any(result.get("other_version") for result in run.results)


def test_every_finding_is_confirmed_without_tensorparity(run):
    python = run.report["backends"][0]["executable"]
    for finding in run.report["findings"]:
        done = subprocess.run([python, "-I", CONFIRMATIONS / f"{finding['id']}.py"], capture_output=True, text=True)
        assert done.returncode == 0, f"{finding['id']}: {done.stdout}{done.stderr}"


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_the_gpu_path(cli, backend):
    if not has_gpu():
        pytest.skip("needs a GPU")
    run = cli("run", "-b", backend, "--device", "cuda")
    if "no cuda device" in run.report["backends"][0]["message"]:
        pytest.skip(f"needs a GPU that this build of {backend} supports")
    assert run.status == 0, run.stdout
    assert {result["device"] for result in run.results} == {"cuda"}
