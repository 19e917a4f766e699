import runpy
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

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


@pytest.fixture(scope="session")
def zoo():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "zoo" / "keeper.py")))


@pytest.fixture
def script(zoo, tmp_path):
    """Runs code in a backend's environment, in the test's folder. It can import the zoo's files."""

    def run(backend, code):
        (tmp_path / "_script.py").write_text(textwrap.dedent(code))
        return zoo.run(backend, "_script.py", cwd=tmp_path)

    return run
