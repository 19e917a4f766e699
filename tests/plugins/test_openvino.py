"""Models that OpenVINO converted and saved with its defaults, on its real runtime."""

import numpy as np
import pytest

import tensorparity

pytestmark = [pytest.mark.frameworks, pytest.mark.slow]

BUGS = """
import torch, vit
from vit import inputs

def epsilon():
    net = vit.model()
    net.blocks[0].norm2.eps = 1e-3
    return net

def gelu():
    net = vit.model()
    net.blocks[1].mlp.act = torch.nn.GELU("tanh")
    return net
"""
CAPPED = """
import numpy as np, torch
from torch import nn

def model(activation=nn.ReLU6):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), activation(), nn.Conv2d(16, 8, 1))
    net[1].running_var.uniform_(100, 200)  # so that only the largest values reach the cap
    net[1].bias.data.uniform_(0, 1)
    net[0].weight.data *= 1.5
    return net.eval()

def uncapped(): return model(nn.ReLU)
def inputs(): return {"input": np.random.default_rng(0).standard_normal((2, 3, 12, 12), np.float32)}
"""
QUANTISED = """
import numpy as np, openvino as ov
from openvino import opset13 as op

rng = np.random.default_rng(0)
w, v = rng.standard_normal((2, 64, 64), np.float32) / 8

def save(name, first, second, rounding=lambda x: x):
    x = op.parameter([-1, 64], np.float32, name="x")
    y = op.matmul(rounding(op.tanh(op.matmul(x, first, False, True))), second, False, True)
    ov.save_model(ov.Model([y], [x]), name, compress_to_fp16=False)

def codes(w, kind, top, group=64, gain=1.0):
    groups = w.reshape(64, -1, group)
    scale = np.abs(groups).max(axis=2, keepdims=True) / top
    stored = ov.op.Constant(kind, ov.Shape(groups.shape), np.rint(groups / scale).astype(int).ravel().tolist())
    return op.reshape(op.multiply(op.convert(stored, np.float32), scale * np.float32(gain)), [64, 64], False)

def rounding(top):
    return lambda x: op.fake_quantize(x, *map(np.float32, (-1, 1, -top, top)), 255)

save("plain.xml", w, v)
save("int8.xml", codes(w, ov.Type.i8, 127), codes(v, ov.Type.i8, 127), rounding(1))
save("int4.xml", codes(w, ov.Type.i4, 7, 32), codes(v, ov.Type.i4, 7, 32))
save("scale.xml", codes(w, ov.Type.i8, 127), codes(v, ov.Type.i8, 127, gain=1.04), rounding(1))
save("range.xml", codes(w, ov.Type.i8, 127), codes(v, ov.Type.i8, 127), rounding(1.04))
"""
CORRECTED = """
import numpy as np, openvino as ov
from openvino import opset13 as op

rng = np.random.default_rng(0)
w, bias = rng.standard_normal((64, 64), np.float32) / 8, rng.standard_normal((1, 64), np.float32) / 4
scale = np.abs(w).max(axis=1, keepdims=True) / 127
codes = np.rint(w / scale).astype(np.int8)
mean_error = (w - codes * scale).sum(axis=1) * 0.8  # for inputs with a mean of 0.8

for name, own in {"plain": bias, "corrected": bias + mean_error, "halved": bias / 2}.items():
    given = x = op.parameter([-1, 64], np.float32, name="x")
    weight = w if name == "plain" else op.multiply(op.convert(codes, np.float32), scale)
    x = x if name == "plain" else op.fake_quantize(x, *map(np.float32, (-5, 5, -5, 5)), 255)
    graph = ov.Model([op.add(op.matmul(x, weight, False, True), own.astype(np.float32))], [given])
    if name != "plain":
        graph.set_rt_info("True", ["nncf", "quantization", "fast_bias_correction"])
    ov.save_model(graph, f"{name}.xml", compress_to_fp16=False)
"""
STATEFUL = """
import numpy as np, openvino as ov
from openvino import opset13 as op
from openvino._offline_transformations import apply_make_stateful_transformation

for name, kept in {"right": 1.0, "leaking": 0.9}.items():
    x, beam = op.parameter([2, -1, 4], np.float32, name="x"), op.parameter([-1], np.int32, name="beam_idx")
    before = op.parameter([2, 1, 4], np.float32, name="before")
    sums = op.add(op.cum_sum(x, np.int64(1)), op.gather(before, beam, 0))
    after = op.multiply(op.slice(sums, [-1], [2**30], [1], [1]), np.float32(kept))
    after.output(0).set_names({"after"})
    graph = ov.Model([sums, op.reshape(after, [2, 1, 4], False)], [x, beam, before])
    graph.output(1).set_names({"after"})
    apply_make_stateful_transformation(graph, {"before": "after"})
    ov.save_model(graph, f"{name}.xml", compress_to_fp16=False)
"""


