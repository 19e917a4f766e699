"""report.json, the files beside it, and folders that are not what they should be."""

import json
import shutil
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from tensorparity_reports.results import schema

RENDERINGS = ("report.html", "junit.xml", "summary.md")
SCHEMA = (files("tensorparity_reports") / "report.schema.json").read_text()
FORMAT_1 = Path(__file__).parents[1] / "released" / "first-format"


def test_the_shipped_schema_is_current():
    assert schema.generate() == SCHEMA, "run: python -m tensorparity_reports.results.schema"


@pytest.mark.parametrize("name", ["both", "broken"])
def test_real_reports_follow_the_schema(stored, tmp_path, name):
    report = json.loads((tmp_path / stored(name) / "report.json").read_text())
    jsonschema.validate(report, json.loads(SCHEMA))
    report["results"][0]["status"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report, json.loads(SCHEMA))


def test_format_1_keeps_opening(cli, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    jsonschema.validate(json.loads((tmp_path / "run/report.json").read_text()), json.loads(SCHEMA))
    assert "NEW tanh-gelu" in cli("report", "run").text
    assert '"tensors":[{' in (tmp_path / "run/report.html").read_text()
    merged = cli("merge", "run", "--findings", "findings.toml")
    assert merged.status == 0
    assert merged.result("gelu/matrix/float32", "my_port")["finding"] == "my_port-gelu-tanh-gelu"
    assert merged.report["pairs"][0]["error_ratio"] > 16


def test_report_renders_the_same_files_again(cli, stored, tmp_path):
    folder = tmp_path / stored("both")
    before = {name: (folder / name).read_bytes() for name in RENDERINGS}
    (folder / "report.html").unlink()
    (folder / "junit.xml").unlink()
    assert cli("report", folder.name).status == 0
    assert {name: (folder / name).read_bytes() for name in RENDERINGS} == before


def test_junit_has_one_test_case_for_each_result(stored, tmp_path):
    root = ElementTree.parse(tmp_path / stored("both") / "junit.xml").getroot()
    cases = {(case.get("classname"), case.get("name")): case for case in root.iter("testcase")}
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["12", "3", "1", None]
    assert sum(int(suite.get("skipped")) for suite in root) == 2
    assert len(cases) == 12
    assert not list(cases["numpy.gelu", "gelu/matrix/float32"])
    failure = cases["my_port.gelu", "gelu/matrix/float32"].find("failure")
    assert "tensorparity run -b my_port.py -k gelu/matrix/float32 --seed 0" in failure.text
    assert r"\x1b[31m\x00 ]]>" in cases["my_port.sequence_mask", "sequence_mask/wider/int64"].find("error").text


def test_markdown_shows_a_backends_text_as_text(stored, tmp_path):
    source = (tmp_path / stored("both") / "summary.md").read_text()
    page = MarkdownIt("commonmark").enable("table").render(source)
    assert "&lt;/script&gt;&lt;img src=x onerror=alert(1)&gt;" in page
    assert "[a](b) | `c` **d**" in page
    assert "<td>gelu</td>" in page
    assert "@octocat" not in page


def test_markdown_fits_a_comment(cli, stored, tmp_path):
    def multiply(report):
        failure = next(result for result in report["results"] if result["status"] == "error")
        report["results"] = [{**failure, "spec": f"spec{n:060}", "case": f"{n}/a/int64"} for n in range(1500)]

    cli("report", stored("bad", multiply))
    summary = (tmp_path / "bad/summary.md").read_text()
    assert "1,500 new failures" in summary
    assert len(summary) < 65_536


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: '{"tests": []}', "not a tensorparity report"),
        (lambda text: '{"format": 2, "results": {}}', "Upgrade tensorparity"),
        (lambda text: text.replace('"name":"my_port"', '"name":"other"'), "not among its backends"),
        (lambda text: text.replace('"outputs":"', '"outputs":"../../'), "outputs"),
    ],
    ids=["truncated", "empty", "foreign", "newer", "inconsistent", "path"],
)
def test_a_bad_report_is_named_with_the_cause(cli, stored, tmp_path, spoil, cause):
    path = tmp_path / stored("bad") / "report.json"
    path.write_text(spoil(path.read_text()))
    done = cli("report", "bad")
    assert done.status == 2
    assert "bad/report.json" in done.stderr
    assert cause in done.stderr


@pytest.mark.parametrize("command", [["merge"], ["accept"], ["diff", "nowhere"]], ids=lambda words: words[0])
def test_a_missing_folder_leaves_nothing_behind(cli, tmp_path, command):
    done = cli(*command, "nowhere")
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert "nowhere/report.json" in done.stderr


def test_arrays_behind_a_link_are_not_read(cli, stored, tmp_path):
    arrays = tmp_path / stored("bad") / "arrays"
    arrays.symlink_to(arrays.rename(tmp_path / "outside"))
    merged = cli("merge", "bad")
    assert merged.status == 2
    assert "behind a link" in merged.stderr
    assert cli("report", "bad").status == 0
    assert "behind a link" in (tmp_path / "bad/report.html").read_text()


def test_a_pickle_under_a_valid_name_is_refused(cli, stored, tmp_path):
    from tensorparity_core.array_files import ArrayStore

    folder = tmp_path / stored("both")
    name = ArrayStore(folder).put(b"cos\nmkdir\n(Vunpickled\ntR.")
    report = json.loads((folder / "report.json").read_text())
    next(result for result in report["results"] if result["status"] == "mismatch")["outputs"] = name
    (folder / "report.json").write_text(json.dumps(report))
    merged = cli("merge", "both")
    assert merged.status == 2
    assert f"{name}.safetensors" in merged.stderr
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("junit.xml", ["report", "good"]),
        ("report.html", ["merge", "bad", "--out", "good"]),
        ("summary.md", ["diff", "good", "bad", "--out", "good/summary.md"]),
        ("summary.md", ["accept", "bad", "--findings", "good/summary.md"]),
    ],
    ids=["report", "merge", "diff", "accept"],
)
def test_someone_elses_file_is_never_replaced(cli, stored, tmp_path, name, command):
    stored("bad")
    theirs = tmp_path / stored("good") / name
    theirs.write_text("my own notes")
    done = cli(*command)
    assert (done.status, theirs.read_text()) == (2, "my own notes")
    assert name in done.stderr
