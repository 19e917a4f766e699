"""report.html in a real browser."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def visit(browser, stored, tmp_path):
    """Opens the page of a run. The test fails if the page logs an error, opens an alert or requests anything."""
    url = (tmp_path / stored("both") / "report.html").as_uri()
    page = browser.new_page(offline=True)
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.partition("#")[0] == url or trouble.append(request.url))

    def go(fragment=""):
        page.goto("about:blank")
        page.goto(url + fragment)
        return page

    yield go
    page.close()
    assert trouble == []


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


def test_dark_and_narrow(visit):
    page = visit()
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.get_by_role("button", name="Light / dark").click()
    assert page.evaluate(background) == light
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
