"""Files from TensorFlow's converter, on the real LiteRT."""

import pytest

import tensorparity

pytestmark = [pytest.mark.frameworks, pytest.mark.slow]

FILES = {
    **dict.fromkeys(["float32", "float16", "dynamic", "int8"], "model"),
    **dict.fromkeys(["epsilon-float32", "epsilon-float16"], "default_epsilon"),
    **dict.fromkeys(["padding-float16", "padding-int8"], "same_padding"),
    "flatten-int8": "flatten_order",
}
MOBILE = """
import keras, numpy as np

def model():
    keras.utils.set_random_seed(0)
    given = keras.Input((6, 6, 32))
    x = (norm := keras.layers.BatchNormalization())(keras.layers.DepthwiseConv2D(3, use_bias=False)(given))
    norm.moving_variance.assign(np.linspace(0.2, 3, 32))
    x = keras.layers.Reshape((16, 32))(x)
    return keras.Model(given, keras.layers.MultiHeadAttention(2, 16)(x, x))
"""
EDITS = """
import sys; sys.path.append(sys.argv[1])
from tensorparity_litert import flat_files
from tensorparity_litert.flat_files import schema

def edited(name, source, edit):
    file = flat_files.read(source)
    edit(file, next(op for op in file.graph.operators if file.op_name(op) == "MAX_POOL_2D"))
    open(name, "wb").write(flat_files.packed(file.model).content)

def custom(name):
    def edit(file, op):
        code = file.model.operatorCodes[op.opcodeIndex]
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
        code.customCode = name
    return edit

def rescaled(file, op):
    reshape = next(op for op in file.graph.operators if file.op_name(op) == "RESHAPE")
    file.graph.tensors[reshape.outputs[0]].quantization.zeroPoint += 3

edited("custom.tflite", "float32.tflite", custom("Acme"))
edited("flex.tflite", "float32.tflite", custom("FlexErf"))
edited("zero-point.tflite", "int8.tflite", rescaled)
"""


@pytest.fixture(scope="module")
def files(zoo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("litert")
    words = [word for name, own in FILES.items() for word in (f"{zoo.FOLDER}/rescnn_keras.py:{own}", f"{name}.tflite")]
    (folder / "mobile.py").write_text(MOBILE)
    zoo.run("tensorflow", zoo.FOLDER / "to_litert.py", *words, "mobile.py", "mobile-int8.tflite", cwd=folder)
    zoo.run("litert", "-c", EDITS, zoo.FOLDER.parents[2] / "plugins", cwd=folder)
    return folder


def test_honest_files_pass_with_their_channels_last_and_their_ends_quantised(cli, zoo, files):
    names = ["float32", "float16", "dynamic", "int8"]
    run = cli("compare", zoo.FOLDER / "rescnn.py", *(files / f"{name}.tflite" for name in names), "--min-snr", 15)
    assert run.status == 0, run.text
    assert "every step and every weight is right" in run.result("model/inputs/float32", "int8")["message"]
    notes = " ".join(run.report["model"]["notes"])
    assert all(words in notes for words in ("constants in float16", "has codes for", "takes its channels last"))


@pytest.mark.usefixtures("first_inputs_only")
def test_bugs_are_placed_and_named_in_each_format(zoo, files, verdicts):
    targets = [files / f"{name}.tflite" for name in [*FILES, "zero-point"] if "-" in name]
    found = verdicts(tensorparity.compare(zoo.FOLDER / "rescnn.py", *targets, min_snr=-10, search_time=100))
    for name in ("zero-point", "flatten-int8"):
        assert [layer.partition(".")[0] for _, layer in found.pop(name)] == ["head"]
    assert found == {
        "epsilon-float32": {("epsilon", "blocks.0.bn2")},
        "epsilon-float16": {("weights-differ", "blocks.0.conv2")},  # it moves each folded weight by less than a step
        "padding-float16": {("padding-side", "blocks.1.conv1")},
        "padding-int8": {("padding-side", "blocks.1.conv1")},
    }


@pytest.mark.usefixtures("first_inputs_only")
def test_a_file_can_be_the_source(files, verdicts):
    report = tensorparity.compare(*(files / f"{name}.tflite" for name in ("float32", "float16", "int8")), min_snr=15)
    assert verdicts(report) == {"float16": set(), "int8": set()}


@pytest.mark.usefixtures("first_inputs_only")
def test_depthwise_kernels_and_the_heads_of_an_attention_find_their_partners(files):
    (result,) = tensorparity.compare(files / "mobile.py", files / "mobile-int8.tflite", min_snr=10).results
    assert (result.status, result.message.partition(";")[0]) == ("pass", "every step and every weight is right")


def test_the_ordinary_call_has_the_delegate_and_a_trace_has_not(zoo, files):
    code = """
import sys; sys.path.append(sys.argv[1])
from tensorparity_litert.loader import load
model = load("float32.tflite", "cpu")
for traced, compiled in (False, True), (True, True), (False, False):
    model.compile(compiled)
    (interpreter := model.interpreter(traced)).allocate_tensors()
    print(any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()))
"""
    assert zoo.run("litert", "-c", code, zoo.FOLDER.parents[2] / "plugins", cwd=files).split() == [
        "True",
        "False",
        "False",
    ]


def test_the_loader_keeps_the_contract(files, conforms):
    conforms(files / "float32.tflite", None)


def test_bad_files_get_their_cause(files, refusal, tmp_path):
    whole = (files / "float32.tflite").read_bytes()
    (tmp_path / "cut.tflite").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "page.tflite").write_text("<html>Not found</html>")
    assert "cut.tflite is truncated or damaged" in refusal("cut.tflite")
    assert "page.tflite is no LiteRT model" in refusal("page.tflite")
    assert "has the custom op Acme" in refusal(files / "custom.tflite")
    assert "only with its Flex delegate" in refusal(files / "flex.tflite")
