"""Each kind of model file, and each question that needs no target, on real frameworks."""

import subprocess

import pytest

pytestmark = pytest.mark.frameworks

FIRST = "model/inputs/float32"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def outcomes(run):
    return {(result["backend"], result["status"]) for result in run.results}


def test_minilm_against_its_public_conversion_and_a_quantised_one(cli, script, hub_model):
    onnx = hub_model("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx") / "model.onnx"
    script("onnxruntime", f"from onnxruntime.quantization import *; quantize_dynamic({str(onnx)!r}, 'int8.onnx')")
    run = cli("compare", MINILM, onnx, "int8.onnx", "--text", "A short one.", "--text", "And one that is much longer.")
    assert outcomes(run) == {("model", "pass"), ("int8", "mismatch")}
    assert run.result(FIRST, "int8")["cause"] == "quantised"
    assert "pooler_output, which went unchecked" in run.text
    assert "Layers that add most error in int8" in run.text


def test_exports_of_a_torch_module(cli, script, zoo, tmp_path):
    script(
        "torch",
        """
        import onnx, torch, rescnn
        from onnxruntime.transformers.float16 import convert_float_to_float16
        from onnxruntime.transformers.onnx_model import OnnxModel

        model, inputs = rescnn.model(), {name: torch.from_numpy(x) for name, x in rescnn.inputs().items()}
        torch.export.save(torch.export.export(model, (), inputs), "program.pt2")
        torch.onnx.export(model, tuple(inputs.values()), "whole.onnx", dynamo=False)
        onnx.save(onnx.load("whole.onnx"), "external.onnx", save_as_external_data=True, location="weights.bin")
        half = OnnxModel(convert_float_to_float16(onnx.load("whole.onnx"), keep_io_types=True))
        half.save_model_to_file("half.onnx")
        unsorted = onnx.load("whole.onnx")
        unsorted.graph.node.reverse()
        onnx.save(unsorted, "unsorted.onnx")
        model.blocks[1].bn1.eps = 1e-2
        torch.export.save(torch.export.export(model, (), inputs), "wrong.pt2")
        torch.onnx.export(model, tuple(inputs.values()), "folded.onnx", dynamo=False)
        """,
    )
    source = zoo.FOLDER / "rescnn.py"
    run = cli("compare", source, "program.pt2", "external.onnx", "half.onnx", "wrong.pt2", "folded.onnx")
    assert {name for name, status in outcomes(run) if status == "pass"} == {"program", "external"}
    assert run.result(FIRST, "half")["cause"] == "lower-precision"
    assert [run.result(FIRST, name)["culprit"]["layer"] for name in ("wrong", "folded")] == ["blocks.1.bn1"] * 2
    assert "blocks.1.bn1" in run.result(FIRST, "wrong")["culprit"]["target"]

    cli("explain", "tensorparity-report", FIRST, "-b", "folded", "--out", "script")
    repro, python = tmp_path / "script" / "repro.py", zoo.python_of("torch")
    assert "The outputs differ" in subprocess.run([python, repro], capture_output=True, text=True).stdout
    assert subprocess.run([python, repro]).returncode == 1
    repro.write_text(repro.read_text().replace("eps=1e-05", "eps=1e-2"))
    assert subprocess.run([python, repro]).returncode == 0

    assert cli("compare", source, "half.onnx", "--dtype", "float16").status == 0
    reversed_ = cli("compare", "unsorted.onnx", "folded.onnx", "program.pt2")
    assert outcomes(reversed_) == {("folded", "mismatch"), ("program", "pass")}
    assert "blocks.1" in reversed_.result(FIRST, "folded")["culprit"]["layer"]


def test_keras_files_and_saved_models(cli, script, zoo):
    script(
        "tensorflow",
        """
        import rescnn_keras
        for name, model in {"right": rescnn_keras.model(), "wrong": rescnn_keras.default_epsilon()}.items():
            model.save(f"{name}.keras")
            model.export(f"{name}_saved")
        """,
    )
    run = cli("compare", zoo.FOLDER / "rescnn.py", "right.keras", "right_saved", "wrong_saved")
    assert outcomes(run) == {("right", "pass"), ("right_saved", "pass"), ("wrong_saved", "mismatch")}
    assert run.result(FIRST, "wrong_saved")["culprit"]["layer"] == "blocks.0.bn2"


def test_half_precision_and_compiling_need_no_target(cli, port):
    model = port(
        """
        import torch
        from torch import nn

        class Squares(nn.Module):
            def forward(self, x):
                return x * torch.rsqrt((x * 400).pow(2).mean(-1, keepdim=True))

        def model():
            return nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 8)).eval()

        def overflowing():
            return nn.Sequential(nn.Linear(32, 32), Squares(), nn.Linear(32, 8)).eval()
        """
    )
    halves = "--dtype", "float16", "--dtype", "bfloat16"
    run = cli("compare", model, *halves)
    assert (run.status, {result["dtype"] for result in run.results}) == (0, {"float16", "bfloat16"})
    run = cli("compare", f"{model}:overflowing", *halves)
    assert {(r["dtype"], r["status"]) for r in run.results} == {("float16", "mismatch"), ("bfloat16", "pass")}
    assert run.result("model/inputs/float16")["culprit"]["layer"] == "1"
    run = cli("compare", model, "--mode", "compile")
    assert {(result["mode"], result["status"]) for result in run.results} == {("compile", "pass")}


def test_dropout_that_was_left_on_is_placed(cli, port):
    code = "from torch import nn\ndef model(): return nn.Sequential(nn.Linear(8, 32), nn.Dropout(), nn.Linear(32, 8))"
    run = cli("compare", port(code))
    assert (run.status, run.result(FIRST)["culprit"]["layer"]) == (1, "1")
    assert "is in training mode" in run.text
    assert run.result(FIRST)["cause"] == "training-mode"


def test_a_function_around_a_torch_module_is_traced_inside(cli, port):
    code = """
        import torch
        from torch import nn

        def inputs(): return {"x": np.random.default_rng(0).standard_normal((4, 32), "float32")}
        def module(eps):
            torch.manual_seed(0)
            return nn.Sequential(nn.Linear(32, 32), nn.LayerNorm(32, eps), nn.Linear(32, 8)).eval()
        def model(): return module(1e-5)
        def wrapped():
            inner = module(1e-3)
            return lambda x: inner(torch.from_numpy(x)).detach().numpy()
    """
    result = cli("compare", port(code), "my_port.py:wrapped").result(FIRST)
    assert (result["culprit"]["layer"], result["cause"]) == ("1", "epsilon")


def test_inputs_are_drawn_for_every_kind_of_transformer(cli, script):
    script(
        "torch",
        """
        import transformers as t
        small = dict(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
        both = dict(d_model=36, encoder_layers=1, decoder_layers=1)
        for name, model in {
            "t5": t.T5ForConditionalGeneration(t.T5Config(d_model=32, d_ff=32, num_layers=1, vocab_size=99)),
            "whisper": t.WhisperForConditionalGeneration(t.WhisperConfig(max_source_positions=20, **both)),
            "wav2vec2": t.Wav2Vec2ForCTC(t.Wav2Vec2Config(conv_dim=(16,) * 7, **small)),
        }.items():
            model.save_pretrained(name)
        """,
    )
    for name in ("t5", "whisper", "wav2vec2"):
        run = cli("compare", name, "--dtype", "bfloat16")
        assert run.status == 0, run.text
