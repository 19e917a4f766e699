"""tensorparity.toml and [tool.tensorparity]."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tensorparity._execution.planning import config

CONFIG = f"""
backends = ["mine", "numpy"]
specs = ["equal"]
dtypes = ["float32"]
seed = 5
out = "résultats 1"

[{{table}}backend.mine]
plugin = "ports/my_port.py"
python = "{sys.executable}"
env = {{{{ GREETING = "a b=c'é", LEVEL = 2 }}}}
"""
PORT = """
import os
assert (os.environ["GREETING"], os.environ["LEVEL"]) == ("a b=c'é", "2")
def equal(x, y): return x == y
def not_equal(x, y): return x != y
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tensorparity.toml", CONFIG.format(table="").encode()),
        ("tensorparity.toml", CONFIG.format(table="").replace("\n", "\r\n").encode("utf-8-sig")),
        ("pyproject.toml", ("[tool.tensorparity]" + CONFIG.format(table="tool.tensorparity.")).encode()),
    ],
    ids=["plain", "bom-crlf", "pyproject"],
)
def test_defaults_and_named_backends_hold_from_a_subfolder(cli, port, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    port(PORT, "ports/my_port.py")
    run = cli("run", cwd=tmp_path / "ports")
    assert run.status == 0, run.text
    run.folder = tmp_path / "résultats 1"
    assert {(r["backend"], r["spec"], r["dtype"], r["seed"]) for r in run.results} == {
        (backend, "equal", "float32", 5) for backend in ("mine", "numpy")
    }


def test_flags_override_it(cli, port, tmp_path):
    (tmp_path / "other.toml").write_text(CONFIG.format(table=""))
    port(PORT, "ports/my_port.py")
    run = cli("run", "--config", "other.toml", "-b", "mine", "-s", "not_equal", "--seed", 0, "--out", "here")
    assert {(r["backend"], r["spec"], r.get("seed", 0)) for r in run.results} == {("mine", "not_equal", 0)}


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("timeuot = 3", "unknown key 'timeuot'. Did you mean 'timeout'?"),
        ("[backend.a]\npyton = 'x'", "unknown key 'pyton' in [backend.a]. Did you mean 'python'?"),
        ("[backends.a]\nplugin = 'numpy'", "[backend.NAME]"),
        ("seed = 'one'", "$.seed"),
        ("jobs = 0", "$.jobs"),
        ("specs = [", "Cannot read the configuration"),
        ("[backend.a]\nplugin = 'nunpy'", "Did you mean 'numpy'?"),
        ("[backend.a]\nplugin = 'numpy'\npython = '3.10'", "needs requirements"),
        ("[backend.a]\nplugin = 'numpy'\npython = './nowhere'", "no interpreter is there"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(cli, tmp_path, content, phrase):
    (tmp_path / "tensorparity.toml").write_text(content)
    run = cli("run", "-b", "a")
    assert run.status == 2
    assert "tensorparity.toml" in run.text
    assert phrase in run.text


def test_the_documented_example_reads(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    (tmp_path / "tensorparity.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    loaded = config.load(tmp_path / "tensorparity.toml")
    assert loaded.backends["port"].plugin == str(tmp_path / "ports/my_port.py")
    assert loaded.backends["lab"].python == "~/venvs/torch/bin/python"


@pytest.mark.frameworks
def test_other_versions_run_beside_the_current_one(cli, tmp_path):
    (tmp_path / "tensorparity.toml").write_text(
        '[backend.oldest]\nplugin = "numpy"\nrequirements = ["numpy==1.23.5"]\npython = "3.9"'
    )
    run = cli("run", "-b", "numpy==2.0.2", "-b", "oldest", "-b", "numpy", "-s", "gru_cell", "-s", "equal")
    assert run.status == 0, run.text
    versions = {backend["name"]: backend["versions"]["numpy"] for backend in run.report["backends"]}
    assert versions == {"numpy==2.0.2": "2.0.2", "oldest": "1.23.5", "numpy": np.__version__}
    assert cli("diff", "tensorparity-report", "--backends", "numpy==2.0.2", "numpy").status == 0
