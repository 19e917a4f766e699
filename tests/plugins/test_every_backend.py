"""What holds for each built-in backend. `--backend NAME` selects one."""

import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest

from tensorparity._subjects.environments.machine import has_gpu
from tensorparity._subjects.plugins import registry
from tensorparity_reports.results import known_findings
from tensorparity_specs.internal.suite import instances

REGISTRY = registry.load()
SPECS = set(REGISTRY.specs)
INSTANCES = {instance.id: instance for spec in REGISTRY.specs.values() for instance in instances(spec)}
PIPELINES = {"pack_sequences", "mlperf_batch"}
IMPLEMENTED = {
    "numpy": SPECS - {"bert_tokenize"},
    "torch": SPECS - PIPELINES,
    "tensorflow": SPECS - {"pack_sequences"},
    "paddle": SPECS - PIPELINES,
    "paddle-cells": SPECS - PIPELINES,
    "caffe2": SPECS - PIPELINES - {"bert_tokenize", "rope", "causal_attention"},
    "mindspore": SPECS - {"rms_norm", "rope", "causal_attention"},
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
CONFIRM = Path(__file__).with_name("confirm.py")

HALVES = {"float16", "bfloat16"}
COMPARISONS = {"equal", "not_equal", "equal_count"}
CONVOLUTIONS = {"conv2d", "conv_transpose2d"}
NORMS = {"rms_norm", "batch_norm", "group_norm"}
ARITHMETIC = {
    "attention", "gru_cell", "gru", "lstm", "gelu", "layer_norm", "bert", "rope", "causal_attention", "max_pool2d",
    "avg_pool2d", *CONVOLUTIONS, *NORMS,
}  # fmt: skip


def declines(backend, result):
    """Whether the backend should call this case unsupported, on the CPU."""
    gradient = result["kind"] == "gradient" or result["case"].startswith("max_pool2d/equal-maxima")
    return (
        result["spec"] not in IMPLEMENTED[backend]
        or lacks_kernel(backend, result, gradient)
        or lacks_option(backend, result, gradient)
    )


def lacks_kernel(backend, result, gradient):
    spec, dtype = result["spec"], result["dtype"]
    match backend:
        case "numpy":
            return gradient or dtype == "bfloat16"
        case "torch":
            return dtype in HALVES and "antialias" in result["tags"]
        case "tensorflow":
            return dtype == "float64" and spec == "resize" and "nearest" not in result["tags"]
        case "paddle" | "paddle-cells":
            return spec in ARITHMETIC and dtype in HALVES
        case "caffe2":
            return (
                dtype == "bfloat16"
                or (dtype == "float16" and spec not in {"apply_packing", "lambada_logits"})
                or (dtype == "float64" and spec in (ARITHMETIC | {"resize"}) - {"layer_norm"})
                or (dtype == "float64" and spec == "layer_norm" and gradient)
                or (spec == "sequence_mask" and (arguments(result)["lengths"] >= 2**31).any())
            )
        case "mindspore":
            return (
                dtype == "bfloat16"
                or (dtype == "float64" and spec in {"gru_cell", "batch_norm", *CONVOLUTIONS})
                or (dtype == "float64" and spec == "avg_pool2d" and gradient)
                or (dtype == "float64" and spec in {"gru", "lstm"} and "initial-state" in result["tags"])
                or (dtype in {"float64", "bool"} and spec == "equal_count")
            )
        case "onnxruntime":
            in_float64 = {"attention", "causal_attention", "layer_norm", "max_pool2d", *NORMS}
            return (
                gradient
                or (dtype == "float64" and spec in (ARITHMETIC | {"resize"}) - in_float64)
                or (dtype == "bfloat16" and spec in (ARITHMETIC | COMPARISONS | {"resize"}) - {"layer_norm"})
            )
        case "lingvo":
            return dtype == "float16"
        case "cubert" if spec == "bert":
            given = arguments(result)
            return dtype != "float32" or given["eps"] != 1e-12 or given["activation"] != "gelu"
    return False


def lacks_option(backend, result, gradient):
    """Whether the framework's op has no way to ask for this case, as docs/backends.md lists."""
    spec, tags = result["spec"], set(result["tags"])
    plain_cubic = "bicubic" in tags and not tags & {"antialias", "align-corners"}
    match backend, spec:
        case (("tensorflow" | "paddle" | "paddle-cells" | "jax"), "causal_attention"):
            return "softcap" in tags
        case "tensorflow", "conv2d":
            rows, columns = arguments(result)["stride"]
            return gradient and (bool(tags & {"dilated", "grouped"}) or ("depthwise" in tags and rows != columns))
        case (("tensorflow" | "mindspore" | "caffe2"), "conv_transpose2d"):
            given = arguments(result)
            past_stride = any(more >= step for more, step in zip(given["output_padding"], given["stride"], strict=True))
            return ("dilated" in tags and backend != "mindspore") or (past_stride and backend != "caffe2")
        case "caffe2", "avg_pool2d":
            hangs_over = "ceil-mode" in tags and not re.search("window-dropped|stride-past-kernel", result["case"])
            return hangs_over and "padding-counts" in tags
        case "tensorflow", "resize":
            return plain_cubic
        case "mindspore", "resize":
            return plain_cubic or "antialias" in tags
        case "jax", "resize":
            return plain_cubic or bool(tags & {"nearest", "align-corners"})
        case "caffe2", "resize":
            return "nearest" not in tags and not {"bilinear", "align-corners"} <= tags
    return False


def arguments(result):
    return INSTANCES[result["case"]].arguments(seed=0)


def findings_of(backend):
    """Those on the CPU, from the plugin's own file, so that a report that lost them cannot pass for want of any."""
    file = REGISTRY.backends[backend].findings
    found = known_findings.read(file) if file else []
    return [finding for finding in found if backend in finding.backends and finding.devices != ["cuda"]]


@pytest.fixture
def run(backend, full_run):
    return full_run(backend)


def test_a_few_cases_pass(cli, backend):
    spec = next(name for name in ("layer_norm", "pad_to_max", "bert") if name in IMPLEMENTED[backend])
    run = cli("run", "-b", backend, "--device", "cpu", "--quick", "-s", spec, "-j", 1)
    assert run.status == 0, run.text
    assert run.statuses["pass"]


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
    # test_findings.py looks for these in runs of their own.
    certain -= {"flax-layer-norm-loses-digits-at-large-mean", "tensorflow-avg-pool-counts-in-bfloat16"}
    certain -= {finding.id for finding in findings_of(backend) if finding.modes}
    assert certain <= {result.get("finding") for result in run.results}
    assert not any(result.get("other_version") for result in run.results)


def test_every_finding_is_confirmed_without_tensorparity(run, backend, monkeypatch):
    # Two defects lie in the kernels that a CPU without AVX-512 gets.
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    python = run.report["backends"][0]["executable"]
    own = [finding for finding in findings_of(backend) if finding.backends[0] == backend]  # a shared one is done once
    scripts = [CONFIRMATIONS / f"{finding.id}.py" for finding in own]
    done = subprocess.run([python, "-I", CONFIRM, *scripts], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_table_of_conventions_has_its_defaults(run, backend):
    docs = Path(__file__).parents[2] / "docs"
    answers = runpy.run_path(docs / "defaults.py")["answers"]({backend: run.report["backends"][0]["executable"]})
    rows = dict(re.findall(r"^\| (.*?) \| (.*) \|$", (docs / "conventions.md").read_text(), re.M))
    for question, found in answers.items():
        cells = (re.fullmatch(r"\*\*(.*)\*\*: (.*)", cell).groups() for cell in rows[question].split("<br>"))
        assert [answer for answer, names in cells if backend in names.split(", ")] == list(found), question


@pytest.mark.slow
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
