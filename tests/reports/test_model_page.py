"""A comparison's page in a real browser, beside its summary.md and what the terminal shows."""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import tensorparity

FIRST = "model/inputs/float32"
HOSTILE = "</script></template><img src=x onerror=alert(1)> `a` **b** | @c"

# Two outputs, of which the second is scores.
MODELS = """
import numpy as np

rng = np.random.default_rng(0)
W = {name: (rng.standard_normal((24, 24)) / 5).astype("float32") for name in ("first", "second", "head")}

def inputs(): return {"x": np.random.default_rng(1).standard_normal((2, 48, 24)).astype("float32")}

def norm(x, eps):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + eps)

def forward(x, eps):
    hidden = x @ W["first"]
    active = np.tanh(hidden)
    normed = norm(active, eps)
    mixed = normed @ W["second"]
    logits = (mixed + x) @ W["head"]
    return {"mixed": mixed, "logits": logits}

def model(): return lambda x: forward(x, eps=1e-5)
def right(): return lambda x: forward(x.astype("float64"), eps=1e-5)
def slightly(): return lambda x: forward(x, eps=1e-3)
def badly(): return lambda x: forward(x, eps=1e-1)
"""
QUANTISED = f"{MODELS}\nW = {{name: np.rint(w * 3 / np.abs(w).max()) * np.abs(w).max() / 3 for name, w in W.items()}}"
CRASHING = "import os\ndef model(): return lambda x: os._exit(3)"

# A running sum, whose cache forgets what lies more than 9 positions back.
SEQUENCE = """
import numpy as np

TABLE = np.random.default_rng(0).standard_normal((16, 16)).astype("float32")

def inputs(): return {"input_ids": np.random.default_rng(1).integers(16, size=(2, 5))}
def model(): return lambda input_ids: {"logits": np.tanh(np.cumsum(TABLE[input_ids], 1) / 9)}
def token_ids(text): return [ord(letter) % 16 for letter in text]
"""
FORGETFUL = """
def token_ids(text): return [ord(letter) % 16 for letter in text.replace("ferry", "fery")]

def start_sequence(model):
    seen = []
    def step(input_ids):
        seen.extend(input_ids.T)
        ends = range(len(seen) - input_ids.shape[1] + 1, len(seen) + 1)
        sums = [TABLE[np.array(seen[max(end - 9, 0) : end])].sum(0) for end in ends]
        return {"logits": np.tanh(np.stack(sums, 1) / 9)}
    return step
"""


@pytest.fixture(scope="module")
def compared_once(tmp_path_factory):
    """One run of five targets."""
    folder = tmp_path_factory.mktemp("models")
    for name, code in {"source": MODELS, "rounded": QUANTISED, "crashing": CRASHING}.items():
        (folder / f"{name}.py").write_text(code)
    file = runpy.run_path(str(folder / "source.py"))
    live = {name: file[name]() for name in ("right", "slightly", "badly")}
    for name, model in live.items():
        model.__name__ = name
    targets = *live.values(), folder / "rounded.py", folder / "crashing.py"
    tensorparity.compare(folder / "source.py", *targets, out=folder / "run")
    return folder / "run"


@pytest.fixture
def rendered(compared_once, cli, tmp_path):
    """Renders a copy of that run. `edit` changes its report.json in place."""

    def render(edit=None):
        folder = Path(shutil.copytree(compared_once, tmp_path / "tensorparity-report", dirs_exist_ok=True))
        if edit:
            report = json.loads((folder / "report.json").read_text())
            edit(report)
            (folder / "report.json").write_text(json.dumps(report))
        return cli("report")

    return render


@pytest.fixture
def visit(compared_once, open_page):
    return lambda fragment="": open_page(compared_once / "report.html", fragment)


def section(page, target):
    return page.locator(f"[id='target/{target}']")


def row(page, target):
    return page.locator(".board tbody tr", has=page.get_by_role("link", name=target, exact=True))


def outcome(report, target, case=FIRST):
    return next(own for own in report["model"]["outcomes"] if (own["backend"], own["case"]) == (target, case))


