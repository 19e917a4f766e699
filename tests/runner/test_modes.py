"""Eager and compiled runs side by side, on a port whose "compiler" is its own. test_compiled.py has the real ones."""

import subprocess
import sys
import tomllib

import pytest

CASE = "gelu/matrix/float32"
BOTH = ["--mode", "eager", "--mode", "compile"]
PORT = """
import contextlib, math, time

def gelu(x):
    return (0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))).astype(x.dtype)

def approximate(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))

ran = []

def compile_function(function):
    def compiled(x):
        ran.append(("toy", "compile"))
        {body}
    return compiled
"""
TRACE = """
@contextlib.contextmanager
def trace_compiling(function):
    ran.clear()
    yield ran
"""


@pytest.fixture
def compiler(port):
    return lambda body="return function(x)", trace=TRACE: port(PORT.format(body=body) + trace)


def outcomes(run):
    return [(result["mode"], result["status"]) for result in run.results]


def test_the_default_is_eager_and_says_so(cli, compiler):
    assert outcomes(cli("run", "-b", compiler("return approximate(x)"), "-k", CASE)) == [("eager", "pass")]


def test_a_mode_that_a_backend_lacks_is_unsupported(cli):
    run = cli("run", "-b", "numpy", "-k", CASE, *BOTH)
    assert (run.status, outcomes(run)) == (0, [("eager", "pass"), ("compile", "unsupported")])
    assert "compile_function" in run.results[1]["message"]
    assert cli("run", "-b", "numpy", "-k", CASE, "--mode", "compile").status == 2


def test_an_unknown_mode_is_refused(cli):
    run = cli("run", "-b", "numpy", "--mode", "compiled")
    assert (run.status, "Did you mean compile?" in run.stderr.replace("'", "")) == (2, True)


def test_a_right_answer_without_evidence_is_no_compiled_pass(cli, compiler):
    run = cli("run", "-b", compiler(trace=""), "-k", CASE, *BOTH)
    assert outcomes(run) == [("eager", "pass"), ("compile", "inconclusive")]
    assert "did not run compiled in 1 case" in run.stdout


def test_falling_back_is_shown_and_fails_a_strict_run(cli, compiler):
    falling = compiler('ran.append(("erf", "eager")); return function(x)')
    run = cli("run", "-b", falling, "-k", CASE, *BOTH, "--strict")
    assert (run.status, run.results[1]["route"], run.results[1]["message"]) == (1, "eager", "erf fell back to eager")


def test_compiling_has_a_time_limit_of_its_own(cli, compiler):
    slow = ["-b", compiler("time.sleep(2); return function(x)"), "-k", CASE]
    assert outcomes(cli("run", *slow, "--mode", "compile", "--timeout", 1)) == [("compile", "pass")]
    run = cli("run", *slow, "--mode", "compile", "--timeout", 0.5, "--compile-timeout", 0.5)
    assert outcomes(run) == [("compile", "timeout")]
    assert "--compile-timeout" in run.results[0]["message"]


def test_what_fails_only_when_compiled_is_called_out_explained_and_accepted(cli, compiler, tmp_path):
    selection = ["-b", compiler("return approximate(x)"), "-k", CASE]
    run = cli("run", *selection, *BOTH)
    assert (run.status, outcomes(run)) == (1, [("eager", "pass"), ("compile", "mismatch")])
    assert run.results[1]["cause"] == "tanh-gelu"
    for text in (run.stdout, (run.folder / "report.html").read_text(), (run.folder / "summary.md").read_text()):
        assert "fails only when compiled in 1 case" in " ".join(text.split())
    assert 'name="my_port (compiled)"' in (run.folder / "junit.xml").read_text()

    assert "my_port (compiled): mismatch" in cli("explain", run.folder, CASE).stdout
    assert "my_port: pass" in cli("explain", run.folder, CASE, "--mode", "eager").stdout
    (script,) = run.folder.glob("explain/*compiled*/repro.py")
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1

    cli("accept", run.folder)
    (finding,) = tomllib.loads((tmp_path / "tensorparity-findings.toml").read_text())["finding"]
    assert finding["modes"] == ["compile"]
    assert cli("run", *selection, *BOTH).status == 0
    (tmp_path / "my_port.py").write_text((tmp_path / "my_port.py").read_text() + "\ngelu = approximate\n")
    assert [result["known"] for result in cli("run", *selection, *BOTH).results] == [False, True]


def test_merge_and_diff_keep_the_modes_apart(cli, compiler, tmp_path):
    selection = ["-b", compiler(), "-k", CASE]
    cli("run", *selection, "--out", "eager")
    cli("run", *selection, "--mode", "compile", "--out", "compiled")
    assert cli("merge", "eager", "compiled", "--out", "before").status == 0
    compiler("return approximate(x)")
    cli("run", *selection, *BOTH, "--out", "after")
    changed = cli("diff", "before", "after")
    assert (changed.status, "my_port (compiled)" in changed.stdout, "2 shared results" in changed.stdout) == (
        1,
        True,
        True,
    )
    assert cli("diff", "after", "--backends", "my_port:eager", "my_port:compile").status == 1
    assert cli("diff", "before", "--backends", "my_port:eager", "my_port:compile").status == 0


def test_a_resumed_run_keeps_both_modes(cli, compiler):
    first = cli("run", "-b", compiler("return approximate(x)"), "-k", CASE, *BOTH)
    assert cli("run", "--resume").results == first.results


def test_check_takes_a_mode(cli, compiler):
    run = cli(
        "check", "gelu", "--set", "x=0.5,1,2,-3", "-b", compiler("return approximate(x)"), *BOTH, "--dtype", "float32"
    )
    assert outcomes(run) == [("eager", "pass"), ("compile", "mismatch")]
