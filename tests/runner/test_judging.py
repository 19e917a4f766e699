"""What the judge accepts, what it refuses, and what it says."""

from pathlib import Path

import pytest

import tensorparity_numpy

RIGHT = """
import math

def right(x):
    return x / 2 * (1 + np.vectorize(math.erf, otypes=[x.dtype])(x / math.sqrt(2)))
"""
GELU = "gelu/matrix/float32"


def source(module):
    text = (Path(tensorparity_numpy.__file__).parent / f"{module}.py").read_text()
    return text.replace("from __future__", "# ").replace("from .masking", "from tensorparity_numpy.masking")


@pytest.mark.parametrize(
    ("body", "symptom", "phrase"),
    [
        ("return right(x).astype(float)", "dtype", "has dtype float64, expected float32"),
        ("return right(x)[None]", "shape", "has shape [1, 5, 33], expected [5, 33]"),
        ("return {'y': right(x)}", "structure", "returned a dict, expected one array"),
        ("return (right(x),)", "structure", "returned a tuple"),
        ("pass", "structure", "returned None"),
        ("y = right(x); y[2, 7] = np.nan; return y", "non-finite", "at dim0 2, feature 7"),
        ("y = right(x); y[4, 32] += 1e-4; return y", "values", "feature 32"),
        ("x[...] = right(x); return x", "changed-input", "wrote into its argument x"),
        ("gelu.calls = getattr(gelu, 'calls', 0) + 1; return right(x) * gelu.calls", "unrepeatable", "second"),
    ],
)
def test_mismatches_say_what_is_wrong(cli, port, body, symptom, phrase):
    result = cli("run", "-b", port(f"{RIGHT}\ndef gelu(x):\n    {body}"), "-k", GELU).result(GELU)
    assert (result["status"], result["symptom"], result["cause"]) == ("mismatch", symptom, None)
    assert phrase in result["message"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))", "tanh-gelu"),
        ("right(x.astype(np.float16)).astype(x.dtype)", "lower-precision"),
        ("right(x.astype(np.float16).astype(x.dtype))", "lower-precision"),
        # Each of these is as small as float16 rounding, or close to a known mistake, and is neither.
        ("right(x) * 1.0003", "result-scaled"),
        ("x / 2 * (1 + np.tanh(0.7979 * (x + 0.0447 * x**3)))", None),
        ("right(x) * (1 + 3e-4 * np.random.standard_normal(x.shape).astype(x.dtype))", None),
    ],
)
def test_a_cause_is_named_only_when_it_is_the_cause(cli, port, body, cause):
    result = cli("run", "-b", port(f"{RIGHT}\ndef gelu(x):\n    return {body}"), "-k", GELU).result(GELU)
    assert (result["status"], result["cause"]) == ("mismatch", cause)


def test_one_pass_variance_is_caught_and_not_blamed_on_a_cast(cli, port):
    code = """
        def layer_norm(x, weight, bias, eps):
            mean = x.mean(-1, keepdims=True)
            return (x - mean) / np.sqrt((x * x).mean(-1, keepdims=True) - mean * mean + eps) * weight + bias
    """
    run = cli("run", "-b", port(code), "-s", "layer_norm")
    assert run.result("layer_norm/large-mean/float64")["status"] == "mismatch"
    assert run.result("layer_norm/matrix/float32")["status"] == "pass"
    assert {result["cause"] for result in run.results} == {None, "one-pass-variance", "squares-overflow-float16"}


def test_mistakes_that_one_case_cannot_tell_apart_are_told_by_others_or_stay_suspects(cli, port):
    code = source("recurrent").replace("rows = t < lengths", "rows = t < lengths + steps")
    flags = "-k", "gru/reverse-ragged/float32"
    assert cli("run", "-b", port(code), *flags).results[0]["cause"] == "lengths-ignored"
    reverse_only = code.replace(
        "    if not time_major:", "    if direction != 'reverse': raise NotImplementedError\n    if not time_major:"
    )
    (result,) = cli("run", "-b", port(reverse_only), *flags).results
    assert (result["cause"], result["suspects"]) == (None, ["lengths-ignored", "reverse-over-padding"])


def test_dying_while_a_cause_is_sought_leaves_the_mismatch(cli, port):
    code = f"""{RIGHT}
def gelu(x):
    if hasattr(gelu, "called"):
        __import__("os").abort()
    gelu.called = True
    return right(x.astype(np.float16)).astype(x.dtype)
"""
    run = cli("run", "-b", port(code), "-k", f"{GELU} or gelu/vector/float32")
    assert (run.statuses, run.report["backends"][0]["incidents"]) == ({"mismatch": 2}, [])


def test_the_location_is_the_first_step_that_goes_wrong(cli, port):
    code = source("recurrent").replace("rows = t < lengths", "rows = t < lengths; states['h'][d] += t == 3")
    run = cli("run", "-b", port(code), "-k", "gru/forward/float32 or gru/reverse-time-major/float32")
    for case, axes in (("forward", ["batch", "time", "hidden"]), ("reverse-time-major", ["time", "batch", "hidden"])):
        location = run.result(f"gru/{case}/float32")["location"]
        assert (location["output"], list(location["index"]), location["index"]["time"]) == ("y", axes, 3)
        assert not location["padding"]


def test_the_location_is_the_first_layer_and_knows_padding(cli, port):
    code = source("bert").replace(
        "        number += 1", "        hidden[input_mask == 0] += number\n        number += 1"
    )
    location = cli("run", "-b", port(code), "-k", "bert/holes/float32").results[0]["location"]
    assert (location["output"], location["padding"]) == ("layer_1", True)


