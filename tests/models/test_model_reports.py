"""A comparison's run folder works with the other commands."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
from playwright.sync_api import expect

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


def test_the_page(cli, wide, wrong, open_page):
    hostile = "</script><img src=x onerror=alert(1)>"
    folder = cli("compare", "source.py", wide, wrong).folder
    report = json.loads((folder / "report.json").read_text().replace("forward[0].norm[0]", hostile))
    (folder / "report.json").write_text(json.dumps(report))
    cli("report", folder)
    page = open_page(folder / "report.html")
    expect(page.locator("#verdict")).to_contain_text(f"The first wrong op is {hostile}")
    expect(page.locator(".problem")).to_have_count(1)  # for all three sets of inputs
    expect(page.locator(".problem td").first).to_contain_text("wrong in model")
    failing = page.locator(".panel.new")
    expect(failing.locator(".depth polygon")).to_have_count(1)
    expect(failing.locator(".depth text.culprit")).to_be_visible()
    expect(failing.locator(".beside tbody")).to_have_count(2)
    expect(page.locator(".panel.pass")).to_contain_text("times the rounding noise")
    failing.get_by_role("link").click()
    expect(page.locator("#detail")).to_contain_text("elements are off")
    expect(page.locator("img")).to_have_count(0)
