"""report.html in a real browser."""

import re
import shlex

import pytest
from playwright.sync_api import expect


@pytest.fixture
def visit(open_page, stored, tmp_path):
    file = tmp_path / stored("both") / "report.html"
    return lambda fragment="": open_page(file, fragment)


def test_the_overview(visit):
    page = visit()
    expect(page.locator("h1")).to_contain_text("4 new failures")
    expect(page.locator("#failures article")).to_have_count(3)
    expect(page.locator("#conventions")).to_contain_text("raises KeyError my_port")
    expect(page.locator("#errors svg[role=img]")).to_have_count(2)
    expect(page.locator("#backends")).to_contain_text("composed")
    expect(page.locator("#distance-table tbody th")).to_have_text(["sequence_mask", "gru", "gelu"])
    page.locator("#distance-dtype").select_option("int64")
    expect(page.locator("#distance-table tbody td")).to_have_text(["0"])


def test_filters_narrow_the_results_and_survive_a_reload(visit):
    page = visit()
    rows = page.locator("#rows tr")
    expect(rows).to_have_count(12)
    for name, value, left in [
        ("backend", "my_port", 6),
        ("status", "failing", 4),
        ("dtype", "float32", 3),
        ("spec", "gelu", 2),
    ]:
        page.locator(f"#filters [name={name}]").select_option(value)
        expect(rows).to_have_count(left)
    page.get_by_role("searchbox").fill("TANH vector")
    expect(rows).to_have_count(1)
    page.reload()
    expect(rows).to_contain_text(["gelu/vector/float32"])
    page.get_by_role("button", name="Clear").click()
    expect(rows).to_have_count(12)
    page.locator("#matrix").get_by_role("link", name="2 fail").click()
    expect(rows).to_have_count(2)
    expect(rows.first).to_be_in_viewport()


def test_a_case_link_shows_where_the_tensor_differs(visit):
    detail = visit("#case=gru/forward-ragged/float32&on=my_port").get_by_role("dialog")
    expect(detail).to_contain_text("lengths-ignored")
    expect(detail.get_by_role("img", name="Heat map of the error by batch and hidden")).to_be_visible()
    expect(detail.locator(".profile code")).to_have_text(["y", "h"])
    worst = detail.locator(".worst tbody tr").first.locator("td").all_inner_texts()
    assert f"h is {worst[1]}, expected {worst[2]}" in detail.locator(".message").inner_text()
    expect(detail).to_contain_text("tensorparity run -b my_port.py -k gru/forward-ragged/float32 --seed 0")
    detail.get_by_role("link", name="numpy: pass").click()
    expect(detail).not_to_contain_text("lengths-ignored")


def test_padding_and_time_steps_are_drawn(visit, cli, bad_port):
    cli("run", "-b", bad_port, "-k", "gru/reverse-ragged/float32", "--out", "both")
    detail = visit("#case=gru/reverse-ragged/float32").get_by_role("dialog")
    heat_map = detail.get_by_role("img", name="Heat map of the error by batch and time")
    assert 0 < heat_map.locator(".hatch").count() == heat_map.locator(".level0 .hatch").count()
    assert heat_map.locator("g:not(.level0)").count() > 0
    expect(detail.get_by_role("img", name="Error by time step")).to_be_visible()


