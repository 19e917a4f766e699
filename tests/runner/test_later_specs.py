"""Specs and arguments that came after the first release take nothing from ports and plugins that were there before."""

import pytest

HELPERS = """
import functools
from numpy import resize
from tensorparity_numpy.backend import gelu

def rms_norm(x, gain):
    return x * gain

def timed(function):
    return lambda *args, **kwargs: function(*args, **kwargs)

@timed
def conv2d(images, filters):
    return images

def max_pool1d(x, size):
    return x

rope = max
"""


def test_a_helper_with_a_later_specs_name_is_unsupported_with_a_hint(cli, port):
    run = cli("run", "-b", port(HELPERS), "-s", "gelu", "--family", "decoder", "--family", "vision", "-j", 1)
    assert (run.status, run.report["warnings"]) == (0, []), run.stdout
    assert {r["status"] for r in run.results if r["spec"] != "gelu"} == {"unsupported"}
    for spec in ("rms_norm", "conv2d", "resize", "rope"):
        first = next(r for r in run.results if (r["spec"], r["dtype"]) == (spec, "float32"))
        assert f"To implement the spec, write: def {spec}(x, " in first["message"]


def test_a_strict_run_minds_such_a_helper_only_where_its_spec_is_asked_for(cli, port):
    selection = ["-b", port(HELPERS), "--strict", "-s", "gelu", "--dtype", "float32", "-k", "not gradient", "-j", 1]
    assert cli("run", *selection, "--family", "vision").status == 0
    assert cli("run", *selection, "-s", "conv2d").status == 1


def test_doctor_notes_such_a_helper_and_passes(cli, port):
    run = cli("doctor", "-b", port(HELPERS))
    assert run.status == 0, run.stdout
    assert "def rms_norm(x, weight, eps)" in " ".join(run.stdout.split())


def test_a_function_of_a_first_release_spec_that_takes_other_arguments_is_still_an_error(cli, port):
    run = cli("run", "-b", port("def gelu(values):\n    return values"), "-s", "gelu", "-j", 1)
    assert run.statuses["error"]
    assert not run.statuses["pass"]


def test_a_type_error_inside_an_implementation_is_still_an_error(cli, port):
    source = "def rms_norm(x, weight, eps):\n    return np.mean(x, eps=eps)"
    assert cli("run", "-b", port(source), "-s", "rms_norm", "-j", 1).statuses["error"]


def test_a_misspelt_implementation_of_a_later_spec_gets_a_suggestion(cli, port):
    run = cli("run", "-b", port("def rmsnorm(x, weight, eps):\n    return x"), "-s", "rms_norm", "-j", 1)
    assert "Did you mean rms_norm?" in " ".join(run.report["warnings"])


@pytest.mark.parametrize("parameters", ["q, k, v, mask", "q, k, v, mask, **ignored"])
def test_attention_without_a_bias_is_unsupported_on_those_cases_alone(cli, port, parameters):
    source = f"""
        from tensorparity_numpy import masking

        def attention({parameters}):
            return masking.attention(q, k, v, mask)
    """
    run = cli(
        "run", "-b", port(source), "-s", "attention", "--dtype", "float32", "-k", "value and not open", "--strict"
    )
    assert run.status == 0
    assert {("bias" in r["tags"], r["status"]) for r in run.results} == {(False, "pass"), (True, "unsupported")}
    assert "def attention(q, k, v, mask, bias=None)" in run.results[-1]["message"]


SPEC = """
from tensorparity import Implementation
from tensorparity_specs import Case, Output, Spec

SPEC = Spec(
    name="resize",
    family="mine",
    summary="Halves",
    inputs=lambda draw: {"x": draw.normal(9)},
    reference=lambda fp, x: fp(x / 2),
    outputs=lambda x: Output(["item"]),
    cases=[Case("nine", dtypes=["float32"])],
)
"""
PLUGIN = """
from tensorparity import hookimpl

@hookimpl
def tensorparity_specs():
    return [SPEC]
"""
HALVES = "def resize(x):\n    return x / 2"


def test_a_plugins_spec_wins_and_built_in_functions_are_not_called_for_it(cli, port, install):
    borrowed = port("from tensorparity_numpy.backend import *", "borrowed.py")
    backends = ["-b", "numpy", "-b", borrowed, "-b", port(HALVES)]
    run = cli("run", *backends, "-s", "resize", "-j", 1, env=install(plugin=SPEC + PLUGIN))
    assert [(r["case"], r["status"]) for r in run.results] == [
        ("resize/nine/float32", status) for status in ("unsupported", "unsupported", "pass")
    ]
    assert run.results[0]["message"] == "no function named resize"
    assert not run.report["warnings"]


def test_a_spec_file_wins_too_with_its_implementation_for_a_built_in_backend(cli, port):
    port(HALVES, "halves.py")
    spec = port(SPEC + 'ON_NUMPY = Implementation("resize", "numpy", "halves.py")', "mine.py")
    run = cli("run", "-b", "numpy", "-s", spec)
    assert ([r["status"] for r in run.results], run.report["warnings"]) == (["pass"], [])


@pytest.mark.frameworks
def test_built_in_findings_and_native_ops_say_nothing_of_a_replaced_spec(cli, port):
    port("def resize(x):\n    return x", "wrong.py")
    run = cli(
        "run", "-b", "torch", "-s", port(SPEC + 'WRONG = Implementation("resize", "torch", "wrong.py")', "mine.py")
    )
    assert run.status == 1
    assert not [case for finding in run.report["findings"] for case in finding["cases"] if case.startswith("resize")]
    assert "resize" not in run.report["backends"][0]["native_ops"]


def test_a_spec_of_the_first_release_keeps_its_name(cli, port):
    run = cli("run", "-b", "numpy", "-s", port(SPEC.replace('"resize"', '"gelu"'), "mine.py"))
    assert run.status == 2
    assert "a second spec named 'gelu'" in run.stderr
