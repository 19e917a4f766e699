import pytest


def test_regressions_fail_and_fixes_do_not(cli, stored):
    def upgrade(report):
        report["backends"][0]["versions"]["numpy"] = "99.0"

    worse = cli("diff", stored("good"), stored("bad", upgrade))
    assert worse.status == 1
    assert "Regressions (4)" in worse.text
    assert "2 cases of gelu on my_port: pass -> mismatch (tanh-gelu)" in worse.text
    assert "Changed conventions (1) 1 case of sequence_mask on my_port: empty result -> raises KeyError" in worse.text
    assert "-> 99.0" in worse.text
    assert "\x1b" not in worse.stdout
    better = cli("diff", "bad", "good")
    assert better.status == 0
    assert "Fixes (4)" in better.text


def test_lost_passes_and_grown_errors_are_listed_without_failing(cli, stored):
    def erode(report):
        by_case = {result["case"]: result for result in report["results"]}
        by_case["gelu/matrix/float32"]["error_ratio"] = 12.0
        by_case["gelu/vector/float32"]["status"] = "unsupported"
        by_case["gru/forward-ragged/float32"]["error_ratio"] *= 1.5
        report["results"].remove(by_case["sequence_mask/wider/int64"])

    done = cli("diff", stored("good"), stored("good", erode, to="eroded"))
    assert done.status == 0
    assert done.text.startswith("1 pass became unsupported or inconclusive, 1 pass vanished and 1 other change")
    assert "unsupported or inconclusive (1) 1 case of gelu" in done.text
    assert "vanished (1) 1 case of sequence_mask" in done.text
    assert "-> 12 times the noise" in done.text


def test_errors_on_different_inputs_are_not_compared(cli, stored):
    done = cli("diff", stored("good"), stored("reseeded", lambda report: report["results"][0].update(error_ratio=12.0)))
    assert "2 results had different inputs" in done.text
    assert "grew" not in done.text


def test_two_backends_of_one_run_as_markdown_and_html(cli, stored, tmp_path):
    command = ["diff", stored("both"), "--backends", "numpy", "my_port"]
    markdown = cli(*command, "--format", "markdown")
    assert markdown.status == 1
    assert "### Regressions (4)" in markdown.stdout
    assert cli(*command, "--out", "diff.html").status == 1
    page = (tmp_path / "diff.html").read_text()
    assert "gelu/vector/float32" in page
    assert "&lt;img src=x" in page
    assert "<img" not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--backends OLD NEW"),
        (["numpy"], "they share no result"),
        (["--backends", "my_prot", "my_port"], "Did you mean 'my_port'?"),
        (["good", "--format", "htm"], "Did you mean 'html'?"),
    ],
)
def test_wrong_usage(cli, stored, arguments, message):
    stored("numpy")
    done = cli("diff", stored("good"), *arguments)
    assert done.status == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"status": "mismatch", "error_ratio": 20.0}, {"status": "mismatch", "error_ratio": 1e9}),
        ({}, {"status": "unsupported"}),
        ({}, {"case": "gelu/other"}),
        ({"status": "unsupported"}, {"status": "crash"}),
    ],
    ids=["grown", "unsupported", "vanished", "failing"],
)
def test_strict_fails_on_lost_passes_and_on_failures_that_appear(cli, stored, before, after):
    old = stored("good", lambda report: report["results"][0].update(before), to="old")
    new = stored("good", lambda report: report["results"][0].update(after), to="new")
    lax, strict = cli("diff", old, new, "--out", "diff.html"), cli("diff", old, new, "--strict")
    assert (lax.status, strict.status) == (0, 1)
    assert "no regression" not in (lax.text + lax.folder.read_text()).lower()
    assert cli("diff", old, old, "--strict").status == 0


def test_a_diff_replaces_an_earlier_diff_and_never_a_report(cli, stored, tmp_path):
    command = "diff", stored("good"), stored("bad"), "--out"
    page = (tmp_path / "bad/report.html").read_bytes()
    (tmp_path / "copy.html").write_bytes(page)
    assert [cli(*command, name).status for name in ("bad/report.html", "bad/summary.md", "copy.html")] == [2, 2, 2]
    assert (tmp_path / "bad/report.html").read_bytes() == (tmp_path / "copy.html").read_bytes() == page
    assert [cli(*command, name).status for name in ("bad/diff.html", "diff.md") * 2] == [1] * 4


def test_failures_that_grew_for_different_reasons_get_rows_of_their_own(cli, stored):
    def grow(report):
        for result in report["results"]:
            result["error_ratio"] *= 10
        report["results"][0] |= {"known": True, "finding": "mine"}

    page = cli("diff", stored("bad-gelu"), stored("bad-gelu", grow, to="later"), "--format", "html").stdout
    assert (page.count("It is a known finding"), page.count("Use the erf form")) == (1, 1)