def test_the_first_screen_has_every_target_the_worst_first(visit, compared_once):
    page = visit()
    expect(page.locator(".board tbody th > a")).to_have_text(["crashing", "badly", "slightly", "rounded", "right"])
    expect(page.locator(".board .badge")).to_have_text(["✕ Failed", "✕ Failed", "✕ Failed", "≈ Failed", "✓ Passed"])
    expect(row(page, "right")).to_be_in_viewport()
    expect(row(page, "right")).to_contain_text(re.compile(r"float32.*cases pass\s+mixed and logits", re.DOTALL))
    expect(row(page, "badly").locator("dd")).to_contain_text(["epsilon", "forward[0].norm[0]", "Set the epsilon to"])
    expect(row(page, "crashing")).to_contain_text("exited with status 3")
    expect(row(page, "rounded")).to_contain_text(re.compile(r"quantised.*dB.*near ties", re.DOTALL))
    assert str(compared_once.parent) not in page.locator("#verdict").inner_text()
    assert not re.search("Backend|digest-", page.locator("body").inner_text())


def test_a_failing_case_opens_with_its_culprit_both_calls_and_the_plot(visit):
    page = visit()
    row(page, "slightly").get_by_role("link", name="epsilon").click()
    first = page.get_by_role("dialog").locator(".facts").inner_text()
    page.keyboard.press("Escape")
    section(page, "slightly").get_by_role("link", name="other-batch").click()
    dialog = page.get_by_role("dialog")
    for text in (first, dialog.inner_text()):
        assert re.search(r"forward\[0\].norm\[0\].*Source call\s+return centred.*Target call\s+return", text, re.DOTALL)
    expect(dialog.get_by_role("slider")).to_have_attribute("aria-valuetext", re.compile(r"norm\[0\] \(return\)"))
    expect(dialog.locator(".worst th")).to_contain_text(["Index", "Target", "Source"])
    assert not re.search(r"Backend|digest-|axis 0 \d", dialog.inner_text())
    dialog.get_by_role("link", name="right: pass").click()
    expect(dialog.get_by_role("heading", level=2)).to_have_text("right, in the case other-batch")


def test_each_figure_is_the_same_on_the_page_in_the_summary_and_in_the_terminal(rendered, open_page):
    run = rendered()
    page, summary = open_page(run.folder / "report.html"), (run.folder / "summary.md").read_text()

    def figures(text, target):
        """Those in its row of the table of targets."""
        line = next(line for line in text.splitlines() if re.match(rf"[ |]+{target} +\|? ?float32", line))
        return re.findall(r"([\d.,e]+) (?:x noise|dB)", line)

    for target in ("badly", "slightly", "rounded", "right"):
        shown = row(page, target).locator(".figure b").inner_text().split()[0]
        assert figures(summary, target) == figures(run.stdout, target) == [shown]
        row(page, target).locator(".figure a").click()
        dialog = page.get_by_role("dialog")
        expect(dialog.locator(".lede b")).to_contain_text(shown)
        outputs = [own.split("\t") for own in dialog.get_by_label("Outputs").locator("tbody tr").all_inner_texts()]
        assert shown in outputs[0]
        for cells in outputs:
            pattern = r"[ |*]+".join(re.escape(cell) for cell in cells if cell)
            assert re.search(pattern, summary), cells
            assert target == "right" or re.search(pattern, run.stdout), cells  # which has room for six lines
        if target in ("badly", "slightly"):
            assert re.findall(r"([\d.,e]+) times", dialog.locator(".message").first.inner_text())[-1] == shown
            assert float(shown.replace(",", "")) == pytest.approx(run.result(FIRST, target)["error_ratio"], rel=0.5)
        page.keyboard.press("Escape")
    logits = outcome(run.report, "rounded")["outputs"][1]
    changes = f"changes in {logits['changed_rows']} of 96 rows, and {logits['near_ties']} of them are near ties"
    for text in (row(page, "rounded").inner_text(), summary, run.text):
        assert changes in text
        assert f"KL divergence of {logits['kl_divergence']:.2g}" in text


