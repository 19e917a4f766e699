"""No answer outlives the code that gave it, and no report is lost to a run that did not finish."""

import os
import pty
import signal

import pytest

PLUGIN = """
import numpy as np
from tensorparity import hookimpl
from tensorparity_specs import Case, Output, Spec

def reference(fp, x):
    {factor}
    return fp(x * factor)

@hookimpl
def tensorparity_specs():
    return [Spec(name="scale", family="scale", summary="", inputs=lambda draw: dict(x=draw.normal(9)),
                 reference=reference, outputs=lambda x: Output(["n"]), cases=[Case("a", dtypes=["float32"])])]
"""
EQUAL = "def equal(x, y): return x == y"


@pytest.mark.parametrize("flags", [[], ["--resume"]], ids=["cache", "resume"])
@pytest.mark.parametrize(
    "factor",
    ["from constants import factor", "factor = float(open('site/constants.py').read().split()[-1])"],
    ids=["module", "data"],
)
def test_a_spec_is_judged_by_what_it_reads_today(cli, port, install, tmp_path, factor, flags):
    variables = install(plugin=PLUGIN.format(factor=factor))
    command = "run", "-b", port("def scale(x): return 2 * x"), "-s", "scale"
    (tmp_path / "site" / "constants.py").write_text("factor = 2")
    assert cli(*command, env=variables).status == 0
    (tmp_path / "site" / "constants.py").write_text("factor = 3.5")
    assert cli(*command, *flags, env=variables).statuses == {"mismatch": 1}


def test_resume_keeps_the_passes_of_an_outside_spec_that_has_not_changed(cli, port, install, tmp_path):
    variables = install(plugin=PLUGIN.format(factor="factor = 2"))
    cli("run", "-b", port("def scale(x): open('called', 'w'); return 2 * x"), "-s", "scale", env=variables)
    (tmp_path / "called").unlink()
    assert cli("run", "--resume", env=variables).statuses == {"pass": 1}
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize("source", ["from ops import equal", "def equal(**a): import ops; return ops.equal(**a)"])
def test_resume_keeps_nothing_after_a_change_to_a_module_that_a_port_imports(cli, port, tmp_path, source):
    port(EQUAL, "library/ops.py")
    variables = {"PYTHONPATH": str(tmp_path / "library")}
    assert cli("run", "-b", port(source), "-s", "equal", env=variables).status == 0
    port("def equal(x, y): return x != y  # longer", "library/ops.py")
    assert cli("run", "--resume", env=variables).status == 1


def test_resume_keeps_nothing_that_another_version_of_the_judge_found(cli, port, tmp_path):
    run = cli("run", "-b", port("def equal(x, y): open('called', 'w'); return x == y"), "-s", "equal")
    (tmp_path / "called").unlink()
    journal = run.folder / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"code":"', '"code":"other'))
    assert "The cases of equal run again" in cli("run", "--resume").text
    assert (tmp_path / "called").exists()


def test_the_last_complete_report_stays_beside_one_whose_port_did_not_import(cli, port, tmp_path):
    command = "run", "-b", "my_port.py", "-k", "equal/ladder/float32", "-s", "equal"
    port("def equal(x, y): return x != y")
    before = cli(*command).results
    port("import no_such_framework")
    for _ in range(2):
        broken = cli(*command)
        assert broken.status == 2
        assert "kept in tensorparity-report/previous-run" in broken.text
    assert (broken.folder / "previous-run" / "report.html").exists()
    assert cli("merge", broken.folder / "previous-run", "--out", "copy").results == before  # which needs its arrays

    port(EQUAL)
    assert cli(*command).status == 0
    assert not (broken.folder / "previous-run").exists()


def test_a_folder_of_the_users_by_that_name_is_left_alone(cli, port, tmp_path):
    command = "run", "-b", port(EQUAL), "-s", "equal"
    cli(*command, "--out", "out/previous-run")
    before = (tmp_path / "out/previous-run/report.json").read_bytes()
    assert [cli(*command, "--out", "out").status for _ in range(2)] == [0, 0]
    assert (tmp_path / "out/previous-run/report.json").read_bytes() == before


def test_a_closed_terminal_leaves_a_report(spawn, port, tmp_path, wait_until, read_run):
    source = "import time\ndef equal(x, y): open('called', 'w'); time.sleep(600)"
    ours, theirs = pty.openpty()
    process = spawn("run", "-b", port(source), "-s", "equal", stdout=theirs, stderr=theirs)
    wait_until((tmp_path / "called").exists)
    os.close(theirs)
    os.close(ours)
    process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 130
    assert read_run(process).report["interrupted"]


def test_state_from_an_earlier_call_is_not_taken_for_a_mistake(cli, port):
    source = """
        from tensorparity_numpy.backend import layer_norm as right
        def layer_norm(eps, seen=[], **arguments):
            seen.append(eps)
            return right(eps=1e-3 if len(seen) > 1 else eps, **arguments)
    """
    run = cli("run", "-b", port(source), "-s", "layer_norm", "-k", "value", "--dtype", "float32", "-j", 1)
    assert {result["cause"] for result in run.results} == {None}
    assert "an earlier call left state behind" in run.text


def test_the_distances_between_backends_follow_their_answers(cli, port):
    def distance(relation):
        backend = port(f"def equal(x, y): return x {relation} y")
        (pair,) = cli("run", "-b", backend, "-b", "numpy", "-s", "equal", "--dtype", "int32", "-j", 1).report["pairs"]
        return pair["max_abs_difference"]

    assert [distance(relation) for relation in ("==", "!=", "!=", "==")] == [0, 1, 1, 0]
