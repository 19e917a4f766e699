"""`tensorparity run`, as someone with a port uses it."""

import sys
from pathlib import Path

import pytest

import tensorparity_numpy

GRU = (Path(tensorparity_numpy.__file__).parent / "recurrent.py").read_text().replace("from __future__", "# ")
SWAPPED = GRU.replace("input_r, input_z,", "input_z, input_r,").replace("state_r, state_z,", "state_z, state_r,")
MASK = """
def sequence_mask(lengths, maxlen):
    return np.arange(lengths.max(initial=0) if maxlen is None else maxlen) < lengths[:, None]
"""


@pytest.mark.frameworks
def test_the_default_run_passes_in_every_family_on_every_backend(cli):
    run = cli("run", "--shard", "1/12", env={})  # tests/plugins runs every case on each of these backends
    assert run.status == 0, run.stdout + run.stderr
    backends = ["numpy", "torch", "tensorflow", "paddle", "paddle-cells", "caffe2"]
    family = {spec["name"]: spec["family"] for spec in run.report["specs"]}
    passed = {(r["backend"], family[r["spec"]]) for r in run.results if r["status"] == "pass"}
    families = ("packing", "masking", "gru", "bert", "decoder", "vision")
    assert passed == {(backend, name) for backend in backends for name in families}
    keys = [(r["backend"], r["device"], r["case"]) for r in run.results]
    cases = cli("list", "cases").stdout.splitlines()[::12]
    assert len(set(keys)) == len(keys) == len(cases) * len(run.report["backends"])
    assert any(result["known"] and result["status"] == "mismatch" for result in run.results)
    assert {frozenset(pair["backends"]) for pair in run.report["pairs"]} >= {frozenset({"torch", "caffe2"})}
    assert len(run.stdout.splitlines()) <= 50
    assert (run.folder / "report.html").exists()


def test_a_correct_port_exits_0_and_what_it_lacks_is_unsupported(cli, port):
    run = cli("run", "-b", port(GRU))
    assert run.status == 0
    recurrent = {"gru", "gru_cell", "lstm"}
    assert {r["spec"] for r in run.results if r["status"] == "pass"} == recurrent
    beyond = [
        r for r in run.results if r["dtype"] == "bfloat16" or r["kind"] == "gradient" or r["spec"] not in recurrent
    ]
    assert {result["status"] for result in beyond} == {"unsupported"}
    assert [(b["name"], b["device"], b["executable"]) for b in run.report["backends"]] == [
        ("my_port", "cpu", sys.executable)
    ]


def test_swapped_gates_exit_1_and_are_named(cli, port):
    run = cli("run", "-b", port(SWAPPED), "-s", "gru", "-s", "gru_cell", "--dtype", "float32")
    assert run.status == 1
    assert not run.statuses["pass"]
    assert {r["cause"] for r in run.results if r["status"] == "mismatch"} == {"gate-order"}
    assert "gate-order" in run.stdout


def test_workers_give_the_results_of_one_process(cli):
    def outcomes(jobs):
        run = cli("run", "-b", "numpy", "--family", "packing", "-s", "gelu", "-j", jobs, "--out", f"run-{jobs}")
        return [{**result, "seconds": 0} for result in run.results]

    assert outcomes(1) == outcomes(3)


def test_selection_flags_narrow_the_run(cli):
    run = cli("run", "-b", "numpy", "-s", "gru", "--dtype", "float32", "-k", "(nan-padding or tiny) and not GRADIENT")
    assert {(r["spec"], r["dtype"], r["kind"]) for r in run.results} == {("gru", "float32", "value")}
    assert all({"nan-padding", "tiny"} & set(result["tags"]) for result in run.results)
    assert len(run.results) == 5


def test_a_seed_keeps_the_ids_and_changes_the_inputs(cli):
    first, second = (cli("run", "-b", "numpy", "-k", "gelu/matrix/float32", "--seed", n, "--out", n) for n in "12")
    assert first.results[0]["case"] == second.results[0]["case"]
    assert first.results[0]["inputs"] != second.results[0]["inputs"]


def test_examples_add_reproducible_cases_and_leave_no_litter(cli, tmp_path):
    flags = "-b", "numpy", "-s", "attention", "-s", "equal", "-k", "generated", "--examples", 6, "--seed", 3
    first, second = cli("run", *flags, "--out", "a"), cli("run", *flags, "-j", 2, "--out", "b")
    assert first.status == 0
    assert len(first.results) == 12
    assert [(r["case"], r.get("inputs")) for r in first.results] == [
        (r["case"], r.get("inputs")) for r in second.results
    ]
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b"}


def test_require_fails_a_backend_without_a_pass(cli, port):
    flags = "run", "-b", port(MASK), "--family", "masking", "--require"
    assert cli(*flags, "sequence_mask").status == 0
    run = cli(*flags, "attention")
    assert run.status == 1
    assert "attention" in run.text


