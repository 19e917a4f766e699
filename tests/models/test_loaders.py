"""Where a framework does something that its loader must allow for."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.frameworks

FIRST = "model/inputs/float32"
GRAPHS = """
import numpy as np, onnx
from onnx import helper, numpy_helper

rng, node, stored = np.random.default_rng(0), helper.make_node, numpy_helper.from_array

def rows(name): return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 64])
def graph(nodes, weights, inputs=()): return helper.make_graph(nodes, "graph", inputs, [rows("y")], weights)
def save(name, nodes, weights):
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph(nodes, weights, [rows("x")]), ir_version=10, opset_imports=opsets), name)
def product(name, w): save(name, [node("MatMul", ["x", "w"], ["y"])], [stored(w.astype("float32"), "w")])
"""


def statuses(run):
    assert run.results, run.text
    return {result["backend"]: result["status"] for result in run.results if result["case"] == FIRST}


def test_an_optimisers_change_is_no_noise(cli, script, tmp_path):
    code = """
codes, scales = rng.integers(-8, 8, (64, 64)), rng.uniform(0.01, 0.03, (2, 64)).astype("float32")
packed = helper.make_tensor("codes", onnx.TensorProto.INT4, codes.shape, codes.ravel().tolist())
nodes = [node("DequantizeLinear", ["codes", "scales"], ["w"], axis=0, block_size=32), node("MatMul", ["x", "w"], ["y"])]
save("int4.onnx", nodes, [packed, stored(scales, "scales")])
w, x = codes * scales.repeat(32, 0), rng.standard_normal((4, 64), "float32")
product("right.onnx", w)
product("larger.onnx", w * 1.03)
np.savez("x.npz", x=x)
np.savez("dump.npz", y=(x @ w * 1.03).astype("float32"))
"""
    script("onnxruntime", GRAPHS + code)
    assert statuses(cli("compare", "int4.onnx", "right.onnx", "larger.onnx")) == {"right": "pass", "larger": "mismatch"}
    run = cli("compare", "dump.npz", "int4.onnx", "larger.onnx", "--inputs", "x.npz")  # which moves the targets
    assert statuses(run) == {"int4": "mismatch", "larger": "pass"}


def test_the_branches_of_a_graph_may_reuse_names(cli, script):
    code = """
w = rng.standard_normal((64, 64), "float32")

def branch(factor, shape):
    constant = node("Constant", [], ["factor"], value=stored(np.float32(factor)))
    steps = [node("Reshape", ["x", "shape"], ["r"]), node("MatMul", ["r", "w"], ["m"])]
    return graph([constant, *steps, node("Mul", ["m", "factor"], ["y"])], [stored(np.array(shape), "shape")])

for taken, other in ("then_branch", "else_branch"), ("else_branch", "then_branch"):
    choice = node("If", ["flag"], ["chosen"], **{taken: branch(1, [-1, 64]), other: branch(1.02, [1, 64])})
    after = [node("Neg", ["chosen"], ["m"]), node("Neg", ["m"], ["y"])]
    save(f"{taken}.onnx", [choice, *after], [stored(w, "w"), stored(np.array([taken == "then_branch"]), "flag")])
