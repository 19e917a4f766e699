"""Graphs from ONNX Runtime's own quantisers, with and without a bug."""

import numpy as np
import pytest

from tensorparity._subjects.process.remote.models import dequantised

FIRST = "model/inputs/float32"

GRAPHS = """
    import numpy as np, onnx
    from onnx import helper, numpy_helper
    from onnxruntime import quantization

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

    class Calibration(quantization.CalibrationDataReader):
        def __init__(self): self.left = [{"x": X}]
        def get_next(self): return self.left.pop() if self.left else None

    def dynamic(name, **bug): quantization.quantize_dynamic(save("plain.onnx", **bug), f"{name}.onnx")
    def qdq(name, **bug): quantization.quantize_static(save("plain.onnx", **bug), f"{name}.onnx", Calibration())

    def blocks(name, **bug):
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        model = onnx.load(save("plain.onnx", **bug))
        for weight in [weight for weight in model.graph.initializer if len(weight.dims) == 2]:
            codes, scales = np.zeros((64, 2, 16), "uint8"), np.zeros((64, 2), "float32")
            zeros = np.zeros((64, 1), "uint8")
            quantize_matmul_4bits(codes, numpy_helper.to_array(weight), scales, zeros, 32, 64, 64, False)
            parts = {f"{weight.name}_codes": codes, f"{weight.name}_scales": scales, f"{weight.name}_zeros": zeros}
            (node,) = [node for node in model.graph.node if weight.name in node.input]
            settings = {"domain": "com.microsoft", "K": 64, "N": 64, "bits": 4, "block_size": 32}
            node.CopyFrom(helper.make_node("MatMulNBits", [node.input[0], *parts], node.output, node.name, **settings))
            model.graph.initializer.remove(weight)
            model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in parts.items())
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        onnx.save(model, f"{name}.onnx")

    save("source.onnx")
"""


@pytest.mark.frameworks
@pytest.mark.parametrize("quantiser", ["dynamic", "qdq", "blocks"])
def test_a_bug_fails_whatever_the_floor_and_honest_rounding_passes(cli, script, quantiser):
    code = f"""
    {quantiser}("honest")
    {quantiser}("epsilon", epsilon=1e-3)
    {quantiser}("louder", a=WEIGHTS["a"] * 1.04)
    {quantiser}("balanced", a=WEIGHTS["a"] * 2, bias=WEIGHTS["bias"] * 2, b=WEIGHTS["b"] / 2)
    {quantiser}("unbiased", bias=WEIGHTS["bias"] * 0)
    """
    script("onnxruntime", GRAPHS + code)
    targets = [f"{name}.onnx" for name in ("honest", "balanced", "epsilon", "louder", "unbiased")]
    run = cli("compare", "source.onnx", *targets, "--inputs", "given.npz", "--min-snr", "3")
    first = {result["backend"]: result for result in run.results if result["case"] == FIRST}
    assert {result["status"] for result in run.results if result["backend"] in ("honest", "balanced")} == {"pass"}
    assert {name: result["cause"] for name, result in first.items() if result["status"] == "mismatch"} == {
        "epsilon": "epsilon",
        "louder": "weight-scale",
        "unbiased": "bias-dropped",
    }
    assert first["epsilon"]["culprit"]["op"] == "LayerNormalization"
    splits = {own["backend"]: own["split"] for own in run.report["model"]["outcomes"] if own["case"] == FIRST}
    assert splits["honest"]["bugs_db"] is None
    assert "In honest, the weights' rounding leaves" in run.text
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
    quantization.quantize_static("capped.onnx", "honest.onnx", Calibration(), reduce_range=True)
    np.savez("larger.npz", x=2 * X)
    """
    script("onnxruntime", GRAPHS + code)
    assert cli("compare", "capped.onnx", "honest.onnx", "--inputs", "larger.npz", "--min-snr", "1").status == 0


@pytest.mark.frameworks
def test_rounded_weights_that_are_stored_as_floats_are_judged_at_the_outputs(cli, script):
    script("onnxruntime", GRAPHS + '    save("fake.onnx", **{n: np.rint(WEIGHTS[n] * 128) / 127 for n in "abc"})')
    run = cli("compare", "source.onnx", "fake.onnx", "--inputs", "given.npz", "--min-snr", "20")
    assert run.status == 0
    assert any("could have hidden" in gap["reason"] for gap in run.result(FIRST)["coverage"]["gaps"])


@pytest.mark.frameworks
def test_a_format_that_is_not_known_is_no_pass(cli, script):
    code = """
    kind = quantization.QuantFormat.QOperator
    quantization.quantize_static("source.onnx", "fused.onnx", Calibration(), quant_format=kind)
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
        (lambda w: w + 0.05, "wrong", 1.0),
        (lambda w: np.where(np.eye(48, 64), 0, w), "wrong", pytest.approx(1, abs=0.05)),
        (lambda w: w[::-1], "unknown", 1.0),
    ],
)
def test_a_weight_is_taken_only_if_it_is_the_sources_but_for_its_rounding(change, state, gain):
    own, other = np.random.default_rng(0).standard_normal((2, 48, 64)).astype("float32")
    step = np.float32(1 / 32)
    taken = dequantised.take((np.rint(change(own) / step) * step).T, step, {"other": other, "own": own})
    assert (taken.state, taken.gain) == (state, gain)
    assert (taken.values is None) == (state in ("wrong", "unknown"))
