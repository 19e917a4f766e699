"""Bad input ends in exit status 2, the cause and the next step, and loses nothing."""

import sys

import pytest

from tensorparity._subjects.environments.machine import has_gpu

SMALL = "-b", "numpy", "-s", "equal"


def refused(run, *phrases):
    assert run.status == 2, run.text
    assert "Traceback" not in run.text
    for phrase in phrases:
        assert phrase in run.text


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["-b", "torhc"], "Unknown backend 'torhc'. Did you mean 'torch'?"),
        (["-b", "nowhere.py"], "The port nowhere.py does not exist"),
        (["-s", "layernorm"], "Did you mean 'layer_norm'?"),
        (["--family", "mask"], "Did you mean 'masking'?"),
        (["--dtype", "flaot32"], "Did you mean 'float32'?"),
        (["--device", "gpu"], "Unknown device 'gpu'"),
        (["--require", "gur"], "Did you mean 'gru'?"),
        (["-s", "gelu", "--require", "gru"], "Add -s gru"),
        (["-k", "raged"], "No case matches -k 'raged'. Did you mean 'ragged'?"),
        (["-k", "ragged reverse"], "Join words with and"),
        (["-k", "ragged (tiny)"], "Join words with and"),
        (["-s", "pad_to_max", "--dtype", "float16"], "They run in: int64, int32"),
        (["--python", "torch"], "NAME=PATH"),
        (["--python", "torhc=python"], "Did you mean 'torch'?"),
        (["--python", "torch=/no/such/python"], "no interpreter is there"),
        (["--timeout", "0"], "--timeout must be above 0"),
        (["-j", "0"], "--jobs"),
        (["--sed", "1"], "--seed"),
    ],
)
def test_wrong_flags_are_refused_before_anything_is_written(cli, tmp_path, flags, phrase):
    refused(cli("run", *flags), phrase)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "phrases"),
    [
        ("def gru(:", ["SyntaxError", "my_port.py, line 2"]),
        ("1 / 0", ["ZeroDivisionError", "my_port.py, line 2"]),
        ("import no_such_framework", ["no module 'no_such_framework'", "--python my_port=PATH"]),
        ("raise SystemExit(0)", ["SystemExit"]),
        ("import os; os.abort()", ["SIGABRT"]),
    ],
)
def test_a_broken_port_is_named_and_the_others_still_run(cli, port, source, phrases):
    run = cli("run", "-b", port(source), *SMALL, "-j", 1)
    refused(run, *phrases)
    assert {r["status"] for r in run.results if r["backend"] == "my_port"} == {"not_run"}
    assert run.statuses["pass"]


def test_two_backends_cannot_share_a_name(cli, port):
    refused(cli("run", "-b", port("", "ports/numpy.py"), "-b", "numpy"), "Rename ports/numpy.py")


def test_an_interpreter_without_the_framework(cli):
    refused(cli("run", "-b", "torch", "-s", "equal", "--python", f"torch={sys.executable}"), "no module 'torch'")


def test_a_program_that_is_not_python(cli):
    refused(cli("run", *SMALL, "--python", "numpy=true"), "Check that this is Python")


def test_cuda_is_never_a_quiet_cpu_run(cli):
    run = cli("run", *SMALL, "--device", "cuda")
    refused(run, "no cuda device", "--device cpu")
    assert not run.statuses["pass"]


@pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused_before_any_download(cli, tmp_path):
    refused(cli("run", "--device", "cuda", env={"TENSORPARITY_CACHE": str(tmp_path / "cache")}), "needs an NVIDIA GPU")
    assert not list(tmp_path.iterdir())


def test_an_out_that_cannot_be_written(cli, tmp_path):
    (tmp_path / "file").write_text("mine")
    refused(cli("run", *SMALL, "--out", "file"), "Cannot write to file: it is a file")
    refused(cli("run", *SMALL, "--out", "file/below"), "--out")


@pytest.mark.parametrize("name", ["report.json", "report.html", "arrays"])
def test_a_foreign_file_is_never_replaced(cli, tmp_path, name):
    (tmp_path / name).write_text("my notes on tensorparity")
    refused(cli("run", *SMALL, "--out", "."), f"did not write {name}")
    assert (tmp_path / name).read_text() == "my notes on tensorparity"


def test_a_second_run_replaces_only_its_own_files(cli, tmp_path):
    first = cli("run", *SMALL)
    ours = set((first.folder / "arrays").iterdir())
    theirs = [first.folder / "notes.txt", first.folder / "arrays" / "model.safetensors"]
    for path in theirs:
        path.write_text("mine")
    assert cli("run", "-b", "numpy", "-s", "gelu").status == 0
    assert [path.read_text() for path in theirs] == ["mine", "mine"]
    assert not any(path.exists() for path in ours)
