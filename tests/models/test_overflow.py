"""Steps that leave the range of float16, and the parts to keep in float32."""

import re
from pathlib import Path

import pytest

FIRST = "model/inputs/float16"
PAGE = Path(__file__).parents[2] / "docs" / "float16.md"

NETWORK = """
A, B = ((rng.standard_normal((32, 32)) / 6).astype("float32") for _ in range(2))

def inputs():
    return {"x": np.random.default_rng(1).standard_normal((4, 6, 32)).astype("float32")}

def normed(x, gain, dtype, inner):
    hidden = (x @ A * gain).astype(dtype)
    wide = hidden.astype(inner)
    squares = wide * wide
    variance = squares.mean(-1, keepdims=True)
    unit = (wide / np.sqrt(variance)).astype(dtype)
    return unit @ B

def gated(x, dtype, after=1.0):
    hidden = (x @ A).astype(dtype)
    powers = np.exp(-8 * hidden)
    gate = 1 / (1 + powers)
    return (gate @ B * after).astype(dtype)

def attended(x, dtype, after=1.0):
    scores = np.where(np.arange(32) < 24, x @ A * 5, np.float32(-1e9)).astype(dtype)
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    weights = powers / powers.sum(-1, keepdims=True)
    return (weights @ B * after).astype(dtype)
"""


@pytest.mark.parametrize(("gain", "cause"), [(300, "overflow"), (1e-4, "underflow")])
def test_a_step_out_of_range_is_named_unless_it_is_kept_in_float32(judged, gain, cause):
    code = f"""
def model(): return lambda x: normed(x, {gain}, "float32", "float32")
def narrow(): return lambda x: normed(x, {gain}, "float16", "float16")
def kept(): return lambda x: normed(x, {gain}, "float16", "float32")
"""
    run, failing = judged(NETWORK + code, "narrow", "kept", dtypes=["float16"])
    result = run.result(FIRST)
    assert (run.status, result["cause"], result["culprit"]["op"]) == (1, cause, "squares")
    assert failing["kept"] == {}


@pytest.mark.parametrize("network", ["gated", "attended"])
def test_a_harmless_loss_is_no_alarm_and_takes_no_blame_for_a_bug(judged, network):
    code = f"""
def model(): return lambda x: {network}(x, "float32")
def right(): return lambda x: {network}(x, "float16")
def wrong(): return lambda x: {network}(x, "float16", after=-1.0)
"""
    run, failing = judged(NETWORK + code, "wrong", "right", dtypes=["float16"])
    assert failing["right"] == {}
    assert (run.result(FIRST)["status"], run.result(FIRST)["cause"]) == ("mismatch", None)


def test_an_overflow_that_a_bug_brings_about_is_not_the_cause(judged):
    code = """
def model(): return lambda x: normed(x, 1, "float32", "float32")
def wrong(): return lambda x: normed(x, 300, "float16", "float16")
"""
    run, _ = judged(NETWORK + code, "wrong", dtypes=["float16"])
    assert (run.result(FIRST)["status"], run.result(FIRST)["cause"]) == ("mismatch", None)


GRAPHS = """
    import numpy as np, onnx
    from onnx import helper, numpy_helper
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    rng = np.random.default_rng(0)
    WEIGHTS = {"a": rng.standard_normal((32, 32)) * 50, "b": rng.standard_normal((32, 32)) / 6, "ones": np.ones(32)}
    WRITTEN_OUT = [
        ("ReduceMean", "hidden", "mean"), ("Sub", "hidden mean", "centred"), ("Mul", "centred centred", "squares"),
        ("ReduceMean", "squares", "variance"), ("Sqrt", "variance", "spread"), ("Div", "centred spread", "unit"),
    ]
    CAST = [("Cast", "hidden", "narrow"), ("Mul", "narrow narrow", "squares"), ("Sqrt", "squares", "sizes")]
    CAST += [("Cast", "sizes", "unit")]
    FUSED = [("LayerNormalization", "hidden ones", "unit")]

    def save(file, norm, **converting):
        steps = [("MatMul", "x a", "hidden"), *norm, ("MatMul", "unit b", "y")]
        own = {"mean": {"axes": [-1]}, "variance": {"axes": [-1]}}
        if norm is FUSED:
            own = {"unit": {"epsilon": 0.0}}
        if norm is CAST:
            own = {"narrow": {"to": onnx.TensorProto.FLOAT16}, "unit": {"to": onnx.TensorProto.FLOAT}}
        nodes = [helper.make_node(op, read.split(), [made], made, **own.get(made, {})) for op, read, made in steps]
        x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [8, 32]) for name in "xy")
        weights = [numpy_helper.from_array(array.astype("float32"), name) for name, array in WEIGHTS.items()]
        graph = helper.make_graph(nodes, "graph", [x], [y], weights)
        model = OnnxModel(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]))
        if converting:
            model = OnnxModel(convert_float_to_float16(model.model, **converting))
            model.remove_cascaded_cast_nodes()  # as its own method does, which needs SymPy
        onnx.save(model.model, file)
"""


