"""What JAX runs, its compilation cache, and the conventions that Flax follows where there is no standard answer."""

import os

import pytest

pytestmark = pytest.mark.frameworks

CONVENTIONS = {
    "pack_rnn_sequence/no-sequences/float32": "empty result",
    "equal/scalar-first/float32": "broadcasts",
    "equal/mixed-dtypes/int32": "compares by value",
    "attention/fully-masked-query/float32": "mean of the values",
    "gru/padded-steps/float32": "runs on",
    "bert/fully-masked-row/float32": "mean of the values",
}

OPERATIONS = {
    "gru/bidirectional-ragged/float32": {"while", "dot", "tanh"},
    "gru/grad-bidirectional-ragged/float32": {"while", "dot", "scatter"},
    "attention/holes/float32": {"dot", "exponential", "select"},
    "layer_norm/matrix/float32": {"reduce", "rsqrt"},
    "bert/holes/float32": {"gather", "dot", "rsqrt", "tanh"},
}

ONE_CASE = ["run", "-b", "jax", "--device", "cpu", "-s", "equal", "-k", "origin-mindspore"]


@pytest.mark.parametrize(("case", "convention"), CONVENTIONS.items())
def test_convention(full_run, case, convention):
    assert full_run("jax").result(case)["convention"] == convention


@pytest.mark.parametrize(("case", "operations"), OPERATIONS.items())
def test_the_compiled_program_shows_what_ran(full_run, case, operations):
    run = full_run("jax")
    result = run.result(case)
    assert (result["route"], result["output_device"]) == ("generic", "cpu")
    assert operations <= set(run.report["kernels"][result["kernels"]])


def test_programs_are_kept_in_the_cache_folder_up_to_a_bound(cli, full_run, tmp_path):
    folder = tmp_path / "cache" / "jax"
    folder.mkdir(parents=True)
    old, recent = folder / "old-cache", folder / "recent-cache"
    for time, path in enumerate([old, recent]):
        path.touch()
        os.truncate(path, 100 * 2**20)
        os.utime(path, (time, time))
    python = full_run("jax").report["backends"][0]["executable"]
    env = {"TENSORPARITY_CACHE": str(folder.parent), "JAX_COMPILATION_CACHE_DIR": ""}
    assert cli(*ONE_CASE, "--python", f"jax={python}", env=env).statuses == {"pass": 1}
    assert not old.exists()
    assert recent.exists()
    assert list(folder.glob("jit_*-cache"))


def test_an_unwritable_cache_only_costs_time(cli, tmp_path):
    (tmp_path / "file").touch()
    run = cli(*ONE_CASE, env={"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "file" / "jax")})
    assert (run.status, run.statuses) == (0, {"pass": 1})
