"""A run in parts gives the report of a whole one."""

import signal

import pytest

FLAGS = "-b", "numpy", "-s", "equal", "-s", "gelu"
PORT = """
import os, time

def equal(x, y):
    with open("calls", "a") as calls:
        calls.write(".")
    if os.path.getsize("calls") == 15:
        time.sleep(600)
    return x == y
"""


def outcomes(run):
    return sorted((r["backend"], r["case"], r["status"], r.get("outputs")) for r in run.results)


def test_merged_shards_are_the_whole_run(cli, port):
    flags = *FLAGS, "-b", port("def equal(x, y): return x == y")
    whole = cli("run", *flags, "--out", "whole")
    shards = [cli("run", *flags, "--shard", f"{n}/3", "--out", n) for n in (1, 2, 3)]
    assert sum(len(shard.results) for shard in shards) == len(whole.results)

    partial = cli("merge", 1, 3, "--out", "partial")
    assert partial.status == 2
    assert "lacks the cases of --shard 2/3" in partial.stderr
    merged = cli("merge", "partial", 2)
    assert (merged.status, merged.report["warnings"]) == (0, [])
    assert (outcomes(merged), merged.report["pairs"]) == (outcomes(whole), whole.report["pairs"])


@pytest.mark.parametrize("shard", ["0/2", "3/2", "half", "1/100000"])
def test_a_wrong_shard_is_refused(cli, shard):
    run = cli("run", *FLAGS, "--shard", shard)
    assert run.status == 2
    assert "--shard" in run.text


@pytest.fixture
def stopped(spawn, port, tmp_path, wait_until):
    def stop(number):
        process = spawn("run", "-b", port(PORT), "-s", "equal", "--seed", 4, "--timeout", 600)
        wait_until(lambda: (tmp_path / "calls").exists() and (tmp_path / "calls").stat().st_size == 15)
        process.send_signal(number)
        process.communicate()

    return stop


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_resume_finishes_without_repeating(stopped, cli, tmp_path, number):
    stopped(number)
    resumed = cli("run", "--resume")
    assert (resumed.status, resumed.report["interrupted"]) == (0, False)
    calls = (tmp_path / "calls").stat().st_size

    assert cli("run", "-b", "my_port.py", "-s", "equal", "--seed", 4, "--resume").status == 0
    assert (tmp_path / "calls").stat().st_size == calls

    whole = cli("run", "-b", "my_port.py", "-s", "equal", "--seed", 4, "--out", "whole")
    assert outcomes(resumed) == outcomes(whole)
    # Only the case that was cut short runs twice, and it makes at most two calls.
    assert 1 <= calls - ((tmp_path / "calls").stat().st_size - calls) <= 2


def test_resume_keeps_nothing_of_a_port_that_has_changed(stopped, cli, port):
    stopped(signal.SIGINT)
    port("def equal(x, y): return x != y")
    resumed = cli("run", "--resume")
    assert "has changed" in resumed.text
    assert not resumed.statuses["pass"]


def test_resume_refuses_other_flags_and_loses_nothing(stopped, cli):
    stopped(signal.SIGINT)
    refused = cli("run", "--resume", "--seed", 5)
    assert refused.status == 2
    assert "had seed 4, not 5" in refused.text
    assert refused.statuses["pass"]
