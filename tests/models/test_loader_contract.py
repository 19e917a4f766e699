"""The built-in loaders keep the contract, and its checks catch a loader that does not."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tensorparity.testing import loader_conformance

ZOO = Path(__file__).with_name("zoo")
IDS = np.arange(1, 13).reshape(2, 6)
PICTURES = np.random.default_rng(0).standard_normal((1, 3, 16, 16), "float32")
frameworks = pytest.mark.frameworks

test_torch = frameworks(loader_conformance(ZOO / "rescnn.py"))
test_keras = frameworks(loader_conformance(ZOO / "rescnn_keras.py"))
test_flax = frameworks(loader_conformance(ZOO / "vit_flax.py", {"pixel_values": PICTURES}))
test_paddle = frameworks(loader_conformance(ZOO / "seq2seq_paddle.py", {"src_ids": IDS, "tgt_ids": IDS}))
test_mlx = frameworks(loader_conformance(ZOO / "vit_mlx.py", {"pixels": np.moveaxis(PICTURES, 1, -1)}))

PLUGIN = """
from tensorparity import ModelLoader, hookimpl

@hookimpl
def tensorparity_model_loaders():
    return [ModelLoader("acme", "acme_plugin.loader", suffixes=[".acme"])]
"""
LOADER = """
import contextlib
import numpy as np

class Net:
    def __init__(self):
        self.matrix, self.recorder = np.linspace(0.1, 0.9, 16, dtype="float32").reshape(4, 4), None

    def __call__(self, inputs):
        result = inputs["x"] @ self.matrix
        if self.recorder:
            self.recorder.op("product", [], result)
        return result

    def weights(self):
        return {"matrix": self.matrix.copy()}

    def set_weight(self, arrays, moved):
        self.matrix = arrays["matrix"].copy()

    def convert(self, dtype):
        pass

    @contextlib.contextmanager
    def tracing(self, recorder):
        self.recorder = recorder
        yield
        self.recorder = None

    takes_others = True

def load(path, device):
    return Net()
"""


def test_a_broken_loader_is_told_what_is_wrong(install, tmp_path):
    (tmp_path / "net.acme").write_text("weights")
    (tmp_path / "test_acme.py").write_text(
        "from tensorparity.testing import loader_conformance\n"
        "test_loader = loader_conformance('net.acme', {'x': [[0.3, 0.1, 0.7, 0.9]] * 2})"
    )
    variables = {**os.environ, **install(plugin=PLUGIN, loader=LOADER)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_acme.py"]
    shown = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True).stdout
    assert "4 failed, 2 passed" in shown, shown
    for message in ("Did you mean set_weights?", "Copies need set_weights", "No chain of ops", "the very same answer"):
        assert message in shown
