"""The user's findings file. `merge` of one folder judges a stored run against it, as `run` does a fresh one."""

import tomllib

import pytest

FILE = "tensorparity-findings.toml"
ENTRY = '[[finding]]\nid = "{}"\nreason = "r"\nbackends = ["my_port"]\ncases = ["{}"]\nstatuses = ["{}"]\n'


def entries(tmp_path):
    return {entry["id"]: entry for entry in tomllib.loads((tmp_path / FILE).read_text()).get("finding", [])}


def test_accepted_failures_stay_in_the_report_and_pass_the_gate(cli, stored, bad_port, tmp_path):
    assert cli("accept", stored("bad"), "--findings", "ours.toml", "--reason", "ticket 7").status == 0
    written = (tmp_path / "ours.toml").read_text()
    assert "Nothing to change" in cli("accept", "bad", "--findings", "ours.toml").text
    assert (tmp_path / "ours.toml").read_text() == written

    done = cli("run", "-b", bad_port, "-k", "gelu/matrix/float32 or mask/wider/int64", "--findings", "ours.toml")
    assert done.status == 0
    assert {(result["status"], result["known"]) for result in done.results} == {("mismatch", True), ("error", True)}
    assert "known my_port-gelu-tanh-gelu: 1 case" in done.text
    assert "ticket 7" in (done.folder / "summary.md").read_text()
    assert "<failure" not in (done.folder / "junit.xml").read_text()


def test_a_backend_that_passes_is_not_given_the_findings_of_another(cli, stored):
    cli("accept", stored("bad-gelu"))
    assert "; my_port has 1 known finding" in cli("merge", stored("numpy"), "bad-gelu").text


def test_a_changed_failure_is_new_again(cli, stored):
    changes = {
        "status": {"status": "crash"},
        "symptom": {"symptom": "non-finite"},
        "cause": {"cause": "sigmoid-gelu"},
        "cause-lost": {"cause": None},
        "cause-found": {"cause": "tanh-gelu"},
        "outputs": {"failed_outputs": ["output", "other"]},
        "exception": {"message": "TypeError: no"},
        "unchanged[0]": {},
    }
    starts = {"cause-found": {"cause": None}, "exception": {"status": "error", "message": "OSError: no"}}

    def before(report):
        example = next(result for result in report["results"] if result["cause"] == "tanh-gelu")
        report["results"] = [{**example, "case": f"gelu/{name}", **starts.get(name, {})} for name in changes]

    def after(report):
        before(report)
        for result, change in zip(report["results"], changes.values(), strict=True):
            result |= change
        report["results"].append({**report["results"][-1], "case": "gelu/another"})

    cli("accept", stored("bad", before))
    judged = cli("merge", stored("bad", after, to="later"))
    assert judged.status == 1
    assert [result["case"] for result in judged.results if result["known"]] == ["gelu/unchanged[0]"]


def test_stale_entries_and_changed_conventions_are_reported_then_updated(cli, stored, tmp_path):
    cli("accept", stored("bad"))
    text = (tmp_path / FILE).read_text().replace("[[finding]]", "# above\n[[finding]] # beside")
    (tmp_path / FILE).write_text(text.replace('"gelu/vector/float32",', '"gelu/vector/float32", # in a list'))

    judged = cli("merge", stored("good"))
    assert judged.status == 0
    assert f"Stale: my_port-gelu-tanh-gelu in {FILE} no longer describes gelu/matrix/float32" in judged.text
    assert "sequence_mask/maxlen-zero/int64 from 'raises KeyError' to 'empty result'" in judged.text

    cli("accept", "good")
    assert list(entries(tmp_path)) == ["my_port-convention-empty-result"]
    updated = (tmp_path / FILE).read_text()
    assert [updated.count(comment) for comment in ("# above", "# beside", "# in a list")] == [4, 4, 1]


def test_a_partial_run_leaves_the_other_entries_and_the_users_words_alone(cli, stored, tmp_path):
    def only_matrix(report):
        report["results"] = [result for result in report["results"] if "matrix" in result["case"]]

    cli("accept", stored("bad", only_matrix, to="matrix"))
    text = (tmp_path / FILE).read_text().replace("GELU is the tanh approximation.", "On purpose: #1 for speed")
    (tmp_path / FILE).write_bytes(f"\ufeff{text}# the end\n".replace("\n", "\r\n").encode())
    cli("accept", stored("bad"))
    assert b"\n" not in (tmp_path / FILE).read_bytes().replace(b"\r\n", b"")
    assert "# the end" in (tmp_path / FILE).read_text()

    cli("accept", stored("good", only_matrix))
    gelu = entries(tmp_path)["my_port-gelu-tanh-gelu"]
    assert (gelu["reason"], gelu["cases"]) == ("On purpose: #1 for speed", ["gelu/vector/float32"])
    assert len(entries(tmp_path)) == 4


def test_a_stale_pattern_is_reported_and_kept_and_a_crash_is_never_stale(cli, stored, tmp_path):
    (tmp_path / FILE).write_text(ENTRY.format("wide", "gelu/*", "mismatch") + ENTRY.format("lucky", "gru/*", "crash"))
    shown = cli("accept", stored("good"), "--no-conventions").text + cli("merge", "good").text
    assert shown.count("Stale: wide") == 2
    assert "lucky" not in shown
    assert list(entries(tmp_path)) == ["wide", "lucky"]


def test_backends_at_the_top_of_the_file_hold_for_entries_without_their_own(cli, stored, tmp_path):
    bare = ENTRY.format("bare", "gelu/matrix/*", "mismatch").replace('backends = ["my_port"]\n', "")
    own = ENTRY.format("own", "gelu/vector/*", "mismatch").replace("my_port", "another")
    (tmp_path / FILE).write_text(f'backends = ["my_port"]\n{bare}{own}')
    judged = cli("merge", stored("bad"))
    assert [result["case"] for result in judged.results if result["known"]] == ["gelu/matrix/float32"]

    cli("accept", "bad")
    assert "backends" not in entries(tmp_path)["bare"]
    assert cli("merge", "bad").status == 0


def test_an_incident_can_be_accepted(cli, stored):
    incident = {"case": "gelu/vector/float32", "status": "crash", "message": "SIGABRT"}
    assert cli("merge", stored("good", lambda report: report["backends"][0].update(incidents=[incident]))).status == 1
    cli("accept", "good")
    assert cli("merge", "good").status == 0


def test_what_did_not_run_is_never_accepted(cli, stored, tmp_path):
    assert "2 cases did not run, which cannot be accepted" in cli("accept", stored("broken")).text
    assert not (tmp_path / FILE).exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        ("[[finding]\n", "line 1"),
        (ENTRY.format("a", "*", "mismatch") + "cuase = 'x'", "cuase"),
        (ENTRY.format("a", "*", "mismatch") * 2, "2 findings with the id 'a'"),
        (ENTRY.format("a", "*", "not_run"), "cannot be accepted"),
    ],
    ids=["missing", "syntax", "misspelt", "repeated", "not-run"],
)
def test_a_bad_findings_file_stops_a_run_before_it_starts(cli, tmp_path, content, message):
    if content:
        (tmp_path / "ours.toml").write_text(content)
    done = cli("run", "-b", "numpy", "-s", "gelu", "--findings", "ours.toml")
    assert (done.status, done.folder.exists()) == (2, False)
    assert "ours.toml" in done.stderr
    assert message in done.stderr