def test_bert_needs_only_logits_and_an_unknown_output_is_pointed_out(cli, port):
    code = source("bert").replace('{**outputs, "sequence": hidden, "pooled": pooled,', '{"pooler": pooled,')
    run = cli("run", "-b", port(code), "-k", "bert/holes/float32")
    assert run.statuses == {"pass": 1}
    assert "Did you mean 'pooled'?" in run.report["warnings"][0]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("return x == y", "pass"),
        ("return x == y if x.shape == y.shape else np.zeros(x.shape, bool)", "mismatch"),
        ("raise ValueError", "error"),
        ("return x == y if x.shape == y.shape else a_typo", "error"),
    ],
)
def test_invalid_input_must_raise_while_its_twin_passes(cli, port, body, status):
    assert cli("run", "-b", port(f"def equal(x, y): {body}"), "-s", "equal", "-k", "invalid").statuses == {status: 1}


@pytest.mark.parametrize(
    ("body", "convention"),
    [
        ("return right(q, k, v, mask)", "NaN"),
        ("return np.nan_to_num(right(q, k, v, mask))", "zeros"),
        ("return softmax(np.where(mask[:, None], q @ k.mT / 8**0.5, np.float32(-1e30))) @ v", "mean of the values"),
        ("return right(q, k, v, mask) if mask is None or mask.any(-1).all() else int('no key')", "raises ValueError"),
        ("return q", "accepts silently"),
    ],
)
def test_an_open_case_names_the_convention(cli, port, body, convention):
    code = f"from tensorparity_numpy.masking import attention as right, softmax\ndef attention(q, k, v, mask): {body}"
    run = cli("run", "-b", port(code), "-k", "fully-masked-query")
    assert (run.status, run.results[0]["status"], run.results[0]["convention"]) == (0, "observed", convention)


def test_a_damaged_cache_is_recomputed(cli, tmp_path):
    variables = {"TENSORPARITY_CACHE": str(tmp_path / "cache")}
    cli("run", "-b", "numpy", "-k", GELU, env=variables)
    (cached,) = (tmp_path / "cache" / "references").iterdir()
    cached.write_bytes(cached.read_bytes()[:-1000] + bytes(1000))
    assert cli("run", "-b", "numpy", "-k", GELU, env=variables).result(GELU)["error_ratio"] < 3


def test_selftest_catches_and_names_every_known_mistake(cli):
    run = cli("selftest")
    assert run.status == 0, run.stdout
    rows = {tuple(words[:2]): words[2:] for words in map(str.split, run.stdout.splitlines())}
    assert rows["gelu", "tanh-gelu"][1:4] == ["drowns", "drowns", "yes"]
    assert rows["gru", "lengths-ignored"][3] == "yes"


@pytest.mark.parametrize("seed", [0, 1])
def test_a_correct_port_that_rounds_differently_raises_no_alarm(cli, seed):
    run = cli("run", "-b", Path(__file__).parents[2] / "benchmarks" / "unusual_port.py", "--seed", seed)
    assert run.status == 0, run.stdout
    assert run.statuses["pass"] > 250


ATTENTION = """
def attention(q, k, v, mask):
    scores = q @ k.mT / {scale}
    if mask is not None:
        scores = {masked}
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v
"""
ROOT, HIDE = "q.shape[-1] ** 0.5", "np.where(mask[:, None], scores, -np.inf)"


@pytest.mark.parametrize(
    ("scale", "masked", "causes"),
    [
        # Each of these is some known mistake on a few cases, and something else on the others.
        ("8", HIDE, {"attention-scale"}),
        ("int(q.shape[-1] ** 0.5)", HIDE, {None}),
        (ROOT, HIDE.replace("mask[:, None]", "mask[:, None, -1:]"), {None}),
        (ROOT, "scores - np.float32(1000) * ~mask[:, None]", {"mask-penalty-too-small"}),
        (ROOT, HIDE.replace("mask[:, None]", "mask.any(1)[:, None, None]"), {"mask-reduced-to-keys"}),
        # However the port treats the rows that the inverted mask leaves empty.
        (ROOT, "np.where(mask[:, None], np.float32(-1e9), scores)", {"mask-inverted"}),
        (ROOT, "np.where(mask[:, None], -np.inf, scores)", {"mask-inverted"}),
    ],
)
def test_a_coincidence_on_one_case_is_not_a_cause(cli, port, scale, masked, causes):
    run = cli("run", "-b", port(ATTENTION.format(scale=scale, masked=masked)), "-s", "attention", "--dtype", "float32")
    assert {result["cause"] for result in run.results if result["status"] == "mismatch"} == causes
    assert not any(result.get("suspects") for result in run.results)


def test_a_missing_epsilon_is_not_taken_for_a_small_one(cli, port):
    run = cli(
        "run",
        "-b",
        port(source("bert").replace("variance + eps", "variance")),
        "-s",
        "layer_norm",
        "--dtype",
        "float32",
    )
    assert {result["cause"] for result in run.results} == {"epsilon-dropped", None}


def test_state_that_an_earlier_call_left_is_pointed_out(cli, port):
    code = source("bert").replace(
        "    centred = ", "    bias = vars(layer_norm).setdefault(str(bias.shape), bias)\n    centred = "
    )
    run = cli("run", "-b", port(code), "-s", "layer_norm", "--dtype", "float32")
    assert run.status == 1
    assert any("an earlier call left state behind" in result.get("message", "") for result in run.results)


def test_changing_the_dict_of_weights_is_changing_an_input(cli, port):
    code = source("bert").replace("    return {**outputs", "    del weights['classifier.bias']\n    return {**outputs")
    assert cli("run", "-b", port(code), "-k", "bert/holes/float32").results[0]["symptom"] == "changed-input"
