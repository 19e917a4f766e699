"""What passes and what fails, on small NumPy models."""

import numpy as np
import pytest

import tensorparity

FIRST = "model/inputs/float32"


def test_rounding_passes_and_a_wrong_epsilon_is_placed(cli, wide, wrong):
    run = cli("compare", "source.py", wide, wrong)
    assert run.status == 1
    right = [result for result in run.results if result["backend"] == "wide"]
    assert [result["case"].split("/")[1] for result in right] == [
        "inputs", "other-values", "other-batch", "one-row", "other-length", "repeated-token", "long", "large-batch",
        "larger-values", "smaller-values",
    ]  # fmt: skip
    assert all(r["status"] == "pass" and 0 < r["error_ratio"] < 4 and r["culprit"] is None for r in right)
    failed = run.result(FIRST, "wrong")
    assert (failed["spec"], failed["status"], failed["culprit"]["layer"]) == ("model", "mismatch", "forward[0].norm[0]")
    assert "wrong.py, line 9" in failed["culprit"]["target"]
    assert 40 < failed["snr_db"] < 80
    assert "wrong differs from the source" in run.text


def test_from_python(tmp_path, wide, wrong):
    report = tensorparity.compare(tmp_path / "source.py", tmp_path / wide, tmp_path / wrong, shapes={"x": [3, 24]})
    assert {(result.backend, result.status) for result in report.results} == {("wide", "pass"), ("wrong", "mismatch")}
    assert report.model.inputs == "x [3, 24] drawn from seed 0"
    with pytest.raises(tensorparity.UsageError, match="does not exist"):
        tensorparity.compare(tmp_path / "source.py", tmp_path / "absent.py")


@pytest.mark.parametrize(
    ("answer", "symptom"),
    [
        ("forward(x) * 1.0001", "values"),
        ("forward(x)[..., ::-1]", "values"),
        ("np.where(np.arange(24) == 7, np.nan, forward(x))", "non-finite"),
        ("forward(x).transpose(0, 2, 1)", "shape"),
        ("forward(x) + 0.01 * (np.arange(x.size).reshape(x.shape) == 100)", "values"),
        ("0 * x", "values"),
    ],
)
def test_a_wrong_answer_fails(compared, network, answer, symptom):
    result = compared("source.py", network("port.py", f"def model(): return lambda x: {answer}")).result(FIRST)
    assert (result["status"], result["symptom"]) == ("mismatch", symptom)


def test_an_outlier_channel_hides_no_error_beside_it(compared, network):
    code = """
    GAIN = np.where(np.arange(24) == 3, 8400.3, 1.1).astype("float32")
    def model(): return lambda x: forward(x) * GAIN * np.where(np.arange(24) == 3, 1, {}).astype("float32")
    """
    run = compared(network("a.py", code.format(1)), network("b.py", code.format(1.0002)))
    assert run.result(FIRST)["status"] == "mismatch"


def test_a_length_that_is_baked_in_is_found(compared, network):
    source = network("a.py", "def model(): return lambda x: forward(x).sum(1) / x.shape[1]")
    run = compared(source, network("b.py", "def model(): return lambda x: forward(x).sum(1) / 5"))
    assert [r["case"].split("/")[1] for r in run.results if r["status"] != "pass"] == ["other-length", "long"]


def test_a_batch_of_one_row_is_tried(compared, network):
    run = compared("source.py", network("b.py", "def model(): return lambda x: forward(x).squeeze()"))
    failed = [result["case"] for result in run.results if result["status"] != "pass"]
    assert failed == ["model/one-row/float32", "model/long/float32"]  # which has one row too


MASKED = """
def inputs():
    return {{"x": rng.standard_normal((2, 6, 24)).astype("float32"), "mask": np.ones((2, 6), "int64")}}
def model():
    def pooled(x, mask):
        keep = mask[..., None].astype("float32")
        y = forward(x) + ({}).sum(1, keepdims=True) / keep.sum(1, keepdims=True)
        return {}
    return pooled
"""


def test_padding_may_hold_anything_but_must_not_leak(cli, network):
    source = network("a.py", MASKED.format("x * keep", "y"))
    zeroed, leaking = network("b.py", MASKED.format("x * keep", "y * keep")), network("c.py", MASKED.format("x", "y"))
    run = cli("compare", source, zeroed, leaking)
    failed = [(r["backend"], r["case"].split("/")[1]) for r in run.results if r["status"] != "pass"]
    assert failed == [("c", "padded"), ("c", "left-padded"), ("c", "mask-with-holes"), ("c", "ragged")]
    assert "at positions that the mask hides" in run.text