def test_the_keyboard_opens_and_closes_a_case_whose_text_stays_text(visit):
    page = visit("#status=error")
    page.get_by_role("button", name="Clear").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").locator("pre")).to_contain_text(r"</script><img src=x onerror=alert(1)> \x1b")
    expect(page.locator("img")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#rows a")).to_be_focused()


def test_the_theme_follows_the_system_until_it_is_chosen_and_is_then_remembered(visit):
    page = visit()
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.get_by_role("button", name="Light / dark").click()
    assert page.evaluate(background) == light
    assert visit().evaluate(background) == light


def test_the_first_screen_says_what_where_why_and_what_next(visit):
    page = visit()
    first = page.locator(".problem").first
    expect(page.locator(".problem")).to_have_count(3)
    expect(first.locator("td")).to_contain_text(["my_port in gelu", "tanh-gelu", "Use the erf form"])
    expect(first.locator("code")).to_have_text("approximate")
    expect(page.locator("#verdict")).to_contain_text("An error ratio is the distance")
    for part in (".problem:last-child", "#verdict .command", "#verdict [href*=conventions]", "#matrix tbody tr"):
        expect(page.locator(part).first).to_be_in_viewport()


def test_every_count_opens_that_many_results(visit):
    page = visit("#q=nothing-matches-this")
    counts = page.locator("#matrix td a, .problem td:first-child a").all()
    assert len(counts) == 10
    for link in counts:
        number = re.search(r"\d+", link.inner_text())[0]
        link.click()
        expect(page.locator("#count")).to_contain_text(re.compile(f"^{number} of 12 results"))
        expect(page.locator("#results h2")).to_be_focused()


def test_a_distance_opens_its_own_pair(visit, cli, port):
    other = port("from tensorparity_numpy.backend import gelu", "other.py")
    wrong = port("def gelu(x): return x")
    cli("run", "-b", wrong, "-b", "numpy", "-b", other, "-k", "gelu/matrix/float32", "--out", "both")
    page = visit()
    pairs = [["my_port", "numpy"], ["my_port", "other"], ["numpy", "other"]]
    for cell, pair in zip(page.locator("#distance-table a").all(), pairs, strict=True):
        cell.click()
        expect(page.locator(".siblings a")).to_contain_text(pair)
        expect(page.locator(".siblings a")).to_have_count(2)
        expect(page.locator(".siblings [aria-current=true]")).to_contain_text(pair[0])
        page.keyboard.press("Escape")
        expect(cell).to_be_focused()
        expect(page).not_to_have_url(re.compile("case="))


def test_known_findings_are_named_and_can_be_left_out_of_the_distances(visit, cli, port):
    source = "from tensorparity_numpy import backend\ndef gelu(x): return backend.gelu(x) * {}[x.ndim]"
    flags = "-b", "numpy", "-k", "gelu/matrix/float32 or gelu/vector/float32", "--out", "both"
    cli("run", "-b", port(source.format("[0, 1, float('nan')]")), *flags)
    cli("accept", "both")
    run = cli("run", "-b", port(source.format("[0, 1.001, float('nan')]")), *flags)
    page = visit("#status=known")
    expect(page.locator("#rows td")).to_contain_text(["∞", run.result("gelu/matrix/float32", "my_port")["finding"]])
    expect(page.locator("#distance-table a")).to_have_text("∞")
    page.get_by_label("Leave known findings out").check()
    page.reload()
    expect(page.locator("#distance-table a")).to_have_text(re.compile(r"^[\d,e]+$"))
    page.locator("#distance-table a").click()
    expect(page.locator("#detail-title")).to_have_text("gelu/vector/float32")


def test_each_action_is_one_step_of_the_history_and_back_undoes_it(visit):
    page = visit()
    specs = page.locator("#distance-table tbody th")
    actions = [
        lambda: page.locator("#matrix").get_by_role("link", name="2 fail").click(),
        lambda: page.locator("#distance-dtype").select_option("int64"),
        lambda: page.get_by_role("searchbox").press_sequentially("vector"),
        lambda: page.get_by_role("navigation").get_by_role("link", name="Backends").click(),
        lambda: (page.locator("#rows a").click(), page.get_by_role("link", name="numpy: pass").click()),
    ]
    views, start = [], page.evaluate("history.length")
    for action in actions:
        views.append((page.url, page.locator("#count").inner_text(), specs.all_inner_texts()))
        action()
    assert page.evaluate("history.length") == start + len(actions)
    assert all(part in page.url for part in ("spec=gelu", "pair-dtype=int64", "q=vector", "on=numpy"))
    for url, count, shown in reversed(views):
        page.go_back()
        expect(page).to_have_url(url)
        expect(page.locator("#count")).to_have_text(count)
        expect(specs).to_have_text(shown)
        expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#distance-dtype")).to_have_value("")


def test_a_copied_link_opens_the_same_view(visit):
    page = visit("#backend=my_port")
    page.get_by_role("navigation").get_by_role("link", name="Distances").click()
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    page = visit("#" + page.evaluate("navigator.clipboard.readText()").partition("#")[2])
    expect(page.locator("#distances h2")).to_be_focused()
    expect(page.locator("#distances h2")).to_be_in_viewport()
    expect(page.locator("#rows tr")).to_have_count(6)


@pytest.mark.parametrize(
    ("fragment", "place"),
    [
        ("#backend=acme", "#count"),
        ("#pair-with=acme", "#distance-note"),
        ("#case=gelu/matrix/float32&on=acme", "#detail"),
    ],
)
def test_a_link_to_an_unknown_backend_says_so_and_shows_no_other(visit, fragment, place):
    page = visit(fragment)
    expect(page.locator(place)).to_contain_text(re.compile("This report has no .*“acme”"))
    expect(page.locator(place).locator("xpath=..").locator("> .scroll tbody tr, dialog .message")).to_have_count(0)


def test_focus_lands_on_what_was_opened_and_shows(visit):
    page = visit()
    outline = "getComputedStyle(document.activeElement).outlineStyle"
    for link, opened in [("nav [href*=matrix]", "#matrix h2"), ("#rows a", "#detail-title")]:
        page.locator(link).first.press("Enter")
        expect(page.locator(opened)).to_be_focused()
        assert page.evaluate(outline) == "solid"
    page.get_by_role("link", name="numpy: pass").press("Enter")
    expect(page.get_by_role("link", name="numpy: pass")).to_be_focused()


def test_running_a_case_again_leaves_the_run_that_is_being_read(visit, cli, bad_port, tmp_path):
    command = visit("#case=gelu/matrix/float32").locator("#detail .command code").last.inner_text()
    (tmp_path / "tensorparity.toml").write_text('out = "both"')
    before = (tmp_path / "both" / "report.json").read_bytes()
    assert [result["cause"] for result in cli(*shlex.split(command)[1:]).results] == ["tanh-gelu"]
    assert (tmp_path / "both" / "report.json").read_bytes() == before


def test_a_row_of_the_diff_gives_the_reason_and_the_fix_and_opens_its_case(cli, stored, open_page, tmp_path):
    cli("diff", stored("good"), stored("bad", to="new #1"), "--out", "pages/diff.html")
    page = open_page(tmp_path / "pages" / "diff.html")
    row = page.locator("article", has_text="tanh-gelu")
    expect(row).to_contain_text(re.compile(r"tanh approximation.*Fix: Use the erf form", re.DOTALL))
    expect(page.locator("article:not(:has-text('Fix:'))")).to_have_count(0)
    expect(page.locator("img")).to_have_count(0)
    row.get_by_role("link").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("tanh-gelu")
    page.go_back()
