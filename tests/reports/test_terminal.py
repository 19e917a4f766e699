import shlex
from xml.etree import ElementTree

import pytest


def test_failures_are_grouped_by_cause_with_the_fix_and_the_next_command(cli, stored):
    shown = cli("report", stored("both"))
    assert shown.status == 0
    assert shown.stdout.startswith("FAILED: 4 new failures in gelu, gru and sequence_mask on my_port.")
    assert shown.stdout.count("tanh-gelu: 2 cases of gelu on my_port") == 1
    assert "Fix: Use the erf form" in shown.text
    assert "sequence_mask 2 pass 1 FAIL" in shown.text
    assert "both/report.html" in shown.stdout
    assert "tensorparity explain both gelu/matrix/float32 -b my_port" in shown.stdout


def test_text_from_a_backend_is_not_obeyed(cli, stored):
    shown = cli("report", stored("bad"), env={"FORCE_COLOR": "1"}).stdout
    assert r"\x1b[31m\x00 ]]> [bold]x[/bold]" in shown
    assert not {"\x00", "\u202e"} & set(shown)


def test_many_specs_and_causes_fit_one_screen_with_new_before_known(cli, stored):
    def multiply(report):
        failure = next(result for result in report["results"] if result["status"] == "error")
        report["warnings"] = [f"warning {n}" for n in range(30)]
        report["results"] = [
            {**failure, "spec": f"spec{n}", "case": f"spec{n}/a/int64", "known": n < 58, "finding": f"finding{n}"}
            for n in range(60)
        ]

    lines = cli("report", stored("bad", multiply), env={"COLUMNS": "80"}).stdout.splitlines()
    assert len(lines) <= 40
    assert max(len(line) for line in lines if "tensorparity " not in line) <= 80
    assert [line.split()[0] for line in lines if line.startswith(("NEW", "known"))][:3] == ["NEW", "NEW", "known"]
    assert any("other specs" in line for line in lines)


def test_a_suspect_joins_a_cause_only_when_it_is_the_only_one_named(cli, stored):
    def suspect(report):
        example = next(result for result in report["results"] if result["cause"] == "tanh-gelu")
        outcomes = [("a", []), ("b", []), (None, ["a", "c"]), (None, ["a", "b"]), (None, ["c", "d"])]
        report["results"] = [
            {**example, "case": f"gelu/{n}/float32", "cause": cause, "suspects": suspects}
            for n, (cause, suspects) in enumerate(outcomes)
        ]

    shown = cli("report", stored("bad", suspect)).text
    for title in ("a: 2 cases", "b: 1 case", "a or b: 1 case", "c or d: 1 case"):
        assert f"NEW {title}" in shown


def test_one_setup_failure_of_several_backends_is_told_once_on_stderr(cli, stored):
    def double(report):
        report["backends"].append({**report["backends"][0], "name": "twin"})

    shown = cli("report", stored("broken", double))
    assert shown.stdout.startswith("INCOMPLETE: my_port and twin could not be set up.")
    assert shown.stderr.count("could not be set up") == 1
    assert "no_such_framework" in shown.stderr
    assert "no_such_framework" not in shown.stdout


def test_incidents_requirements_and_unavailable_backends_are_told(cli, stored):
    def disturb(report):
        report["required"] = ["bert"]
        report["backends"][0]["incidents"] = [{"case": "gelu/vector/float32", "status": "crash", "message": "SIGABRT"}]
        absent = {"name": "acme", "device": "cpu", "python": "", "versions": {}, "state": "unavailable"}
        report["backends"].append({**absent, "message": "No build for this platform."})

    shown = cli("report", stored("good", disturb)).text
    assert "my_port crashed in gelu/vector/float32" in shown
    assert "--require bert is not met: no case of it passed on my_port." in shown
    assert "acme is unavailable. No build for this platform." in shown


def test_a_run_with_nothing_supported_gives_the_reason(cli, port):
    done = cli("run", "-b", port("def gelu(x): raise NotImplementedError('no erf yet')"), "-k", "gelu/matrix/float32")
    assert done.status == 2
    assert "no erf yet" in done.stderr


def test_the_rerun_command_of_a_generated_case_has_the_same_inputs(cli, port):
    flags = ["-s", "gelu", "-k", "generated and not gradient", "--examples", "9", "--dtype", "float32", "--seed", "3"]
    first = cli("run", "-b", port("def gelu(x): raise OSError", "a port.py"), *flags, "--out", "first")
    assert "tensorparity explain first" in first.text
    failure = ElementTree.parse(first.folder / "junit.xml").find(".//error").text
    command = next(line for line in failure.splitlines() if "tensorparity run" in line)
    (again,) = cli(*shlex.split(command.partition("tensorparity ")[2])).results
    assert again["status"] == "error"
    assert again["inputs"] == first.result(again["case"])["inputs"]


def test_what_a_port_declines_is_pointed_out(cli, port):
    source = "def equal(x, y):\n    if x.ndim > 1: raise NotImplementedError('vectors only')\n    return x == y"
    done = cli("run", "-b", port(source), "-s", "equal", "-k", "value")
    assert done.status == 0
    assert "unsupported cases of equal: vectors only" in done.text


def test_a_cell_counts_failures_apart_from_cases_that_did_not_run_and_shows_passes_beside_known_ones(cli, stored):
    def edit(report):
        example = next(result for result in report["results"] if result["status"] == "pass")
        outcomes = [("a", "crash", False)] * 4 + [("a", "not_run", False)] * 64
        outcomes += [("b", "pass", False)] * 40 + [("b", "mismatch", True)]
        report["results"] = [
            {**example, "spec": spec, "case": f"{spec}/{n}/int64", "status": status, "known": known}
            for n, (spec, status, known) in enumerate(outcomes)
        ]

    assert "a 4 FAIL, 64 not run b 40 pass, 1 known" in cli("report", stored("good", edit)).text


@pytest.mark.parametrize(
    ("body", "flags", "phrase"),
    [
        ("return right(x) + np.random.rand(*x.shape).astype(x.dtype)", [], "answers vary between calls"),
        ("return np.nextafter(right(x), np.random.choice([-9, 9], x.shape).astype(x.dtype))", [], "within the noise"),
        ("import time; time.sleep(60)", ["--timeout", "0.5"], "raise --timeout"),
        ("return right(x)", ["--dtype", "bfloat16"], "no bfloat16 without supports()"),
    ],
    ids=["random", "last-bit", "slow", "bfloat16"],
)
def test_the_next_step_is_told(cli, port, body, flags, phrase):
    source = f"from tensorparity_numpy.backend import gelu as right\ndef gelu(x): {body}"
    assert phrase in cli("run", "-b", port(source), "-k", "gelu/ and repeated", "--dtype", "float32", *flags).text


def test_helpers_are_not_taken_for_misspelt_names(cli, port):
    source = "def step(): pass\ndef equals(x, y): return x == y\ndef not_equal(x, y): return ~equals(x, y)"
    run = cli("run", "-b", port(source + "\ndef gur(): pass"), "-s", "not_equal")
    assert run.report["warnings"] == ["my_port defines gur, which is never called. Did you mean gru?"]


@pytest.mark.parametrize(("summary", "groups"), [("GELU is the tanh approximation.", 1), ("Another form.", 2)])
def test_a_cause_that_the_search_found_joins_a_listed_one_only_if_it_says_the_same(cli, stored, summary, groups):
    def explain(report):
        report["results"][0]["explanation"] = {"summary": summary, "fix": "Mend it."}

    assert cli("report", stored("bad-gelu", explain)).stdout.count("NEW   tanh-gelu") == groups