def test_a_near_tie_may_flip_and_a_clear_lead_may_not(cli, network):
    code = """
    W["head"][:, 1::2] = W["head"][:, ::2]
    W["head"][:, 1::2] *= np.float32(1 + 2**-23)
    def model(): return lambda x: {}
    """
    source = network("a.py", code.format("forward(x).argmax(-1)"))
    flipped = network("b.py", code.format("forward(x.astype('float64')).argmax(-1)"))
    run = cli("compare", source, flipped, network("c.py", code.format("forward(x).argmin(-1)")))
    assert {(r["backend"], r["status"]) for r in run.results} == {("b", "pass"), ("c", "mismatch")}
    assert "near ties" in run.text


DROPPING = """
def drop(x):
    kept = np.tanh(x) * (np.random.default_rng().random(x.shape) > 0.1)
    return kept
def model(): return lambda x: forward(x, act=drop)
"""


def test_a_target_that_varies_is_placed(compared, network):
    result = compared("source.py", network("b.py", DROPPING)).result(FIRST)
    assert (result["status"], result["symptom"], result["varies"]) == ("mismatch", "unrepeatable", True)
    assert "drop[0]" in result["culprit"]["target"]


def test_a_source_that_varies_is_no_reference(cli, network):
    run = cli("compare", network("a.py", DROPPING), "source.py")
    assert (run.status, run.statuses) == (2, {"inconclusive": 1})
    assert "the source a.py gives another answer on a second call, starting at forward[0].drop[0]" in run.text


def test_state_that_a_call_leaves_behind_is_found(cli, network):
    code = """
    LENGTHS = []
    def model():
        def call(x):
            LENGTHS.append(x.shape[1])
            return forward(x) * x.shape[1] / LENGTHS[0]
        return call
    """
    result = cli("compare", "source.py", network("b.py", code)).result("model/other-length/float32")
    assert (result["status"], result["symptom"]) == ("mismatch", "unrepeatable")


def test_without_noise_there_is_no_pass(cli, port):
    code = "def inputs(): return {{'ids': np.arange(40)}}\ndef model(): return lambda ids: np.sin(ids, dtype='{}')"
    models = port(code.format("float32"), "a.py"), port(code.format("float64"), "b.py")
    run = cli("compare", *models)
    assert (run.status, run.result(FIRST)["status"]) == (2, "inconclusive")
    assert "--min-snr" in run.text
    assert cli("compare", *models, "--min-snr", 100).status == 0


def test_outputs_pair_by_name_and_the_rest_are_listed(cli, network):
    source = network("a.py", "def model(): return lambda x: {'logits': forward(x), 'hidden': norm(x), 'y': x * 2.5}")
    run = cli("compare", source, network("b.py", "def model(): return lambda x: {'y': x * 2.5, 'logits': forward(x)}"))
    assert run.status == 0
    assert "b has no partner for the source's hidden, which went unchecked" in run.text


def test_every_set_of_inputs_is_judged(compared, network):
    code = """
    def inputs(): return [{{"x": np.float32(scale) * rng.standard_normal((2, 24), "float32")}} for scale in (1, 9)]
    def model(): return lambda x: forward({})
    """
    run = compared(network("a.py", code.format("x")), network("b.py", code.format("x.clip(-6, 6)")))
    assert [run.result(f"model/{name}/float32")["status"] for name in ("inputs", "inputs-2")] == ["pass", "mismatch"]


def test_half_precision_inside_is_named_and_can_be_judged_so(cli, network):
    code = """
    for name in W:
        W[name] = W[name].astype("float16")
    def model(): return lambda x: forward(x.astype("float16"), {}).astype("float32")
    """
    half, broken = network("b.py", code.format("1e-5")), network("c.py", code.format("0.3"))
    run = cli("compare", "source.py", half, broken)
    assert [run.result(FIRST, name)["cause"] for name in "bc"] == ["lower-precision", "epsilon+lower-precision"]
    assert "--dtype float16 judges it so" in run.text
    again = cli("compare", "source.py", half, broken, "--dtype", "float16")
    assert {r["status"] for r in again.results if r["backend"] == "b"} == {"pass"}
    assert again.result("model/inputs/float16", "c")["status"] == "mismatch"


