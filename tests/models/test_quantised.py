"""Quantised targets, with and without a bug."""

import numpy as np
import pytest

from tensorparity._subjects.process.remote.models import dequantised

FIRST = "model/inputs/float32"

GRAPHS = """
    import numpy as np, onnx, quantise
    from onnx import helper, numpy_helper

    rng = np.random.default_rng(0)
    SHAPES = {"a": (64, 64), "b": (64, 64), "c": (64, 64), "bias": 64, "gamma": 64}
    WEIGHTS = {name: rng.standard_normal(shape) / 8 for name, shape in SHAPES.items()}
    WEIGHTS["gamma"] += 1
    X = rng.standard_normal((16, 64)).astype("float32")
    np.savez("given.npz", x=X)

    def save(file, epsilon=1e-5, **changed):
        steps = [("MatMul", "x a", "first"), ("Add", "first bias", "shifted"), ("Relu", "shifted", "active")]
        steps += [("MatMul", "active b", "second"), ("LayerNormalization", "second gamma", "normed")]
        steps += [("MatMul", "normed c", "y")]
        own = {"normed": {"epsilon": epsilon}}
        nodes = [helper.make_node(op, read.split(), [made], made, **own.get(made, {})) for op, read, made in steps]
        x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", 64]) for name in "xy")
        weights = [numpy_helper.from_array(a.astype("float32"), name) for name, a in (WEIGHTS | changed).items()]
        graph = helper.make_graph(nodes, "graph", [x], [y], weights)
        onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), file)
        return file

    def dynamic(name, **bug): quantise.dynamic(save("plain.onnx", **bug), f"{name}.onnx")
    def qdq(name, **bug): quantise.qdq(save("plain.onnx", **bug), f"{name}.onnx", "given.npz")
    def blocks(name, **bug): quantise.blocks(save("plain.onnx", **bug), f"{name}.onnx")

    save("source.onnx")
"""


@pytest.mark.frameworks
@pytest.mark.parametrize("quantiser", ["dynamic", "qdq", "blocks"])
def test_a_bug_fails_whatever_the_floor_and_honest_rounding_passes(cli, script, quantiser):
    code = f"""
    {quantiser}("honest")
    {quantiser}("epsilon", epsilon=1e-3)
    {quantiser}("louder", a=WEIGHTS["a"] * 1.04)
    {quantiser}("folded", a=WEIGHTS["a"] / 8**0.5, bias=WEIGHTS["bias"] / 8**0.5, b=WEIGHTS["b"] * 8**0.5)
    {quantiser}("unbiased", bias=WEIGHTS["bias"] * 0)
    """
    script("onnxruntime", GRAPHS + code)
    targets = [f"{name}.onnx" for name in ("honest", "folded", "epsilon", "louder", "unbiased")]
    run = cli("compare", "source.onnx", *targets, "--inputs", "given.npz", "--min-snr", "3")
    first = {result["backend"]: result for result in run.results if result["case"] == FIRST}
    assert {result["status"] for result in run.results if result["backend"] in ("honest", "folded")} == {"pass"}
    assert {name: result["cause"] for name, result in first.items() if result["status"] == "mismatch"} == {
        "epsilon": "epsilon",
        "louder": "weight-scale",
        "unbiased": "bias-dropped",
    }
    assert first["epsilon"]["culprit"]["op"] == "LayerNormalization"
    splits = {own["backend"]: own["split"] for own in run.report["model"]["outcomes"] if own["case"] == FIRST}
    assert splits["honest"]["bugs_db"] is None
    assert "honest pass in inputs/float32 rounding Rounding, not a bug." in run.text
    assert splits["unbiased"]["bugs_db"] < 30
    assert splits["honest"]["weights_db"] > 10


@pytest.mark.frameworks
def test_a_relu6_that_the_quantiser_folds_into_a_narrower_range_is_no_bug(cli, script):
    code = """
    model = onnx.load(save("capped.onnx", a=WEIGHTS["a"] * 1.5))
    (relu,) = [node for node in model.graph.node if node.op_type == "Relu"]
    relu.CopyFrom(helper.make_node("Clip", ["shifted", "low", "high"], relu.output, relu.name))
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(v), n) for n, v in (("low", 0), ("high", 6)))
    onnx.save(model, "capped.onnx")
    quantise.qdq("capped.onnx", "honest.onnx", "given.npz", reduce_range=True)
    np.savez("larger.npz", x=2 * X)
    """
    script("onnxruntime", GRAPHS + code)
    assert cli("compare", "capped.onnx", "honest.onnx", "--inputs", "larger.npz", "--min-snr", "1").status == 0