product("larger.onnx", w * 1.05)
"""
    script("onnxruntime", GRAPHS + code)
    for source, same in ("then_branch", "else_branch"), ("else_branch", "then_branch"):
        run = cli("compare", f"{source}.onnx", f"{same}.onnx", "larger.onnx")
        assert statuses(run) == {same: "pass", "larger": "mismatch"}
        assert run.result(FIRST, "larger")["culprit"]["op"] == "MatMul"


def test_a_framework_is_seeded_when_a_library_imports_it(cli, port):
    code = """
        def model():
            import transformers as t
            return t.BertModel(t.BertConfig(hidden_size=24, num_hidden_layers=1, intermediate_size=8)).eval()
    """
    run = cli("compare", port(code))
    assert run.status == 0, run.text


def test_no_framework_is_imported_ahead_of_the_file(cli, port):
    code = """
        import os

        def model():
            os.environ["KERAS_HOME"] = "settings"
            before = np.random.randn(24).astype("float32")
            import keras
            assert os.path.exists("settings/keras.json"), "Keras was imported before KERAS_HOME was set"
            bias = keras.initializers.Constant(before + np.random.randn(24).astype("float32"))
            return keras.Sequential([keras.Input((8,)), keras.layers.Dense(24, bias_initializer=bias)])
    """
    run = cli("compare", port(code), "--dtype", "float16", "--dtype", "float32")  # the second loads it again
    assert run.status == 0, run.text


def test_a_keras_source_in_mixed_precision_runs_in_float32(cli, port):
    code = """
        import keras

        def full(policy="float32"):
            keras.utils.set_random_seed(0)
            keras.config.set_dtype_policy(policy)
            inner = keras.Sequential([keras.layers.Dense(32, "tanh"), keras.layers.Dense(32)])
            return keras.Sequential([keras.Input((16,)), inner, keras.layers.Identity(dtype="float32")])
        def mixed(): return full("mixed_float16")
    """
    run = cli("compare", f"{port(code)}:mixed", "my_port.py:full", "my_port.py:mixed")
    assert statuses(run) == {"my_port:full": "pass", "my_port:mixed": "mismatch"}
    assert run.result(FIRST, "my_port:mixed")["cause"] == "lower-precision"


@pytest.mark.parametrize("kind", ["linen_", "nnx_"])
def test_a_flax_source_in_mixed_precision_runs_in_float32(cli, port, kind):
    code = """
        import dataclasses, jax
        from flax import linen, nnx
        from jax import numpy as jnp

        @dataclasses.dataclass(frozen=True)
        class Config:
            dtype: type

        class Linen(linen.Module):
            config: Config

            @linen.compact
            def __call__(self, x):
                return linen.Dense(32, dtype=self.config.dtype)(jnp.tanh(x.astype(self.config.dtype))).astype("float32")

        class Nnx(nnx.Module):
            def __init__(self, config):
                self.config, self.dense = config, nnx.Linear(16, 32, dtype=config.dtype, rngs=nnx.Rngs(0))

            def __call__(self, x):
                return self.dense(jnp.tanh(x.astype(self.config.dtype))).astype("float32")

        def inputs(): return {"x": np.random.default_rng(0).standard_normal((4, 16), "float32")}
        def linen_full(dtype=jnp.float32):
            module = Linen(Config(dtype))
            return module, module.init(jax.random.key(0), inputs()["x"])
        def linen_mixed(): return linen_full(jnp.bfloat16)
        def nnx_full(): return Nnx(Config(jnp.float32))
        def nnx_mixed(): return Nnx(Config(jnp.bfloat16))
    """
    full, mixed = f"my_port:{kind}full", f"my_port:{kind}mixed"
    run = cli("compare", f"{port(code)}:{kind}mixed", f"my_port.py:{kind}full", f"my_port.py:{kind}mixed")
    assert statuses(run) == {full: "pass", mixed: "mismatch"}
    assert run.result(FIRST, mixed)["cause"] == "lower-precision"


def test_a_saved_model_keeps_the_order_of_its_inputs_and_outputs(cli, script, port):
    script(
        "tensorflow",
        """
        import keras
        for folder, names in {"numbered": [f"in_{n}" for n in range(12)], "named": "qwertyuiopas"}.items():
            inputs = [keras.Input((8,), name=name) for name in names]
            keras.Model(inputs, [x * (n + 1.5) for n, x in enumerate(inputs)]).export(folder)
        """,
    )
    code = """
        def inputs(): return {f"x{n}": np.random.default_rng(n).standard_normal((4, 8), "float32") for n in range(12)}
        def model(): return lambda **given: [x * (n + 1.5) for n, x in enumerate(given.values())]
    """
    assert statuses(cli("compare", port(code), "numbered", "named")) == {"numbered": "pass", "named": "pass"}


def test_paddle_keeps_integer_buffers_and_reports_changed_inputs(script):
    plugins = Path(__file__).parents[2] / "plugins"
    script(
        "paddle",
        f"""
        import sys
        sys.path.append({str(plugins)!r})
        import numpy as np, paddle
        from tensorparity_paddle.models import loader

        class Shuffle(paddle.nn.Layer):
            def __init__(self):
                super().__init__()
                self.dense = paddle.nn.Linear(3, 3)
                self.register_buffer("order", paddle.to_tensor([2, 0, 1]))

            def forward(self, kept, scaled):
                return self.dense(kept + scaled.scale_(2)).index_select(self.order, 1)

        model = loader.wrap(Shuffle(), "cpu")
        model.convert("float64")
        assert model(dict.fromkeys(["kept", "scaled"], np.ones((2, 3), "float32"))).dtype == paddle.float64
        assert model.changed == ["scaled"]
        model(dict.fromkeys(["kept", "scaled"], np.zeros((2, 3), "float32")))
        assert model.changed == []
        """,
    )


def parsed(**graphs):
    """Code that saves each of these graphs, which are in ONNX's text syntax."""
    header = '<ir_version: 10, opset_import: ["": 20, "acme": 1]> g '
    return "import onnx\n" + "".join(
        f"onnx.save(onnx.parser.parse_model({header + text!r}), '{name}.onnx')\n" for name, text in graphs.items()
    )


def test_onnx_types_that_are_no_plain_arrays_run_or_are_refused(cli, script):
    graphs = {
        "scalar": "(float[2,8] x, float gain) => (float[2,8] y) {y = Mul(x, gain)}",
        "maybe": "(float[8] x, optional(float[8]) o) => (float[8] y, bool b) {y = Tanh(x) b = OptionalHasElement(o)}",
        "listing": "(float[2,8] x) => (seq(float[2,8]) y) {t = Tanh(x) y = SequenceConstruct(x, t)}",
        "labelling": "(float[2,8] x) => (string[2,8] s, float[2,8] y) {y = Tanh(x) s = Cast<to=8>(y)}",
        "series": "(float[n,8,2] past_values) => (float[n,8,2] y) {y = Tanh(past_values)}",
    }
    refused = {
        "text": ("(string[2] x) => (string[2] y) {y = Identity(x)}", "takes x as tensor(string)"),
        "list": ("(seq(float[2]) x) => (int64 y) {y = SequenceLength(x)}", "takes x as seq(tensor(float))"),
        "custom": ("(float[2] x) => (float[2] y) {y = acme.Twist(x)}", "has the custom op acme:Twist"),
    }
    script("onnxruntime", parsed(**graphs, **{name: text for name, (text, _) in refused.items()}))
    for name in graphs:
        run = cli("compare", f"{name}.onnx")
        assert run.status == 0, run.text
        assert ("returns text in s, which is not checked" in run.text) == (name == "labelling")
    for name, (_, words) in refused.items():
        run = cli("compare", f"{name}.onnx")
        assert (run.status, words in run.text) == (2, True), run.text
