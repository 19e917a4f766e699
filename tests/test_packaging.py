"""The built wheel, and an outside plugin beside it, in a clean environment far from the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
TORCH_LSTM = """
import torch
from torch.nn.utils import rnn

def to_native(array, dtype, device):
    return torch.from_numpy(array)

def from_native(tensor):
    return tensor.detach().numpy()

def gradients(function, arguments, wrt, cotangents):
    leaves = [arguments[name].requires_grad_() for name in wrt]
    result = function(**arguments)
    return dict(zip(wrt, torch.autograd.grad([result[name] for name in cotangents], leaves, [*cotangents.values()])))

def lstm(x, lengths, w_ih, w_hh, bias):
    layer = torch.nn.LSTM(x.shape[2], w_hh.shape[1], dtype=x.dtype)
    weights = {"weight_ih_l0": w_ih, "weight_hh_l0": w_hh, "bias_ih_l0": bias, "bias_hh_l0": 0 * bias}
    y, (h, c) = torch.func.functional_call(layer, weights, (rnn.pack_padded_sequence(x, lengths, True, False),))
    return {"y": rnn.pad_packed_sequence(y, True, total_length=x.shape[1])[0], "h": h[0], "c": c[0]}
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, and the environment's bin folder."""
    folder = tmp_path_factory.mktemp("installed")

    def uv(*arguments):
        subprocess.run([find_uv_bin(), "--quiet", *arguments], cwd=folder, check=True)

    uv("build", "--python", sys.executable, "--out-dir", "dist", ROOT)  # by way of the source distribution
    (wheel,) = (folder / "dist").glob("*.whl")
    uv("venv", "--python", sys.executable, "fresh env")
    uv("pip", "install", "--compile-bytecode", "--python", "fresh env", wheel, ROOT / "examples" / "lstm")
    return wheel, folder / "fresh env" / "bin"


def test_the_wheel_holds_every_source_file(installed):
    files = {
        str(path.relative_to(ROOT / root))
        for root in ("runner", "specs", "plugins", "reports")
        for path in (ROOT / root).rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert files <= set(zipfile.ZipFile(installed[0]).namelist())


def test_the_wheel_runs(cli, installed):
    run = cli("run", "-b", "numpy", "--family", "packing", "-j", 2, command=installed[1] / "tensorparity")
    assert run.status == 0, run.text
    assert "fresh env" in run.report["backends"][0]["executable"]
    assert (run.folder / "report.html").exists()


def test_the_example_plugin_runs_and_its_mistakes_are_named(cli, installed):
    command = installed[1] / "tensorparity"
    assert cli("run", "-b", "numpy-lstm", "--require", "lstm", "--examples", 2, command=command).status == 0
    assert "4 of 4 mistakes are caught and named" in cli("selftest", "-s", "lstm", command=command).stdout
    tests = cli("-p", "no:cacheprovider", ROOT / "examples" / "lstm", command=installed[1] / "pytest")
    assert "6 passed" in tests.stdout


@pytest.mark.frameworks
def test_the_example_reference_agrees_with_torch(cli, port, installed):
    python = cli("env", "build", "torch").stdout.partition(": ")[2].strip()
    flags = "-b", port(TORCH_LSTM), "--python", f"my_port={python}", "-s", "lstm", "-k", "not float16"
    assert cli("run", *flags, command=installed[1] / "tensorparity").statuses == {"pass": 10}
