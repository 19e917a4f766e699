import runpy
import textwrap
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

import tensorparity

# A small network in NumPy. Each test builds its ports from these parts.
NETWORK = """
import numpy as np

rng = np.random.default_rng(0)
W = {name: (rng.standard_normal((24, 24)) / 5).astype("float32") for name in ("first", "second", "head")}

def norm(x, eps=1e-5):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + eps)

def forward(x, eps=1e-5, act=np.tanh):
    hidden = x @ W["first"]
    active = act(hidden)
    normed = norm(active, eps)
    mixed = normed @ W["second"]
    logits = (mixed + x) @ W["head"]
    return logits

def inputs():
    return {"x": np.random.default_rng(1).standard_normal((2, 5, 24)).astype("float32")}
"""


@pytest.fixture
def network(tmp_path):
    """Writes a file with the network's parts and this code. By default its model is the network."""

    def write(name="source.py", code="def model(): return lambda x: forward(x)"):
        (tmp_path / name).write_text(f"{NETWORK}\n{textwrap.dedent(code)}\n")
        return name

    write()
    return write


@pytest.fixture
def wide(network):
    """A correct port, which rounds differently."""
    return network("wide.py", "def model(): return lambda x: forward(x.astype('float64')).astype('float32')")


@pytest.fixture
def wrong(network):
    return network("wrong.py", "def model(): return lambda x: forward(x, eps=1e-3)")


@pytest.fixture
def compared(read_folder, tmp_path):
    """Compares the models of some files in this process, under the files' names. The source's file has the inputs."""

    def compare(*names, **options):
        files = [runpy.run_path(str(tmp_path / name)) for name in names]
        models = [file["model"]() for file in files]
        for model, name in zip(models, names, strict=True):
            model.__name__ = Path(name).stem
        report = tensorparity.compare(*models, inputs=files[0]["inputs"](), out=tmp_path / "compared", **options)
        return read_folder(tmp_path / "compared", tensorparity.exit_status(report))

    return compare


@pytest.fixture
def judged(port, tmp_path):
    """Compares the functions of one file with its `model`, in this process.

    Returns the run, and the failing cases of each target.
    """

    def compare(code, *targets, **options):
        file = runpy.run_path(str(tmp_path / port(f"rng = np.random.default_rng(0)\n{code}", "m.py")))
        models = [file[name]() for name in ("model", *targets)]
        report = tensorparity.compare(*models, inputs=file["inputs"](), search_time=0, **options)
        names = {backend.name: name for backend, name in zip(report.backends, targets, strict=True)}
        results = {(names[r.backend], r.case): msgspec.to_builtins(r) for r in report.results}
        failing = {target: {} for target in targets}
        for (target, case), result in results.items():
            failing[target] |= {} if result["status"] == "pass" else {case.split("/")[1]: result["status"]}
        return SimpleNamespace(
            status=tensorparity.exit_status(report),
            text=msgspec.json.encode(report).decode(),
            result=lambda case, target=targets[0]: results[target, case],
        ), failing

    return compare


@pytest.fixture
def script(zoo, tmp_path):
    """Runs code in a backend's environment, in the test's folder. It can import the zoo's files."""

    def run(backend, code):
        (tmp_path / "_script.py").write_text(textwrap.dedent(code))
        return zoo.run(backend, "_script.py", cwd=tmp_path)

    return run