def test_the_changed_labels_are_listed_once_and_say_how_many_there_are(rendered, open_page):
    run = rendered()
    changed = outcome(run.report, "rounded")["outputs"][1]["changed_rows"]
    card = section(open_page(run.folder / "report.html"), "rounded").locator(".rounding")
    for text in (card.inner_text(), run.text, (run.folder / "summary.md").read_text()):
        assert re.findall(r"Top labels that change.*?: (the first \d+ of \d+)", text) == [f"the first 20 of {changed}"]
    expect(card.get_by_role("heading", level=3)).to_have_text("Rounding, not a bug.")
    assert set(card.get_by_label("Top labels").locator("td:nth-child(3)").all_text_contents()) == {"yes", "no"}


def test_the_table_of_ops_is_searched_sorted_and_tied_to_the_plot_by_keyboard(visit):
    page = visit()
    card = section(page, "slightly")
    plot, picked, names = card.get_by_role("slider"), card.locator("[aria-current=true]"), card.locator("td.name")
    expect(picked).to_contain_text(re.compile(r"norm\[0\] \(return\)source.py, line \d+.*first wrong"))
    plot.press("ArrowLeft")
    expect(picked).to_contain_text(re.compile(r"\(centred\).*within"))
    picked.press("ArrowUp")
    expect(picked).to_be_focused()
    expect(plot).to_have_attribute("aria-valuetext", re.compile(r"\(active\): error .*, allowed "))
    card.get_by_role("button", name="Error").press("Enter")
    errors = [float(text) for text in card.locator("td[data-title=Error]").all_inner_texts()]
    assert errors == sorted(errors, reverse=True) != sorted(errors)
    card.get_by_role("searchbox").fill("NORM")
    expect(names).to_have_text([re.compile("return"), re.compile("centred")])
    expect(page).to_have_url(re.compile("find=NORM"))
    page.reload()
    expect(names).to_have_count(2)
    card.get_by_role("searchbox").fill("nothing")
    expect(card.get_by_role("status")).to_contain_text("No op matches")


