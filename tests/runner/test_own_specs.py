"""Specs from outside: as one file, with lists of arrays, and implemented for someone else's backend."""

import shlex
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

SPEC = """
from tensorparity import Implementation
from tensorparity_specs import Case, Mistake, Output, Spec, changed, gradient_cases

def reference(fp, xs, pair):
    return fp(fp(fp(xs[0] + xs[1]) * pair[0]) + pair[1])

def inputs(draw):
    return {"xs": [draw.normal(3, 9), draw.normal(3, 9)], "pair": (draw.normal(9), draw.normal(9))}

CASES = [Case("plain", dtypes=["float32"])]
SPEC = Spec(
    name="blend", family="own", summary="", inputs=inputs, reference=reference, cases=CASES + gradient_cases(CASES),
    outputs=lambda **_: Output(["row", "column"]), gradients=lambda **_: {"xs": Output(["row", "column"])},
    mistakes=[Mistake("swapped", "s", "f", changed(reference, lambda pair, **_: {"pair": pair[::-1]}))],
)
"""
RIGHT = """
def blend(xs, pair):
    assert (type(xs), type(pair)) == (list, tuple)
    return (xs[0] + xs[1]) * pair[0] + pair[1]
"""
SWAPPED = RIGHT.replace("pair[0] + pair[1]", "pair[1] + pair[0]")
# The function is linear in each of xs, so a difference is its exact gradient.
GRADIENTS = """
def gradients(function, arguments, wrt, cotangents):
    wide = {name: value.astype(float) if name in wrt else value for name, value in arguments.items()}
    slopes = {name: function(**{**wide, name: wide[name] + 1}) - function(**wide) for name in wrt}
    return {name: (slope * cotangents).astype(cotangents.dtype) for name, slope in slopes.items()}
"""


@pytest.fixture
def spec(port):
    return port(SPEC, "my specs/blend_spec.py")


def script_of(explained):
    return shlex.split(explained.stdout.splitlines()[-1])


def test_a_spec_in_one_file_takes_lists_and_tuples_with_their_gradients(cli, port, spec):
    ports = "-b", port(RIGHT + GRADIENTS), "-b", port(SWAPPED + GRADIENTS, "wrong.py")
    run = cli("run", "-s", spec, *ports, "-j", 2)
    assert [(r["backend"], r["status"], r["cause"]) for r in run.results] == [
        *[("my_port", "pass", None)] * 2,
        *[("wrong", "mismatch", "swapped")] * 2,
    ]
    assert run.result("blend/grad-plain/float32", "wrong")["failed_outputs"] == ["xs/0", "xs/1"]

    script = script_of(cli("explain", run.folder, "blend/grad-plain/float32"))
    assert [subprocess.run([*script, *file], cwd=run.folder.parent).returncode for file in ([], ["my_port.py"])] == [
        1,
        0,
    ]
    rerun = ElementTree.parse(run.folder / "junit.xml").find(".//failure").text.rpartition("tensorparity ")[2]
    assert cli(*shlex.split(rerun)).statuses == {"mismatch": 1}


@pytest.mark.parametrize("edit", ["xs[1] += 1", "xs.reverse()", "pair[0][:] = 0"])
def test_writing_into_a_list_or_its_items_is_caught(cli, port, spec, edit):
    source = RIGHT.replace("return", "y =") + f"    {edit}\n    return y"
    assert cli("run", "-s", spec, "-b", port(source), "-k", "value").results[0]["symptom"] == "changed-input"


def test_check_takes_a_spec_file_and_numbered_arrays(cli, port, spec, tmp_path):
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=9).astype("f4") for name in ("xs/1", "xs/0", "pair/0", "pair/1")}
    np.savez(tmp_path / "a.npz", **arrays)
    assert cli("check", spec, "--inputs", "a.npz", "-b", port(RIGHT)).statuses == {"pass": 1}
    arrays["xs/2"] = arrays.pop("xs/1")
    np.savez(tmp_path / "a.npz", **arrays)
    assert "xs/0, xs/1 and so on" in cli("check", spec, "--inputs", "a.npz", "-b", "my_port.py").stderr


def test_a_configured_spec_file_is_found_from_another_folder(cli, spec, port, tmp_path):
    (tmp_path / "tensorparity.toml").write_text(f'specs = ["{spec}"]\nbackends = ["{port(RIGHT)}"]')
    assert cli("run", cwd=tmp_path / "my specs").statuses["pass"] == 1


def test_an_implementation_runs_a_spec_on_a_built_in_backend(cli, port, tmp_path):
    spec = port(SPEC + 'Implementation = Implementation("blend", "numpy", "on_numpy.py")', "specs/blend_spec.py")
    flags = "run", "-b", "numpy", "-s", spec, "-s", "gelu", "-k", "blend/plain or gelu/matrix/float32"
    port("from helper import blend", "specs/on_numpy.py")
    port(SWAPPED, "specs/helper.py")
    run = cli(*flags)
    assert [(r["spec"], r["cause"]) for r in run.results] == [("gelu", None), ("blend", "swapped")]
    script = script_of(cli("explain", run.folder, "blend/plain/float32"))
    assert "times the noise" in subprocess.run(script, capture_output=True, text=True).stdout

    port(RIGHT, "specs/helper.py")
    assert cli("run", "--resume").statuses == {"pass": 2}
    port("import no_such_framework", "specs/on_numpy.py")
    broken = cli(*flags)
    assert [result["status"] for result in broken.results] == ["pass", "error"]
    assert "no_such_framework" in broken.text


def test_an_implementation_never_replaces_a_backends_own_function_and_a_misspelt_one_is_named(cli, install):
    plugin = """
        from tensorparity import Implementation, hookimpl
        @hookimpl
        def tensorparity_implementations():
            return [Implementation("gelu", backend, "acme_plugin.ops") for backend in ("numpy", "troch")]
    """
    variables = install(plugin=plugin, ops="def gelu(x): return x")
    run = cli("run", "-b", "numpy", "-k", "gelu/matrix/float32", env=variables)
    assert run.statuses == {"pass": 1}
    assert "numpy has its own gelu" in run.text
    assert "Did you mean 'torch'?" in run.text


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        (None, "does not exist"),
        ("x = 1", "defines no spec"),
        ("\n1 / 0", "ZeroDivisionError: division by zero (line 3)"),
        ("def (", "SyntaxError"),
        (SPEC.replace('"blend"', '"gelu"'), "a second spec named 'gelu'"),
    ],
    ids=["missing", "empty", "raising", "syntax", "taken"],
)
def test_a_bad_spec_file_is_named_with_the_cause(cli, port, source, phrase):
    run = cli("run", "-b", "numpy", "-s", port(source, "mine.py") if source else "mine.py")
    assert (run.status, run.folder.exists()) == (2, False)
    assert "mine.py" in run.stderr
    assert phrase in run.stderr


def test_agreeing_on_nothing_but_nan_is_no_pass(cli, port):
    spec = port(SPEC.replace("+ pair[1])", "+ pair[1]) * np.nan"), "nan_spec.py")
    assert cli("run", "-s", spec, "-b", port(RIGHT.rstrip() + " * np.nan"), "-k", "value").statuses == {
        "inconclusive": 1
    }