@pytest.mark.frameworks
def test_a_normalisation_that_is_folded_into_weak_and_dead_channels_is_still_checked(cli, port, script):
    source = """
    import torch
    from torch import nn

    def inputs(): return {"input": np.random.default_rng(1).standard_normal((2, 3, 12, 12)).astype("float32")}

    def model(eps=1e-5):
        torch.manual_seed(0)
        net = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16, eps), nn.ReLU())
        net[3].weight.data = torch.tensor([1, -1, 0.02, 1e-9]).repeat(4)
        net[3].running_var.fill_(0.02)
        return net.eval()
    """
    code = """
    import numpy as np, quantise, torch, m
    np.savez("given.npz", **m.inputs())
    for file, eps in {"honest.onnx": 1e-5, "epsilon.onnx": 1e-3}.items():
        torch.onnx.export(m.model(eps), (torch.zeros(2, 3, 12, 12),), file, input_names=["input"], dynamo=False)
        quantise.qdq(file, file, "given.npz")
    """
    port(source, "m.py")
    script("torch", code)
    run = cli("compare", "m.py", "honest.onnx", "epsilon.onnx", "--min-snr", "3")
    wrong = [result for result in run.results if result["status"] != "pass"]
    assert [result["backend"] for result in wrong] == ["epsilon"]
    assert wrong[0]["culprit"]["layer"] in ("2", "3")  # which are one node of the graph


# Each form has an honest port, and one whose epsilon is wrong.
FORMS = """
W = {name: (rng.standard_normal((64, 64)) / 8).astype("float32") for name in "ab"}

def inputs():
    return {"x": np.random.default_rng(1).standard_normal((16, 64)).astype("float32")}

def codes(array, levels=127):
    scale = np.abs(array).max(-1, keepdims=True) / levels
    whole = np.rint(array / scale).astype("int8")
    return whole, scale

def network(weights, product, eps=1e-5):
    def forward(x):
        hidden = product(x, weights["a"])
        active = np.tanh(hidden)
        normed = active / np.sqrt(np.square(active).mean(-1, keepdims=True) + eps)
        y = product(normed, weights["b"])
        return y
    return forward

def model(): return network(W, lambda x, weight: x @ weight.T)

def stored_as_floats(**bug):
    weights = {name: np.multiply(*codes(array)) for name, array in W.items()}
    return network(weights, lambda x, weight: x @ weight.T, **bug)

def in_groups(**bug):
    def product(x, weight):
        matrix = (weight[0] * weight[1]).reshape(64, 64)
        return x @ matrix.T
    return network({name: codes(array.reshape(-1, 32), 7) for name, array in W.items()}, product, **bug)

def scaled_after(**bug):
    def product(x, weight):
        whole, scale = weight
        return (x @ whole.T) * scale.T
    return network({name: codes(array) for name, array in W.items()}, product, **bug)

def scales_in_half(**bug):
    def product(x, weight):
        whole, scale = weight
        return (x @ whole.T) * scale.T
    rounded = {name: (codes(array)[0], codes(array)[1].astype("float16")) for name, array in W.items()}
    return network(rounded, product, **bug)

def with_activations(**bug):
    def product(x, weight):
        (own, scale), (theirs, other) = codes(x), weight
        return (own.astype("int32") @ theirs.T).astype("float32") * scale * other.T
    return network({name: codes(array) for name, array in W.items()}, product, **bug)
"""


@pytest.mark.parametrize(
    "form", ["stored_as_floats", "in_groups", "scaled_after", "scales_in_half", "with_activations"]
)
def test_a_function_that_quantises_in_its_own_way_is_told_from_a_bug(judged, form):
    code = f"{FORMS}\ndef honest(): return {form}()\ndef wrong(): return {form}(eps=0.01)"
    run, failing = judged(code, "wrong", "honest", min_snr=3)
    assert failing["honest"] == {}
    assert not [gap for gap in run.result(FIRST, "honest")["coverage"]["gaps"] if gap["part"] == "check"]
    assert (run.result(FIRST)["status"], run.result(FIRST)["culprit"]["op"]) == ("mismatch", "normed")


