"""`tensorparity explain`, down to running the script that it writes."""

import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import tensorparity_numpy

GRU = (Path(tensorparity_numpy.__file__).parent / "recurrent.py").read_text().replace("from __future__", "# ")
# Any import of ours fails in the script, as it would on a machine with only the framework.
WITHOUT_US = """
import runpy, sys
sys.modules.update(dict.fromkeys(["tensorparity", "tensorparity_specs", "tensorparity_reports", "ml_dtypes"]))
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def script_of(explained, cwd):
    python, script = shlex.split(explained.stdout.splitlines()[-1])
    return python, cwd / script


def execute(python, script):
    return subprocess.run([python, "-I", "-c", WITHOUT_US, script], capture_output=True, text=True)


def test_a_mismatch_is_explained_shrunk_and_reproduced(cli, port, tmp_path):
    case = "gru/bidirectional-ragged/float32"
    port(GRU.replace("rows = t < lengths", "rows = t < lengths + steps * backwards"), "layers.py")
    cli("run", "-b", port("from layers import gru"), "-k", case)
    explained = cli("explain", "tensorparity-report", case, "-b", "my_port")
    assert explained.status == 0
    assert len(explained.stdout.splitlines()) <= 24
    for phrase in ("reverse-over-padding", "within its own length", "first in y, batch", "not padding"):
        assert phrase in explained.text

    python, script = script_of(explained, tmp_path)
    assert np.load(script.with_name("arrays.npz"))["x"].size <= 4
    (tmp_path / "layers.py").unlink()
    shown = execute(python, script)
    assert shown.returncode == 1
    assert "times the noise" in shown.stdout

    port(GRU, "layers.py")
    assert subprocess.run([python, script, "my_port.py"], cwd=tmp_path).returncode == 0
    assert execute(python, script).returncode == 1

    (script.parent / "backend" / "layers.py").write_text(GRU)
    assert execute(python, script).returncode == 0


@pytest.mark.parametrize(
    ("body", "case", "shown"),
    [
        ("return x == y if len(x) < 65 else 1 / 0", "many-rows", "ZeroDivisionError"),
        ("return x == y if len(x) < 3 else __import__('os').abort()", "many-rows", "Aborted"),
        ("same = x == y; x += 1; return same", "neighbours", "wrote into it"),
        ("return (x == y).astype(np.int8)", "neighbours", "dtype int8"),
        ("return x == y if x.shape == y.shape else x == x", "shape-mismatch", "accepted"),
    ],
)
def test_every_kind_of_failure_gets_a_script_that_shows_it(cli, port, tmp_path, body, case, shown):
    case = f"equal/{case}/float32"
    cli("run", "-b", port(f"def equal(x, y): {body}"), "-s", "equal", "-k", case)
    explained = cli("explain", "tensorparity-report", case)
    done = execute(*script_of(explained, tmp_path))
    assert done.returncode
    assert shown in done.stdout + done.stderr
    assert "65" not in body or "x=float32[65,1]" in explained.text


@pytest.mark.frameworks
def test_a_frameworks_own_defect_reproduces_in_its_own_environment(cli, tmp_path):
    case = "bert/tanh-activation/float32"
    cli("run", "-b", "torch", "--device", "cpu", "-k", case)
    explained = cli("explain", "tensorparity-report", case, "-b", "torch", "--out", "repro")
    assert "torch-fused-encoder-ignores-tanh-gelu" in explained.text
    python, script = script_of(explained, tmp_path)
    assert python != sys.executable
    assert "embedding: agrees\nlayer_0:" in execute(python, script).stdout


def test_a_pass_a_fixed_port_and_wrong_names(cli, port, tmp_path):
    case = "equal/neighbours/float32"
    cli("run", "-b", port("def equal(x, y): return x != y"), "-b", "numpy", "-s", "equal")
    assert ": pass" in cli("explain", "tensorparity-report", case, "-b", "numpy").stdout
    for arguments, phrase in [
        (["tensorparity-report", "equal/neighbors/float32"], f"Did you mean '{case}'?"),
        (["tensorparity-report", case, "-b", "myport"], "Did you mean 'my_port'?"),
        (["nowhere", case], "nowhere/report.json"),
    ]:
        refused = cli("explain", *arguments)
        assert refused.status == 2
        assert phrase in refused.text

    (tmp_path / "repro.py").write_text("mine")
    assert cli("explain", "tensorparity-report", case, "--out", ".").status == 2
    assert (tmp_path / "repro.py").read_text() == "mine"

    port("def equal(x, y): return x == y")
    assert "It is fixed" in cli("explain", "tensorparity-report", case).text


def test_the_printed_commands_and_the_script_keep_the_configuration_and_the_device(cli, port, tmp_path):
    source = """
        import os
        def devices(): return ["cpu", "cuda"]
        def setup(device): os.environ["DEVICE"] = device
        def equal(x, y): return x != y if (os.environ.get("FAST"), os.environ["DEVICE"]) == ("1", "cuda") else x == y
    """
    port(source)
    (tmp_path / "tensorparity.toml").write_text('specs = ["gru"]\ndtypes = ["int64"]\ndevice = "cpu"')
    (tmp_path / "a b.toml").write_text(
        'specs = ["gru"]\nrequire = ["gru"]\n[backend.my_port]\nplugin = "my_port.py"\nenv = { FAST = 1 }'
    )
    flags = "-s", "equal", "-k", "ladder/float32", "--require", "equal", "--config", "a b.toml", "--out", "first"
    run = cli("run", "-b", "my_port", *flags)

    printed = run.stdout.partition("Look into the first: tensorparity ")[2].partition("\n")[0]
    for command in (shlex.split(printed), ["explain", "first", "equal/ladder/float32"]):
        done = subprocess.run(script_of(cli(*command), tmp_path), capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (1, "FAILS\n")

    rerun = ElementTree.parse(run.folder / "junit.xml").find(".//failure").text.rpartition("tensorparity ")[2]
    assert cli(*shlex.split(rerun)).statuses == {"mismatch": 1}
