"""A few small real runs, made once. A test takes a copy of those that it needs."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

GOOD = """
from tensorparity_numpy.backend import gelu, gru, sequence_mask
"""

# A tanh GELU, a GRU that runs over its padding, and a mask that raises something hostile in two cases.
BAD = r"""
import numpy as np
from tensorparity_numpy import backend as _numpy

def gelu(x):
    return (x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))).astype(x.dtype)

def gru(lengths, **rest):
    return _numpy.gru(lengths=None, **rest)

def sequence_mask(lengths, maxlen):
    if maxlen in (0, 8):
        raise KeyError if maxlen == 0 else ValueError(
            "</script><img src=x onerror=alert(1)> \x1b[31m\x00 ]]> [bold]x[/bold] [a](b) | `c` **d** @octocat \u202e"
        )
    return _numpy.sequence_mask(lengths, maxlen)
"""

GELU = "gelu/matrix/float32 or gelu/vector/float32"
OTHERS = "gru/forward-ragged/float32 or mask/longest/int64 or mask/wider/int64 or mask/maxlen-zero"
SPECS = ("-s", "gelu", "-s", "gru", "-s", "sequence_mask")

RUNS = {  # the source of my_port.py, and the flags
    "both": (BAD, "-b", "numpy", "-b", "my_port.py", "-k", f"{GELU} or {OTHERS}"),
    "numpy": (BAD, "-b", "numpy", "-k", f"{GELU} or {OTHERS}"),
    "good": (GOOD, "-b", "my_port.py", "-k", f"{GELU} or {OTHERS}"),
    "bad": (BAD, "-b", "my_port.py", "-k", f"{GELU} or {OTHERS}"),
    "bad-gelu": (BAD, "-b", "my_port.py", "-k", GELU),
    "bad-others": (BAD, "-b", "my_port.py", "-k", OTHERS),
    "reseeded": (GOOD, "-b", "my_port.py", "-k", GELU, "--seed", "1"),
    "broken": ("import no_such_framework", "-b", "my_port.py", "-k", GELU),
}


@pytest.fixture(scope="session")
def _made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")

    @cache
    def make(name):
        source, *flags = RUNS[name]
        (folder / "my_port.py").write_text(source)
        command = [sys.executable, "-P", "-m", "tensorparity", "run", *SPECS, *flags, "-j", "1", "--out", name]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert (folder / name / "report.json").exists(), done.stderr
        return folder / name

    return make


@pytest.fixture
def stored(_made, tmp_path):
    """Copies a run into the test's folder and returns its name. `edit` changes its report.json in place."""

    def copy(name, edit=None, to=None):
        folder = Path(shutil.copytree(_made(name), tmp_path / (to or name)))
        if edit:
            report = json.loads((folder / "report.json").read_text())
            edit(report)
            (folder / "report.json").write_text(json.dumps(report))
        return folder.name

    return copy


@pytest.fixture
def bad_port(port):
    return port(BAD)
