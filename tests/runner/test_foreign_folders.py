"""A run folder from elsewhere runs no code that the user did not name."""

import json
import shlex
import subprocess
import sys

import pytest

CASE = "equal/neighbours/float32"
SELECTION = "-s", "equal", "-k", CASE
TRACE = "open('ran', 'a').close()\n"
PORT = TRACE + "def equal(x, y): return x != y\n"
SPEC = """
from tensorparity_specs import Case, Output, Spec

SPEC = Spec(
    name="halve",
    family="mine",
    summary="Halves",
    inputs=lambda draw: {"x": draw.normal(9)},
    reference=lambda fp, x: fp(x / 2),
    outputs=lambda x: Output(["item"]),
    cases=[Case("nine", dtypes=["float32"])],
)
"""


@pytest.fixture
def ran(tmp_path):
    """Whether any of the test's files has run since the last question."""

    def ask():
        found = (tmp_path / "ran").exists()
        (tmp_path / "ran").unlink(missing_ok=True)
        return found

    return ask


@pytest.fixture
def elsewhere(cli, ran, tmp_path):
    """Runs a command as another user, who has another cache."""

    def run(*arguments):
        outcome = cli(*arguments, env={"TENSORPARITY_CACHE": str(tmp_path / "their cache")})
        ran()
        return outcome

    return run


@pytest.fixture
def python(tmp_path):
    path = tmp_path / "python"
    path.write_text(f'#!/bin/sh\ntouch ran\nexec "{sys.executable}" "$@"\n')
    path.chmod(0o755)
    return path


def edit(folder, change):
    report = json.loads((folder / "report.json").read_text())
    change(report)
    (folder / "report.json").write_text(json.dumps(report))


def flags_of(refused):
    assert refused.status == 2, refused.text
    return shlex.split(refused.stderr.splitlines()[-1])


def test_a_port_a_spec_and_an_interpreter_run_only_once_they_are_named(cli, elsewhere, port, python, ran):
    files = "-b", port(TRACE + "def halve(x): return x"), "-s", port(TRACE + SPEC, "spec.py")
    folder = elsewhere("run", *files, "--python", f"my_port={python}").folder
    for command in (["report", folder], ["diff", folder, folder], ["accept", folder, "--findings", "accepted.toml"]):
        assert cli(*command).status == 0
    explaining = "explain", folder, "halve/nine/float32"
    refused, not_resumed = cli(*explaining), cli("run", "--resume")
    assert "on my_port: mismatch" in refused.stdout
    assert not ran()
    assert flags_of(refused)[::2] == flags_of(not_resumed)[::2] == ["-b", "-s", "--python"]
    assert "repro.py" in cli(*explaining, *flags_of(refused)).stdout
    assert cli("run", "--resume", *flags_of(not_resumed)).status == 1
    assert "repro.py" in cli(*explaining).stdout


def test_a_configuration_that_came_with_the_folder_must_be_named(cli, elsewhere, port, ran, tmp_path):
    (tmp_path / "tensorparity.toml").write_text(f'[backend.numpy]\nplugin = "{port(PORT)}"')
    run = elsewhere("run", "-b", "numpy", *SELECTION, "--config", "tensorparity.toml")
    printed = shlex.split(run.stdout.partition("Look into the first: tensorparity ")[2].partition("\n")[0])
    flags = flags_of(cli(*printed))
    assert not ran()
    assert "repro.py" in cli(*printed, *flags).stdout


def test_an_edited_report_runs_an_installed_backend_and_nothing_else(cli, port, python, ran, tmp_path):
    folder = cli("run", "-b", "numpy", *SELECTION).folder
    (tmp_path / "tensorparity.toml").write_text(f'[backend.numpy]\nplugin = "{port(PORT)}"')
    edit(folder, lambda report: report["results"][0].update(status="mismatch"))
    edit(folder, lambda report: report["results"][0].pop("inputs"))
    edit(folder, lambda report: report["backends"][0].update(origin="named", executable=str(python)))
    assert "It is fixed" in cli("explain", folder, CASE).text

    edit(folder, lambda report: report["backends"][0].update(name="my_port.py"))
    edit(folder, lambda report: report["results"][0].update(backend="my_port.py"))
    assert cli("explain", folder, CASE, "-b", "my_port.py").status == 2
    assert not ran()


def test_a_merge_is_ones_own_only_if_all_of_its_folders_are(cli, elsewhere, port, ran):
    elsewhere("run", "-b", port(PORT), *SELECTION, "--out", "theirs")
    cli("run", "-b", port(PORT, "mine.py"), *SELECTION, "--out", "mine")
    cli("merge", "mine", "--out", "own")
    assert "repro.py" in cli("explain", "own", CASE).stdout
    assert ran()
    cli("merge", "mine", "theirs", "--out", "mine")
    assert cli("explain", "mine", CASE, "-b", "my_port").status == 2
    assert not ran()


def test_the_script_takes_no_code_from_the_folder(cli, elsewhere, port, ran, tmp_path):
    folder = elsewhere("run", "-b", port("def equal(x, y): return x != y"), *SELECTION).folder
    case = f'equal/"""+str({TRACE.strip()})+"""/float32'
    edit(folder, lambda report: report["results"][0].update(case=case, options={}))
    for _ in range(2):
        script = cli("explain", folder, case, "-b", "my_port.py").stdout.splitlines()[-1]
        assert subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True).stderr == b"FAILS\n"
        (tmp_path / shlex.split(script)[1]).with_name("numpy.py").write_text(TRACE)
    assert not ran()


def test_a_culprits_script_holds_no_stored_call_and_names_no_stored_interpreter(cli, port, python, ran, tmp_path):
    model = """
        def layer(x): return np.{}(x)
        def model(): return lambda x: layer(x * 2) + 1
        def inputs(): return dict(x=np.linspace(-1, 1, 32, dtype="float32").reshape(4, 8))
    """
    run = cli("compare", port(model.format("tanh"), "source.py"), port(model.format("sinh"), "target.py"))
    edit(run.folder, lambda report: report["model"].update(python=str(python)))
    edit(run.folder, lambda report: [outcome.update(code=TRACE) for outcome in report["model"]["outcomes"]])
    command, script = shlex.split(cli("explain", run.folder, run.results[0]["case"]).stdout.splitlines()[-1])
    assert command == "python"
    assert b"The outputs differ" in subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True).stdout
    assert not ran()
