"""report.html in a real browser, for the runs that look different. Checkpoints and models have tests of their own."""

import json
import re
import shutil
import signal
from pathlib import Path

from playwright.sync_api import expect

MANY_MISTAKES = """
from tensorparity_numpy import backend

def gelu(x): return x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))
def bert(activation, **a): return backend.bert(activation="gelu_tanh", **a)
def gru(lengths, **a): return backend.gru(lengths=None, **a)
def rope(interleaved, **a): return backend.rope(interleaved=True, **a)
def equal(x, y): raise KeyError("no `equal` yet")
def not_equal(x, y): __import__("os")._exit(3)
"""


def test_each_cause_gets_one_line_and_notices_leave_the_matrix_in_view(cli, port, open_page, tmp_path):
    cases = "gelu/matrix or gelu/vector or bert/right-padded or gru/forward-ragged/ or rope/halves/ or equal/tiny"
    flags = "-k", f"({cases}) and float32", "--mode", "eager", "--mode", "compile", "--search-time", 0
    run = cli("run", "-b", port(MANY_MISTAKES), *flags, "-j", 1)
    (run.folder / "report.json").write_text(json.dumps({**run.report, "warnings": [f"No. {n}" for n in range(30)]}))
    cli("report", run.folder)
    page = open_page(run.folder / "report.html")
    titles = page.locator(".problem td:nth-child(2) b").all_inner_texts()
    assert titles[:2] == ["crashes", "tanh-gelu"]
    assert sorted(titles[2:]) == ["lengths-ignored", "pairs-interleaved", "raises KeyError"]
    expect(page.locator(".problem", has_text="tanh-gelu")).to_contain_text("my_port in gelu and bert")
    expect(page.locator("#matrix tbody tr").first).to_be_in_viewport()
    page.get_by_role("link", name="30 warnings").click()
    expect(page.locator("#notices .warning").first).to_be_in_viewport()


def test_a_gpu_that_falls_back(cli, port, open_page):
    source = """
        from tensorparity_numpy.backend import gelu
        devices = lambda: ["cpu", "cuda"]
        device_of_output = lambda tensor: "cuda" if tensor.ndim == 1 else "cpu"
    """
    run = cli("run", "-b", port(source), "-k", "gelu/matrix/float32 or gelu/vector/float32", "--device", "cuda")
    page = open_page(run.folder / "report.html")
    expect(page.locator("#verdict")).to_contain_text("1 was inconclusive")
    expect(page.locator("#matrix thead")).to_contain_text("my_port (cuda)")
    expect(page.locator("#notices")).to_contain_text("fell back to the CPU")
    for name in ("1 inconclusive", "1 fell back"):
        page.get_by_role("link", name=name).click()
        expect(page.locator("#rows a")).to_have_text(["gelu/matrix/float32"])
    page.locator("#rows a").click()
    expect(page.get_by_role("dialog")).to_contain_text("Fell back to the CPU, outputs on cpu")


def test_an_interrupted_run(port, spawn, read_run, wait_until, open_page, tmp_path):
    source = "import time\ndef gelu(x):\n    open('called', 'w').close()\n    time.sleep(60)"
    process = spawn("run", "-b", port(source), "-k", "gelu/matrix/float32 or gelu/vector/float32")
    wait_until((tmp_path / "called").exists)
    process.send_signal(signal.SIGINT)
    page = open_page(read_run(process).folder / "report.html")
    expect(page.locator("h1")).to_contain_text("INTERRUPTED")
    expect(page.locator(".problem code")).to_have_text("--resume")
    page.get_by_role("link", name="2 not run").click()
    expect(page.locator("#rows tr")).to_have_count(2)


def test_a_backend_that_could_not_start(stored, open_page, tmp_path):
    page = open_page(tmp_path / stored("broken") / "report.html")
    expect(page.locator("#verdict")).to_contain_text(re.compile("my_port could not be set up.*no_such_framework"))


def test_an_abridged_page_lists_every_result_and_says_what_it_leaves_out(cli, stored, open_page, tmp_path):
    def enlarge(report):
        error = next(result for result in report["results"] if result["status"] == "error")
        for n in range(1200):
            report["results"].append({**error, "case": f"sequence_mask/{n}/int64", "log": f"{n:06}" * 1000})

    cli("report", stored("bad", enlarge))
    file = tmp_path / "bad" / "report.html"
    assert file.stat().st_size < 7e6
    page = open_page(file, "#status=error")
    expect(page.locator("#count")).to_contain_text("1,201 of")
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator("#rows a").nth(50)).to_be_focused()
    expect(open_page(file, "#case=sequence_mask/0/int64").get_by_role("dialog")).to_contain_text("000000" * 9)
    expect(open_page(file, "#case=sequence_mask/1199/int64").get_by_role("dialog")).to_contain_text("no room")


def test_a_released_run_folder(cli, open_page, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "released" / "first-format" / "run", tmp_path / "run")
    cli("report", "run")
    page = open_page(tmp_path / "run" / "report.html", "#pair-known=out")
    expect(page.locator(".problem").first).to_be_visible()
    expect(page.locator("#distance-table a").first).to_be_visible()