def test_a_near_miss_name_is_pointed_out(cli, port):
    run = cli("run", "-b", port(MASK.replace("sequence_mask", "sequnce_mask")), "-s", "sequence_mask")
    assert run.status == 2
    assert "sequnce_mask, which is never called. Did you mean sequence_mask?" in run.text


def test_the_users_pytest_set_up_and_working_folder_stay_out(cli, port, tmp_path):
    for name in ("conftest.py", "random.py", "numpy.py", "pytest.py"):
        (tmp_path / name).write_text("raise SystemExit('the working folder leaked in')")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-flag")
    variables = {"PYTEST_ADDOPTS": "--no-such-flag", "PYTEST_PLUGINS": "no_such_plugin"}
    run = cli("run", "-b", port(MASK), "-b", "numpy", "-s", "sequence_mask", "-j", 2, env=variables)
    assert run.status == 0, run.text


def test_a_port_imports_its_siblings_and_its_libraries_do_not(cli, port, tmp_path):
    port(MASK, "dépôt 1/masks.py")
    (tmp_path / "dépôt 1" / "jax").mkdir()
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "library.py").write_text("import importlib.util\nassert not importlib.util.find_spec('jax')")
    path = port("import library\nfrom masks import sequence_mask", "dépôt 1/my port.py")
    run = cli("run", "-b", path, "-s", "sequence_mask", env={"PYTHONPATH": str(tmp_path / "site")})
    assert run.status == 0, run.text
    assert run.results[0]["backend"] == "my port"


def test_a_wrapper_with_a_banner_and_an_awkward_path_serves_as_python(cli, port, tmp_path):
    wrapper = tmp_path / "it's a=b" / "bin" / "python"
    wrapper.parent.mkdir(parents=True)
    wrapper.write_text(f'#!/bin/sh\necho Welcome\nexec "{sys.executable}" "$@"\n')
    wrapper.chmod(0o755)
    flags = "run", "-b", port(MASK), "-s", "sequence_mask"
    named, active = (
        cli(*flags, "--python", f"my_port={wrapper}", "--out", "a"),
        cli(*flags, env={"VIRTUAL_ENV": str(wrapper.parents[1])}),
    )
    for run, origin in ((named, "named"), (active, "active")):
        assert run.status == 0, run.text
        assert (run.report["backends"][0]["origin"], run.report["backends"][0]["executable"]) == (origin, str(wrapper))


def test_auto_runs_every_device_that_the_backend_has(cli, port):
    source = """
        def devices():
            return ["cpu", "cuda"]

        def setup(device):
            global DEVICE
            DEVICE = device

        def equal(x, y):
            return x == y if DEVICE == "cpu" else x != y
    """
    run = cli("run", "-b", port(source), "-k", "equal/neighbours/float32", "-s", "equal")
    assert {result["device"]: result["status"] for result in run.results} == {"cpu": "pass", "cuda": "mismatch"}


def test_optional_names_bring_bfloat16_and_gradients(cli, port):
    source = """
        import math
        import ml_dtypes

        def supports(spec, dtype, device):
            return dtype != "float16"

        def to_native(array, dtype, device):
            return array.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)

        def cdf(x):
            return 0.5 * np.vectorize(math.erfc)(-x.astype(float) / math.sqrt(2))

        def gelu(x):
            return (x.astype(float) * cdf(x)).astype(x.dtype)

        def gradients(function, arguments, wrt, cotangents):
            x = arguments["x"].astype(float)
            slope = cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
            return {"x": (slope * cotangents.astype(float)).astype(cotangents.dtype)}
    """
    run = cli("run", "-b", port(source), "-s", "gelu")
    assert {(r["status"], r["dtype"] == "float16") for r in run.results} == {("pass", False), ("unsupported", True)}
    wrong = cli("run", "-b", port(source.replace("cdf(x) + x", "cdf(x) - x")), "-k", "gelu/matrix or gelu/grad-matrix")
    assert wrong.result("gelu/matrix/bfloat16")["status"] == "pass"
    assert wrong.result("gelu/grad-matrix/bfloat16")["status"] == "mismatch"


def test_a_locale_without_the_letters_of_a_path_is_no_crash(cli):
    run = cli("run", "-b", "numpy", "-s", "equal", "--out", "é", env={"PYTHONIOENCODING": "ascii"})
    assert run.status == 0, run.text
    assert "\\xe9/report.html" in run.stdout


def test_list_shows_backends_specs_and_cases(cli):
    assert "paddle-cells" in cli("list", "backends").stdout
    assert len(cli("list", "specs", "--family", "gru").stdout.splitlines()) == 4
    assert cli("list", "cases", "-k", "gru/bidirectional-ragged/float32").stdout.split()[:3] == [
        "gru/bidirectional-ragged/float32", "value", "batch-major",
    ]  # fmt: skip