@pytest.fixture(scope="module")
def files(zoo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("openvino")
    (folder / "bugs.py").write_text(BUGS)
    (folder / "capped.py").write_text(CAPPED)
    own = {"right": "vit.py", "cnn": "rescnn.py", "skip": "unet_rewrite.py:skip_order", "float32": "rescnn.py"}
    specs = {name: zoo.FOLDER / file for name, file in own.items()} | {
        "epsilon": "bugs.py:epsilon",
        "gelu": "bugs.py:gelu",
    }
    specs |= {"capped": "capped.py", "uncapped": "capped.py:uncapped"}
    words = [word for name, spec in specs.items() for word in (spec, f"{name}.xml")]
    zoo.run("torch", zoo.FOLDER / "to_openvino.py", *words, cwd=folder, beside="openvino")
    return folder


def test_a_model_saved_with_the_defaults_passes_and_says_what_was_rounded(cli, zoo, files):
    run = cli("compare", zoo.FOLDER / "vit.py", files / "right.xml")
    assert (run.status, len(run.results) > 5) == (0, True), run.text
    assert "of its constants in float16" in run.text
    assert "It was followed in" in run.report["model"]["outcomes"][0]["notes"][0]


@pytest.mark.usefixtures("first_inputs_only")
def test_bugs_are_placed_and_named(zoo, files, verdicts):
    report = tensorparity.compare(zoo.FOLDER / "vit.py", files / "epsilon.xml", files / "gelu.xml", search_time=200)
    assert verdicts(report) == {"epsilon": {("epsilon", "blocks.0.norm2")}, "gelu": {("tanh-gelu", "blocks.1.mlp.act")}}
    assert verdicts(tensorparity.compare(zoo.FOLDER / "unet.py", files / "skip.xml")) == {
        "skip": {("concat-order", "up2")}
    }


@pytest.mark.usefixtures("first_inputs_only")
def test_float32_can_be_asked_for_and_a_file_can_be_the_source(zoo, files, verdicts):
    report = tensorparity.compare(
        zoo.FOLDER / "rescnn.py", files / "float32.xml", files / "cnn.xml", dtypes=["float32"]
    )
    assert verdicts(report) == {"float32": set(), "cnn": {("lower-precision", "stem.conv")}}
    report = tensorparity.compare(files / "float32.xml", files / "cnn.xml", shapes={"image": (2, 3, 32, 32)})
    assert verdicts(report) == {"cnn": set()}


def test_a_bug_that_only_a_variation_reaches_is_not_lost_in_the_rounding(files, verdicts):
    report = tensorparity.compare(files / "capped.py", files / "capped.xml", files / "uncapped.xml")
    assert verdicts(report) == {"capped": set(), "uncapped": {("relu-activation", "2")}}


def test_quantised_weights_and_ranges_are_checked(zoo, tmp_path, verdicts):
    zoo.run("openvino", "-c", QUANTISED, cwd=tmp_path)
    names = ["plain", "int8", "int4", "scale", "range"]
    found = verdicts(tensorparity.compare(*(tmp_path / f"{name}.xml" for name in names), min_snr=10))
    assert (found["int8"], found["int4"]) == (set(), set())
    assert {cause for cause, _ in found["scale"]} == {"weight-scale"}
    assert found["range"]


@pytest.mark.usefixtures("first_inputs_only")
def test_a_bias_that_nncf_has_corrected_is_no_bug(zoo, tmp_path, verdicts):
    zoo.run("openvino", "-c", CORRECTED, cwd=tmp_path)
    files = (tmp_path / f"{name}.xml" for name in ("plain", "corrected", "halved"))
    found = verdicts(tensorparity.compare(*files, min_snr=10, search_time=0))
    assert (bool(found["corrected"]), bool(found["halved"])) == (False, True)


def test_a_cache_in_its_state_is_driven(cli, port, zoo, tmp_path):
    zoo.run("openvino", "-c", STATEFUL, cwd=tmp_path)
    source = port("def model(): return lambda x: np.cumsum(x, axis=1)")
    run = cli("compare", source, "right.xml", "leaking.xml", "--shape", "x=2,9,4", "--dtype", "float32")
    failing = {
        (result["backend"], result["case"].split("/")[1]) for result in run.results if result["status"] != "pass"
    }
    assert ("leaking", "in-chunks") in failing
    assert {("leaking", "inputs"), ("right", "in-chunks"), ("right", "inputs")}.isdisjoint(failing)


def test_the_loader_keeps_the_contract(files, conforms):
    conforms(files / "float32.xml", {"image": np.random.default_rng(0).standard_normal((2, 3, 32, 32), np.float32)})


def test_bad_files_get_their_cause(files, refusal, tmp_path):
    graph, weights = (files / "cnn.xml").read_bytes(), (files / "cnn.bin").read_bytes()
    for name, (xml, stored, words) in {
        "alone": (graph, None, "keeps its weights in alone.bin, which is missing"),
        "short": (graph, weights[:1000], "short.bin has 1,000 bytes"),
        "cut": (graph[:2000], weights, "cut.xml is truncated or is not XML"),
        "other": (b"<html/>", None, "is no OpenVINO model"),
        "custom": (
            graph.replace(b'type="ReLU" version="opset1"', b'type="Acme" version="extension"'),
            weights,
            "op Acme",
        ),
    }.items():
        (tmp_path / f"{name}.xml").write_bytes(xml)
        if stored:
            (tmp_path / f"{name}.bin").write_bytes(stored)
        assert words in refusal(f"{name}.xml")
    assert "holds only the weights of short.xml" in refusal("short.bin")


def test_importing_it_sends_no_usage_event(zoo, tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('it was imported')")
    plugins = str(zoo.FOLDER.parents[2] / "plugins")
    code = f"import sys; sys.path.append({plugins!r}); import tensorparity_openvino.loader; print('silent')"
    assert zoo.run("openvino", "-c", code, cwd=tmp_path) == "silent\n"
