"""A comparison's run folder works with the other commands."""

import subprocess
import sys
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest

from tensorparity._judge.models import figures
from tensorparity_core.expected import Expected

FIRST = "model/inputs/float32"


def test_markdown_and_junit_name_the_culprit(cli, wrong):
    folder = cli("compare", "source.py", wrong).folder
    assert "First wrong: `forward[0].norm[0] (return)`" in (folder / "summary.md").read_text()
    failure = ElementTree.parse(folder / "junit.xml").find(".//failure")
    assert "First wrong: forward[0].norm[0]" in failure.text
    assert "tensorparity run" not in failure.text


def test_the_script_fails_until_it_is_given_the_right_output(cli, wrong, tmp_path):
    cli("compare", "source.py", wrong)
    explained = cli("explain", "tensorparity-report", "model/other-batch/float32", "--out", "script")
    assert explained.status == 0
    assert "forward[0].norm[0]" in explained.stdout

    def script(*arguments):
        command = [sys.executable, "-I", "script/repro.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (script().returncode, script().stderr) == (1, "")
    with np.load(tmp_path / "script" / "arrays.npz") as arrays:
        centred = arrays["target input 0"].astype("float64")
    np.save(tmp_path / "fixed.npy", centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + 1e-5))
    assert script("fixed.npy").returncode == 0


def test_an_accepted_failure_is_known_until_it_changes(cli, network, wrong):
    cli("compare", "source.py", wrong)
    assert cli("accept", "tensorparity-report").status == 0
    assert cli("compare", "source.py", wrong).status == 0
    network(wrong, "def model(): return lambda x: forward(x, eps=1e-1)")
    assert cli("compare", "source.py", wrong).status == 1


def test_diff_shows_a_port_that_broke(cli, network, wide):
    cli("compare", "source.py", wide, "--out", "before")
    network(wide, "def model(): return lambda x: forward(x, eps=1e-3)")
    cli("compare", "source.py", wide, "--out", "after")
    assert cli("diff", "before", "after").status == 1
    assert cli("diff", "after", "before").status == 0


def test_merge_keeps_the_culprit_and_refuses_another_source(cli, wide, wrong):
    cli("compare", "source.py", wide, "--out", "a")
    cli("compare", "source.py", wrong, "--out", "b")
    cli("run", "-b", "numpy", "-k", "gelu/matrix/float32", "--out", "c")
    merged = cli("merge", "a", "b", "c", "--out", "all")
    assert {outcome["backend"] for outcome in merged.report["model"]["outcomes"]} == {"wide", "wrong"}
    assert "repro.py" in cli("explain", "all", FIRST).stdout
    cli("compare", wide, wrong, "--out", "d")
    assert "different sources" in cli("merge", "a", "d", "--out", "all").text


def test_an_outputs_figures_take_no_whole_copy_of_it():
    rng = np.random.default_rng(0)
    right = rng.standard_normal((2, 160, 50_000), "float32")
    actual = right + rng.standard_normal(right.shape, "float32") / 10
    expected = Expected(value=right, dtype="float32", axes=[])
    tracemalloc.start()
    found = figures.measure("logits", "logits", expected, actual, lambda labels, of: list(map(str, labels)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < right.size * 8 * 0.6
    assert found.snr_db == pytest.approx(20, abs=0.01) == figures.snr_db(right, actual)
    assert found.cosine == pytest.approx(1.01**-0.5, abs=1e-4)
    assert found.kl_divergence == pytest.approx(0.1**2 / 2, rel=0.01)
    assert found.max_abs_difference == pytest.approx(np.abs(actual - right).max())
    assert found.changed_rows == (right.argmax(-1) != actual.argmax(-1)).sum() >= found.near_ties > 20


def test_a_changed_token_has_its_text_its_context_and_its_chances(cli, install, tmp_path):
    plugin = """
    from tensorparity import ModelLoader, hookimpl

    @hookimpl
    def tensorparity_model_loaders(): return [ModelLoader("acme", "acme_plugin.loader", suffixes=[".acme"])]
    """
    loader = """
    import numpy as np

    class Bigrams:
        inputs = [{"name": "input_ids", "high": 4, "shape": [1, 3]}]

        def __init__(self, path): self.table = np.log(np.loadtxt(path, "float32"))
        def __call__(self, inputs): return {"logits": self.table[inputs["input_ids"]]}
        def tokens(self, ids): return [[" a", " b", " c", " d"][number] for number in ids]

    def load(path, device): return Bigrams(path)
    """
    chances = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.4, 0.35, 0.15], [0.1, 0.1, 0.6, 0.2], [0.1, 0.1, 0.1, 0.7]])
    np.savetxt(tmp_path / "source.acme", chances)
    np.savetxt(tmp_path / "target.acme", chances[[0, 2, 3, 3]])
    np.savez(tmp_path / "ids.npz", input_ids=[[0, 1, 2]])
    variables = install(plugin=plugin, loader=loader)
    run = cli("compare", "source.acme", "target.acme", "--inputs", "ids.npz", env=variables)
    (logits,) = run.report["model"]["outcomes"][0]["outputs"]
    assert (logits["changed_rows"], logits["near_ties"]) == (2, 1)
    assert [change["tokens"] for change in logits["changes"]] == [[" b", " c"], [" c", " d"]]
    assert logits["changes"][1]["context"] == [" a", " b", " c"]
    assert logits["changes"][0]["chances"] == pytest.approx([0.4, 0.35])
