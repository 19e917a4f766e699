"""A real model of timm's, with its head and its preprocessing."""

import numpy as np
import pytest

pytestmark = [pytest.mark.frameworks, pytest.mark.slow]

NAME = "timm/resnet18.a1_in1k"
PORT = f"""
import timm

INPUT_SHAPES = {{"x": [1, 3, 224, 224]}}

def model():
    return timm.create_model("hf-hub:{NAME}", pretrained=True).eval()

def headless_bias():
    net = model()
    net.fc.bias.data.zero_()
    return net
"""
PICTURE = """
import numpy as np, timm
from PIL import Image

picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)).resize((400, 300))
picture.save("picture.png")
config = timm.data.resolve_data_config(timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict())
np.save("expected.npy", timm.data.create_transform(**config)(picture)[None].numpy())
"""


def test_its_head_is_checked_on_its_own_preprocessing(cli, port, zoo, hub_model, tmp_path):
    hub_model(NAME, "config.json", "model.safetensors")
    zoo.run("timm", "-c", PICTURE, cwd=tmp_path)
    run = cli("compare", NAME, port(PORT), "my_port.py:headless_bias", "--image", "picture.png")
    assert {result["status"] for result in run.results if result["backend"] == "my_port"} == {"pass"}, run.text
    wrong = run.result("model/inputs/float32", "my_port:headless_bias")
    assert (wrong["culprit"]["layer"], wrong["cause"]) == ("fc", "bias-dropped")
    np.testing.assert_array_equal(np.load(run.folder / "inputs.npz")["x"], np.load(tmp_path / "expected.npy"))