def test_a_phone_shows_every_target_and_its_plots_take_a_finger(browser, compared_once):
    page = browser.new_page(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    page.goto((compared_once / "report.html").as_uri())
    for link in page.locator(".roll a").all():
        expect(link).to_be_in_viewport()
    page.locator(".roll").get_by_role("link", name="slightly").tap()
    card = section(page, "slightly")
    card.get_by_role("slider").tap(position={"x": 52, "y": 60})
    expect(card.locator("[aria-current=true] .order")).to_have_text("1")
    card.locator("td.name", has_text="centred").tap()
    expect(card.locator(".readout")).to_contain_text("centred")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.close()


@pytest.mark.parametrize("target", ["badly", "right"])
def test_a_copied_link_opens_the_target_that_was_scrolled_to(visit, target):
    page = visit()
    section(page, target).evaluate("section => section.scrollIntoView()")
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    page = visit("#" + page.evaluate("navigator.clipboard.readText()").partition("#")[2])
    expect(section(page, target).locator("h2")).to_be_focused()
    expect(section(page, target).locator("h2")).to_be_in_viewport()


def test_thirty_targets_and_twenty_thousand_ops(rendered, open_page):
    def enlarge(report):
        for number in range(25):
            for items in (report["backends"], report["results"], report["model"]["outcomes"]):
                key = "name" if items is report["backends"] else "backend"
                items += [{**own, key: f"port{number}"} for own in items if own[key] == "slightly"]
        first = outcome(report, "port7")
        first["steps"] = [{**first["steps"][0], "layer": f"block.{n}"} for n in range(20_000)] + first["steps"]

    run = rendered(enlarge)
    page = open_page(run.folder / "report.html")
    expect(page.locator(".roll a")).to_have_count(30)
    expect(page.locator(".roll a").last).to_be_in_viewport()
    card = section(page, "port7")
    expect(card.locator("[aria-current=true]")).to_contain_text("first wrong")
    card.get_by_role("searchbox").fill("block.12345 ")
    expect(card.locator("td.order")).to_have_text(["12,346"])
    assert page.locator("*").count() < 30_000
    for text in (run.stdout, (run.folder / "summary.md").read_text()):
        assert all(f" port{number} " in text for number in range(25))
    assert len(run.stdout.splitlines()) < 140


def test_a_models_own_text_stays_text(rendered, open_page):
    def spoil(report):
        report["pairs"] = []
        for own in (*report["results"], *report["model"]["outcomes"], *report["backends"]):
            key = "name" if "name" in own else "backend"
            own[key] = HOSTILE if own[key] == "right" else own[key]
        first = outcome(report, "slightly")
        for step in first["steps"]:
            step |= {"layer": HOSTILE, "target": HOSTILE}
        first |= {"call": HOSTILE, "notes": [HOSTILE]}
        first["texts"] = [{"what": "A chat", "source": ["{{ 1 }}", HOSTILE], "target": ["a"], "first_wrong": 1}]
        outcome(report, "rounded")["outputs"][1]["changes"][0] |= {"tokens": [HOSTILE, " a\n"], "context": [HOSTILE]}

    run = rendered(spoil)
    page = open_page(run.folder / "report.html")
    card = section(page, "slightly")
    for part in ("td.name", "td.partner", ".readout", "mark", "dd.message >> nth=1"):
        expect(card.locator(part).first).to_contain_text(HOSTILE)
    expect(section(page, "rounded").locator("td.literal")).to_contain_text([repr(HOSTILE), repr(" a\n")])
    row(page, HOSTILE).locator(".figure a").click()
    expect(page.locator("#detail-title")).to_contain_text(HOSTILE)
    page.keyboard.press("Escape")
    row(page, HOSTILE).locator("th a").click()
    expect(page.get_by_role("heading", name=HOSTILE, level=2).last).to_be_focused()
    expect(page.locator("img")).to_have_count(0)
    outside_code = re.sub(r"`` .*? ``", "", (run.folder / "summary.md").read_text())
    assert not re.search(r"<img|\*\*b|@c", outside_code)


def test_weights_without_a_partner_are_a_lead_only_at_an_unexplained_culprit(rendered):
    def without_partners(report):
        for target in ("slightly", "badly"):
            unpaired = {"unpaired_weights": [f"{target}.gain", "table"], "unpaired_target_weights": ["val_110"]}
            outcome(report, target).update(unpaired, culprit_weights=[f"{target}.gain"])
        for result in (result for result in report["results"] if result["backend"] == "badly"):
            result |= {"cause": None, "explanation": None}

    assert re.findall("no partner for .*", rendered(without_partners).stdout) == [
        "no partner for the source's badly.gain"
    ]


def test_known_findings_belong_to_the_target_that_has_them(rendered, cli, open_page):
    def keep_two(report):
        report["backends"] = [own for own in report["backends"] if own["name"] in ("right", "badly")]
        report["pairs"] = []
        for items in (report["results"], report["model"]["outcomes"]):
            items[:] = [own for own in items if own["backend"] in ("right", "badly")]

    rendered(keep_two)
    cli("accept")
    merged = cli("merge", "tensorparity-report", "--out", "merged")
    page = open_page(merged.folder / "report.html")
    for text in (merged.text, page.locator("h1").inner_text(), (merged.folder / "summary.md").read_text()):
        assert re.search(r"right agrees with the source; badly has \d+ known finding", text)
    expect(row(page, "badly").locator(".badge")).to_have_text("▲ Known")


def test_a_comparison_that_is_merged_with_specs_keeps_its_targets(rendered, stored, cli, open_page):
    merged = cli("merge", rendered().folder, stored("bad-gelu"), "--out", "merged")
    page = open_page(merged.folder / "report.html", f"#case={FIRST}&on=badly")
    expect(page.get_by_role("dialog").get_by_role("slider")).to_be_visible()
    expect(page.locator(".board tbody tr")).to_have_count(5)
    expect(page.locator("#verdict .problem")).to_contain_text("tanh-gelu")


@pytest.mark.usefixtures("first_inputs_only")
def test_a_target_that_was_not_traced_says_so_and_a_flag_traces_it(compared_once, cli, open_page, tmp_path):
    file = compared_once.with_name("source.py")
    source = runpy.run_path(str(file))
    for trace in (True, False):  # an answer that is exactly the source's gives no reason to trace
        models = source["model"](), source["model"]()
        report = tensorparity.compare(*models, inputs=source["inputs"](), trace=trace, out=tmp_path / "run")
        assert any(step.target for step in report.model.outcomes[0].steps) == trace
    expect(open_page(tmp_path / "run" / "report.html").locator(".target")).to_contain_text("It was not traced.")
    run = cli("compare", file, file, "--trace")
    assert run.status == 0
    expect(open_page(run.folder / "report.html").locator("td.standing").first).to_have_text("✓ within")


def test_generation_shows_its_first_wrong_position_and_the_tokens_that_differ(cli, open_page, tmp_path):
    (tmp_path / "source.py").write_text(SEQUENCE)
    (tmp_path / "forgetful.py").write_text(SEQUENCE + FORGETFUL)
    run = cli("compare", "source.py", "forgetful.py", "--search-time", 0)
    page = open_page(run.folder / "report.html")
    expect(row(page, "forgetful")).to_contain_text("From position 9")
    assert "the first wrong position is 9" in run.text
    plot = page.get_by_role("slider", name="Error by position").first
    expect(plot).to_have_attribute("aria-valuetext", re.compile(r"Position 9, in piece \d+ of \d+: [\d,e]+ . noise"))
    plot.press("ArrowLeft")
    assert float(re.search(r": (\S+)", plot.get_attribute("aria-valuetext"))[1]) < 16
    expect(page.locator(".texts mark")).to_have_text([str(ord("r") % 16), str(ord("y") % 16)])


@pytest.mark.frameworks
@pytest.mark.usefixtures("first_inputs_only")
def test_the_backward_pass_stands_beside_the_forward_one(open_page, port, tmp_path):
    code = """
    import torch

    def inputs(): return {"input": np.random.default_rng(0).standard_normal((8, 16)).astype("float32")}

    class Leaky(torch.nn.Module):
        def forward(self, x): return x.tanh().detach() + (x - x.detach())

    def model(second=torch.nn.Tanh):
        torch.manual_seed(0)
        linear = [torch.nn.Linear(16, 16) for _ in range(3)]
        return torch.nn.Sequential(linear[0], torch.nn.Tanh(), linear[1], second(), linear[2])

    def leaky(): return model(Leaky)
    """
    file = tmp_path / port(code, "m.py")
    tensorparity.compare(file, f"{file}:leaky", gradients=True, search_time=0, out=tmp_path / "run")
    page = open_page(tmp_path / "run" / "report.html")
    expect(row(page, "m")).to_contain_text("in the backward pass")
    card = page.locator(".trouble")
    forward, backward = (card.get_by_role("slider", name=name) for name in ("Forward pass", "Backward pass"))
    assert forward.bounding_box()["y"] == backward.bounding_box()["y"]
    expect(forward.locator(".wrong")).to_have_attribute("d", "")
    expect(backward).to_have_attribute("aria-valuetext", re.compile(r"^2 \(linear\): forward error 0,"))
    expect(page.get_by_label("Cases").locator("tbody tr").first).to_contain_text(re.compile("inputspass.*wrong values"))


def test_a_released_comparison(cli, open_page, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "released" / "first-models" / "compared", tmp_path / "run")
    cli("report", "run")
    page = open_page(tmp_path / "run" / "report.html")
    expect(row(page, "source:right")).to_contain_text(re.compile(r"3 cases pass\s+logits"))
    expect(section(page, "source:wrong").locator("[aria-current=true]")).to_contain_text("first wrong")
