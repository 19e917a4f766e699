"""The exit status and the headline, where little or nothing was judged."""

import tomllib

import pytest

import tensorparity

GELU = """
from tensorparity_numpy.backend import gelu as right

def gelu(x):
    {}
"""
DECLINES = GELU.format("raise NotImplementedError('later')")
VECTORS_ONLY = GELU.format("if x.ndim != 1: raise NotImplementedError('vectors only')\n    return right(x)")
FORWARD = "-s", "gelu", "--dtype", "float32", "-k", "value"


def headline(run):
    return run.stdout.partition("\n")[0]


@pytest.mark.parametrize("source", [DECLINES, "def equal(x, y): return x == y"], ids=["declines", "lacks"])
def test_a_named_backend_on_which_nothing_is_judged_is_incomplete_beside_another(cli, port, source):
    run = cli("run", "-b", port(source), "-b", "numpy", *FORWARD)
    assert (run.status, headline(run)) == (2, "INCOMPLETE: no case was judged on my_port.")
    assert "No case was judged on my_port" in run.stderr


def test_a_lone_shard_leaves_an_unjudged_backend_to_the_merge(cli, port):
    flags = "run", "-b", port(DECLINES), "-b", "numpy", *FORWARD
    first, second = (cli(*flags, "--shard", f"{n}/2", "--out", n) for n in "12")
    assert (first.status, second.status) == (0, 0)
    assert "(a partial run: shard 1/2)" in headline(first)
    assert cli("merge", "1", "2").status == 2


@pytest.mark.parametrize("body", ["raise RuntimeError('broken')", "return undefined_name"])
def test_a_port_that_always_raises_follows_no_convention(cli, port, body):
    run = cli("run", "-b", port(f"def sequence_mask(lengths, maxlen): {body}"), "-s", "sequence_mask", "-k", "open")
    assert (run.status, set(run.statuses)) == (1, {"error"})


def test_open_cases_alone_are_shown_and_are_no_pass(cli):
    flags = "run", "-b", "numpy", "-s", "sequence_mask", "-k", "open"
    run = cli(*flags)
    assert (run.status, headline(run).partition(":")[0]) == (0, "OBSERVED")
    assert "sequence_mask/maxlen-zero/int64: empty result (numpy)" in run.text
    assert cli(*flags, "--strict").status == 2


def test_unjudged_cases_are_in_the_headline_and_fail_a_strict_run_until_they_are_accepted(cli, port, tmp_path):
    flags = "run", "-b", port(VECTORS_ONLY), *FORWARD, "--require", "gelu"
    lax = cli(*flags)
    assert lax.status == 0
    assert f"{lax.statuses['unsupported']} were unsupported, and so not judged" in headline(lax)
    assert "agree" not in lax.text

    strict = cli(*flags, "--strict")
    assert strict.status == 1
    assert "vectors only" in strict.text
    cli("accept")
    (entry,) = tomllib.loads((tmp_path / "tensorparity-findings.toml").read_text())["finding"]
    assert (entry["statuses"], len(entry["cases"])) == (["unsupported"], lax.statuses["unsupported"])
    assert cli(*flags, "--strict").status == 0

    port(VECTORS_ONLY.replace("x.ndim != 1", "x.ndim != 2"))
    assert cli(*flags, "--strict").status == 1


def test_strict_asks_for_the_specs_that_a_port_has_or_that_are_named(cli, port, tmp_path):
    flags = "run", "-b", port(GELU.format("return right(x)")), "--dtype", "float32", "-k", "gelu/matrix or equal/ladder"
    whole = cli(*flags, "--strict")
    assert (whole.status, headline(whole)) == (0, "PASSED: my_port agrees with the reference in gelu.")
    assert cli(*flags, "--strict", "-s", "gelu", "-s", "equal").status == 1
    (tmp_path / "tensorparity.toml").write_text("strict = true")
    assert cli(*flags, "-s", "gelu", "-s", "equal").status == 1


def test_strict_from_python_and_in_a_merge(cli, port, tmp_path):
    options = {"specs": ["gelu"], "dtypes": ["float32"], "keyword": "value", "out": tmp_path / "run"}
    assert tensorparity.exit_status(tensorparity.run(tmp_path / port(VECTORS_ONLY), strict=True, **options)) == 1
    assert tensorparity.exit_status(tensorparity.run(tmp_path / "my_port.py", **options)) == 0
    assert [cli("merge", "run", *flag).status for flag in ([], ["--strict"])] == [0, 1]


@pytest.mark.parametrize("setting", ['keyword = "matrix"', 'dtypes = ["float32"]', 'specs = ["gelu"]'])
def test_a_configuration_that_narrows_a_run_is_named(cli, tmp_path, setting):
    (tmp_path / "tensorparity.toml").write_text(setting)
    (below := tmp_path / "below").mkdir()
    flags = {"keyword": ["-k", "gelu/vector"], "dtypes": ["--dtype", "float64"], "specs": ["-s", "gelu"]}
    override = flags.pop(setting.split()[0])
    others = [word for flag in flags.values() for word in flag]
    run = cli("run", "-b", "numpy", *others, cwd=below)
    assert "partial" in headline(run)
    assert f"{setting} in ../tensorparity.toml" in run.text
    assert "partial" not in cli("run", "-b", "numpy", *others, *override, cwd=below).text


def test_shards_of_different_selections_do_not_add_up(cli):
    cli("run", "-b", "numpy", "-s", "equal", "--shard", "1/2", "--out", "a")
    cli("run", "-b", "numpy", "-s", "equal", "--dtype", "float32", "--shard", "2/2", "--out", "b")
    merged = cli("merge", "a", "b")
    assert merged.status == 2
    assert "different selections" in merged.stderr


def test_shards_of_different_code_do_not_add_up(cli, port):
    for number in (1, 2):
        port(f"def equal(x, y): return x == y  # version {number}")
        cli("run", "-b", "my_port.py", "-s", "equal", "--dtype", "int32", "--shard", f"{number}/2", "--out", number)
    merged = cli("merge", 1, 2)
    assert merged.status == 2
    assert "different code" in merged.stderr


def test_a_resumed_run_follows_a_configuration_that_has_become_strict(cli, port, tmp_path):
    assert cli("run", "-b", port(VECTORS_ONLY), *FORWARD).status == 0
    (tmp_path / "tensorparity.toml").write_text("strict = true")
    assert cli("run", "--resume").status == 1
