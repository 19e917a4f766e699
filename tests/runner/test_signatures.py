"""A function with a spec's name is that spec's implementation, and must take its arguments."""

import pytest

UNFIT = """
from numpy import resize

def rms_norm(x, wieght, eps):
    return x

def timed(function):
    return lambda *args, **kwargs: function(*args, **kwargs)

@timed
def conv2d(images, filters):
    return images

rope = max
"""


def test_a_function_that_cannot_take_its_specs_arguments_fails_with_the_next_step(cli, port):
    specs = ["conv2d", "resize", "rms_norm", "rope"]
    run = cli("run", "-b", port(UNFIT), *(f"-s{spec}" for spec in specs), "--quick", "-k", "not gradient", "-j", 1)
    assert (run.status, run.statuses["pass"]) == (1, 0)
    for spec in specs:
        message = next(r["message"] for r in run.results if (r["spec"], r["status"]) == (spec, "error"))
        assert f"Write: def {spec}(x, " in message
        assert f"import it as _{spec}" in message

    doctor = cli("doctor", "-b", "my_port.py")
    assert doctor.status == 1
    assert "def rms_norm(x, weight, eps)" in doctor.text


def test_a_misspelt_optional_parameter_fails(cli, port):
    source = "def attention(q, k, v, mask, bais=None, **ignored): return q"
    run = cli("run", "-b", port(source), "-s", "attention", "--dtype", "float32", "-k", "value and bias", "-j", 1)
    assert set(run.statuses) == {"error"}
    assert "takes bais, and the spec passes bias" in run.results[0]["message"]


def test_a_type_error_inside_an_implementation_gets_no_such_advice(cli, port):
    source = "def rms_norm(x, weight, eps):\n    return np.mean(x, eps=eps)"
    run = cli("run", "-b", port(source), "-s", "rms_norm", "-j", 1)
    assert run.statuses["error"]
    assert "helper" not in run.text


def test_a_misspelt_implementation_gets_a_suggestion(cli, port):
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


def test_a_built_in_spec_keeps_its_name(cli, port):
    run = cli("run", "-b", "numpy", "-s", port(SPEC, "mine.py"))
    assert run.status == 2
    assert "a second spec named 'resize'. Rename it" in run.text
