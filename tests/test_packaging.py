"""The built wheel, and an outside plugin beside it, in a clean environment far from the checkout."""

import platform
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]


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
    assert cli("run", "-b", "numpy-lstm", "--require", "plain_lstm", "--examples", 2, command=command).status == 0
    assert "4 of 4 mistakes are caught and named" in cli("selftest", "-s", "plain_lstm", command=command).stdout
    tests = cli("-p", "no:cacheprovider", ROOT / "examples" / "lstm", command=installed[1] / "pytest")
    assert "6 passed" in tests.stdout


@pytest.mark.frameworks
def test_the_example_spec_runs_on_the_built_in_torch_backend(cli, installed):
    flags = "-b", "torch", "--device", "cpu", "-s", "plain_lstm", "-k", "not float16"
    run = cli("run", *flags, command=installed[1] / "tensorparity")
    assert run.statuses == {"pass": 10}
    assert run.report["backends"][0]["native_ops"]["plain_lstm"] == "nn.LSTM"


@pytest.mark.skipif(sys.platform != "linux", reason="a bundle is for a Linux host")
def test_a_bundle_is_small_and_runs_in_a_python_that_has_only_a_framework(cli, tmp_path):
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    settings = f"FOR={version}", f"MACHINE={platform.machine()}", f"BUNDLE={tmp_path / 'the bundle'}"
    subprocess.run(["make", "bundle", f"PYTHON={sys.executable}", *settings], cwd=ROOT, check=True)
    assert sum(file.stat().st_size for file in (tmp_path / "the bundle").iterdir()) < 50e6

    host = tmp_path / "host" / "bin" / "python"
    subprocess.run([find_uv_bin(), "--quiet", "venv", "--python", sys.executable, tmp_path / "host"], check=True)
    install = "--quiet", "pip", "install", "--python", host, "--target", tmp_path / "modules", "numpy==2.0.2"
    subprocess.run([find_uv_bin(), *install], check=True)
    (tmp_path / "modules" / "msgspec.py").write_text("raise ImportError('the host has another version')")
    variables = {"TENSORPARITY_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path / "modules")}
    flags = "-b", "numpy", "-b", "torch", "-s", "gelu", "-j", 2
    run = cli("the bundle", "run", *flags, command=host, env=variables)
    numpy, torch = run.report["backends"]
    assert (numpy["executable"], numpy["versions"]["numpy"]) == (str(host), "2.0.2")
    assert {result["status"] for result in run.results if result["backend"] == "numpy"} == {"pass", "unsupported"}
    assert (run.status, "a bundle cannot download it" in torch["message"]) == (2, True)