def test_a_quantised_port_needs_a_floor_and_a_wrong_one_gets_none(cli, network, wrong):
    code = """
    for name, levels in {"first": 127, "second": 7, "head": 127}.items():
        step = np.abs(W[name]).max() / levels
        W[name] = np.rint(W[name] / step) * step
    def model(): return lambda x: forward(x)
    """
    run = cli("compare", "source.py", network("b.py", code))
    result, outcome = run.result(FIRST), run.report["model"]["outcomes"][0]
    assert (result["status"], result["cause"]) == ("mismatch", "quantised")
    assert outcome["shares"][0]["share"] > 0.5
    assert 0.9 < outcome["outputs"][0]["cosine"] < 1
    assert cli("compare", "source.py", "b.py", "--min-snr", 10).status == 0
    assert cli("compare", "source.py", "b.py", "--min-snr", 40).status == 1
    assert cli("compare", "source.py", wrong, "--min-snr", 10).status == 1


@pytest.mark.parametrize("kind", ["npz", "safetensors", "folder"])
def test_a_dump_of_another_program(cli, network, tmp_path, kind):
    from safetensors.numpy import save_file

    assert cli("compare", "source.py").status == 0
    parts = {}
    exec((tmp_path / "source.py").read_text(), parts)
    with np.load(tmp_path / "tensorparity-report" / "inputs.npz") as given:
        x, weights = given["x"].astype("float64"), parts["W"]

    def dump(name, eps):
        active = np.tanh(hidden := x @ weights["first"])
        mixed = (normed := parts["norm"](active, eps)) @ weights["second"]
        tensors = {"t0": hidden, "t1": active, "t2": normed, "t3": mixed, "result": (mixed + x) @ weights["head"]}
        tensors = {key: value.astype("float32").ravel() for key, value in tensors.items()}
        if kind == "folder":
            (tmp_path / name).mkdir()
            for key, value in tensors.items():
                np.save(tmp_path / name / key, value)
            return name
        path = tmp_path / f"{name}.{kind}"
        np.savez(path, **tensors) if kind == "npz" else save_file(tensors, path)
        return path.name

    run = cli("compare", "source.py", dump("right", 1e-5), dump("wrong", 1e-3))
    assert [result["status"] for result in run.results] == ["pass", "mismatch"]
    assert (run.results[1]["culprit"]["layer"], run.results[1]["culprit"]["target"]) == ("forward[0].norm[0]", "t2")
    swapped = cli("compare", dump("trusted", 1e-3), "source.py")
    assert swapped.result(FIRST)["culprit"]["layer"] == "t2"


@pytest.mark.parametrize(
    ("body", "status"),
    [("__import__('os').abort()", "crash"), ("__import__('time').sleep(99)", "timeout"), ("1 / 0", "error")],
)
def test_a_model_that_dies_is_a_result_and_the_others_go_on(cli, network, wide, body, status):
    run = cli("compare", "source.py", network("b.py", f"def model(): return lambda x: {body}"), wide, "--timeout", 3)
    assert (run.status, run.result(FIRST, "b")["status"], run.statuses["pass"]) == (1, status, 10)


def test_a_source_that_crashes_is_a_result_too(cli, network):
    run = cli("compare", network("a.py", "def model(): return lambda x: __import__('os').abort()"), "source.py")
    assert (run.status, run.result(FIRST)["status"]) == (1, "crash")
    assert "the source a.py failed, not the target" in run.text


def test_a_port_that_loops_over_the_batch_is_placed(compared, network):
    looping = network("b.py", "def model(): return lambda x: np.stack([forward(row, eps=1e-3) for row in x])")
    result = compared("source.py", looping).result(FIRST)
    assert (result["culprit"]["layer"], result["cause"]) == ("forward[0].norm[0]", "epsilon")


def test_wrong_labels_are_placed_at_the_first_wrong_op(compared, network):
    code = "def model(): return lambda x: forward(x, eps={}).argmax(-1)"
    run = compared(network("a.py", code.format(1e-5)), network("b.py", code.format(9.0)))
    assert run.result(FIRST)["culprit"]["layer"] == "forward[0].norm[0]"


def test_padding_that_the_source_zeroes_may_hold_anything(cli, network):
    source = network("a.py", MASKED.format("x * keep", "y * keep"))
    run = cli("compare", source, network("b.py", MASKED.format("x * keep", "y")))
    assert run.status == 0, run.text