@pytest.fixture
def graphs(script):
    code = """
    np.savez("given.npz", x=rng.standard_normal((8, 32)).astype("float32"))
    save("source.onnx", WRITTEN_OUT)
    save("fused.onnx", FUSED)
    save("sizes.onnx", [("Abs", "hidden", "unit")])
    save("cast.onnx", CAST)
    save("behind.onnx", WRITTEN_OUT, keep_io_types=True)
    save("declared.onnx", WRITTEN_OUT, keep_io_types=False)
    save("accumulating.onnx", FUSED, keep_io_types=False)
    """
    script("onnxruntime", GRAPHS + code)


def first_of(run, target):
    return next(r for r in run.results if r["backend"] == target and r["case"].startswith("model/inputs/"))


@pytest.mark.frameworks
def test_an_overflow_that_the_cpu_hides_fails_and_the_nodes_that_are_named_mend_it(cli, script, graphs):
    run = cli("compare", "source.onnx", "behind.onnx", "declared.onnx", "--inputs", "given.npz", "--min-snr", "10")
    assert run.status == 1
    for result in first_of(run, "behind"), first_of(run, "declared"):
        assert (result["cause"], result["culprit"]["target"]) == ("overflow", "squares")
        assert result["keep_in_float32"] == ["squares", "variance", "spread"]
    code = f"    save('mended.onnx', WRITTEN_OUT, keep_io_types=False, node_block_list={result['keep_in_float32']})"
    script("onnxruntime", GRAPHS + code)
    assert cli("compare", "source.onnx", "mended.onnx", "--inputs", "given.npz").status == 0


@pytest.mark.frameworks
def test_inside_a_fused_norm(cli, graphs):
    run = cli("compare", "fused.onnx", "declared.onnx", "accumulating.onnx", "--inputs", "given.npz")
    result = first_of(run, "declared")
    assert result["cause"] == "overflow"
    assert (result["culprit"]["op"], result["culprit"]["target"]) == ("LayerNormalization", "squares")
    assert {r["status"] for r in run.results if r["backend"] == "accumulating"} == {"pass"}


@pytest.mark.frameworks
def test_a_few_steps_in_float16_among_float32_ones(cli, graphs):
    run = cli("compare", "sizes.onnx", "cast.onnx", "--inputs", "given.npz", "--min-snr", "10")
    result = first_of(run, "cast")
    assert (run.status, result["cause"], result["culprit"]["target"]) == (1, "overflow", "squares")


@pytest.mark.frameworks
def test_a_graph_that_is_its_own_target(cli, graphs):
    run = cli("compare", "behind.onnx", "--inputs", "given.npz")
    assert (run.status, run.results[0]["cause"], run.results[0]["culprit"]["target"]) == (1, "overflow", "squares")


@pytest.mark.frameworks
def test_random_inputs_neither_fail_it_nor_pass_it(cli, graphs):
    run = cli("compare", "source.onnx", "declared.onnx")
    assert (run.status, run.result(FIRST)["status"]) == (2, "inconclusive")
    assert "Give real inputs" in run.text


@pytest.mark.frameworks
def test_an_underflow_inside_a_fused_norm(cli, script):
    code = """
    WEIGHTS["a"] *= 3e-7
    np.savez("given.npz", x=rng.standard_normal((8, 32)).astype("float32"))
    save("fused.onnx", FUSED)
    save("small.onnx", WRITTEN_OUT, keep_io_types=False)
    """
    script("onnxruntime", GRAPHS + code)
    result = cli("compare", "fused.onnx", "small.onnx", "--inputs", "given.npz").result(FIRST)
    assert (result["cause"], result["culprit"]["op"]) == ("underflow", "LayerNormalization")
    assert result["keep_in_float32"] == ["squares", "variance", "spread"]


MODULES = """
import torch
from torch import nn

class Squares(nn.Module):
    def forward(self, x):
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True))

class Masked(nn.Sequential):
    def forward(self, input):
        scores = self[2](self[1](self[0](input))).masked_fill(torch.arange(32) > 23, -torch.inf)
        return self[4](self[3](scores.softmax(-1)))

def scaled(gain):
    layer = nn.Linear(32, 32)
    layer.weight.data *= gain
    return layer

def model():
    torch.manual_seed(0)
    large = nn.Sequential(scaled(2e5), nn.ReLU(), scaled(1e-3))
    return Masked(scaled(600), Squares(), scaled(1), nn.LayerNorm(32), large).eval()

def inputs():
    return {"input": np.random.default_rng(1).standard_normal((4, 6, 32)).astype("float32")}
"""


@pytest.mark.frameworks
def test_the_modules_that_are_named_mend_it_by_the_recipe_in_the_docs(cli, port):
    run = cli("compare", port(MODULES, "source.py"), "--dtype", "float16")
    result = run.result(FIRST)
    assert (result["cause"], result["culprit"]["layer"], result["culprit"]["op"]) == ("overflow", "1", "mul")
    assert result["keep_in_float32"] == ["1", "4"]
    recipe = re.search(r"```py\n(import torch.*?)```", PAGE.read_text(), re.DOTALL)[1]
    port(f"{MODULES}\n{recipe}\ndef mended(): return to_float16(model(), {result['keep_in_float32']})", "port.py")
    assert cli("compare", "source.py", "port.py:mended").status == 0