TIED = """
TABLE = rng.standard_normal((40, 32)).astype("float32")
ROUNDED = np.rint(TABLE * 25) / 25
MIXING = (rng.standard_normal((32, 32)) / 6).astype("float32")

def inputs():
    ids = np.random.default_rng(1).integers(40, size=(2, 6))
    return {"ids": ids, "mask": np.array([[1] * 6, [1] * 4 + [0] * 2])}

def network(head, mixing, eps=1e-5):
    def forward(ids, mask):
        embedded = TABLE[ids]
        x = embedded @ mixing
        shares = np.exp(np.where(mask[:, None] > 0, x @ x.mT / 32, -1e4))
        mixed = shares @ x / shares.sum(-1, keepdims=True)
        normed = mixed / np.sqrt(np.square(mixed).mean(-1, keepdims=True) + eps)
        logits = normed @ head.T
        return logits
    return forward

def model(): return network(TABLE, MIXING)
def honest(): return network(ROUNDED, np.rint(MIXING * 150) / 150)
def epsilon(): return network(ROUNDED, np.rint(MIXING * 150) / 150, eps=1e-4)
"""


def test_a_twin_gets_its_tied_weight_again_in_a_new_process(cli, port):
    code = f"""{TIED}
import os
def dying():
    forward = honest()
    def call(ids, mask):
        if len(ids) == 3 and not os.path.exists("died"):
            open("died", "w").close()
            os._exit(1)
        return forward(ids, mask)
    return call
"""
    run = cli("compare", port(f"rng = np.random.default_rng(0)\n{code}", "m.py"), "m.py:dying", "--min-snr", "3")
    assert {result["status"] for result in run.results} == {"pass"}


def test_a_tied_weight_may_be_rounded_in_only_one_of_its_places(judged):
    _, failing = judged(TIED, "honest", "epsilon", min_snr=3)
    assert (failing["honest"], failing["epsilon"]["inputs"]) == ({}, "mismatch")


@pytest.mark.frameworks
def test_torchs_dynamic_quantisation_is_told_from_a_bug(cli, port):
    code = """
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self, eps):
            super().__init__()
            torch.manual_seed(0)
            self.first, self.norm, self.lstm = nn.Linear(32, 32), nn.LayerNorm(32, eps), nn.LSTM(32, 32)

        def forward(self, x):
            return self.lstm(self.norm(self.first(x)))[0]

    def inputs(): return {"x": np.random.default_rng(1).standard_normal((6, 2, 32)).astype("float32")}
    def model(): return Net(1e-5).eval()
    def honest(): return torch.ao.quantization.quantize_dynamic(model())
    def wrong(): return torch.ao.quantization.quantize_dynamic(Net(1e-3).eval())
    """
    file = port(code, "m.py")
    run = cli("compare", file, f"{file}:honest", f"{file}:wrong", "--min-snr", "3")
    assert {r["status"] for r in run.results if r["backend"].endswith("honest")} == {"pass"}
    (wrong,) = [r for r in run.results if r["backend"].endswith("wrong") and r["case"] == FIRST]
    assert (wrong["culprit"]["layer"], wrong["cause"]) == ("norm", "epsilon")


@pytest.mark.frameworks
def test_a_format_that_is_not_known_is_no_pass(cli, script):
    code = """
    kind = quantise.quantization.QuantFormat.QOperator
    quantise.qdq("source.onnx", "fused.onnx", "given.npz", quant_format=kind)
    """
    script("onnxruntime", GRAPHS + code)
    run = cli("compare", "source.onnx", "fused.onnx", "--inputs", "given.npz", "--min-snr", "3")
    assert run.status == 2
    assert "QLinearMatMul" in run.result(FIRST)["message"]


@pytest.mark.parametrize(
    ("change", "state", "gain"),
    [
        (lambda w: w, "rounded", 1.0),
        (lambda w: w * 1.04, "rounded", 1.04),
        (lambda w: w * np.linspace(0.5, 2, 48)[:, None], "rescaled", 1.0),
        (lambda w: w * np.resize([-3, 0.2, 3], (48, 1)), "rescaled", 1.0),
        (lambda w: w + 0.05, "wrong", 1.0),
        (lambda w: np.where(np.eye(48, 64), 0, w), "wrong", pytest.approx(1, abs=0.05)),
        (lambda w: w[::-1], "unknown", 1.0),
    ],
)
def test_a_weight_is_taken_only_if_it_is_the_sources_but_for_its_rounding(change, state, gain):
    own, other = np.random.default_rng(0).standard_normal((2, 48, 64)).astype("float32")
    step = np.float32(1 / 32)
    taken = dequantised.take((np.rint(change(own) / step) * step).T, step, {"other": other, "own": own}, dict)
    assert (taken.state, taken.gain) == (state, gain)
    assert taken.values is None or np.abs(taken.values - own).max() < 6 * step  # no bug is ever taken over
