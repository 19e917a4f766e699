"""What users stored with a release still opens whole, and what they wrote against it still works.

0.1.0/ holds their files, and run folders that commit e097855 wrote from them, with shortened paths.
first-models/ holds a comparison and its accepted findings, as commit fdd576c wrote them.
"""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import tensorparity

RELEASE = Path(__file__).with_name("0.1.0")


@pytest.fixture(autouse=True)
def _project(tmp_path):
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)


def stored(folder):
    return json.loads((RELEASE / folder / "report.json").read_text())


def holds(new, old):
    """Whether everything in `old` is in `new`, which may have further fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def outcomes(results):
    return [(r["backend"], r["case"], r["status"], r["cause"], r["known"], r.get("inputs")) for r in results]


@pytest.mark.parametrize("folder", ["run", "bert"])
def test_a_run_folder_opens_whole(cli, tmp_path, folder):
    assert cli("report", folder).stdout.startswith("PASSED")
    assert (
        "problem" not in (tmp_path / folder / "report.html").read_text().partition('"drawings":')[2].partition("]")[0]
    )
    merged, old = cli("merge", folder, "--out", "merged"), stored(folder)
    assert merged.status == 0
    for part in ("backends", "results", "pairs", "causes", "specs", "checkpoint", "required", "threshold"):
        assert holds(merged.report[part], old[part]), part
    assert cli("diff", folder, "merged", "--strict").status == 0
    arrays = [f"arrays/{r[part]}.safetensors" for r in old["results"] for part in ("expected", "outputs") if part in r]
    for file in [*arrays, *(["logits.json"] if old["checkpoint"] else [])]:
        assert (merged.folder / file).read_bytes() == (RELEASE / folder / file).read_bytes()


def test_a_stored_failure_is_explained(cli):
    assert "tanh-gelu" in cli("explain", "run", "gelu/vector/float32").stdout
    explained = cli("explain", "run", "gelu/vector/float32", "-b", "my_port.py")
    assert explained.status == 0
    assert "tanh-gelu" in explained.text
    assert "repro.py" in explained.stdout


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_configuration_a_port_and_a_findings_file_give_the_same_run(cli, tmp_path, flags):
    run = cli("run", "--out", "run", *flags)
    assert run.status == 0, run.text
    assert outcomes(run.results) == outcomes(stored("run")["results"])
    entries = tomllib.loads((RELEASE / "findings.toml").read_text())["finding"]
    assert holds([f for f in run.report["findings"] if f["id"] in run.report["own_findings"]], entries)
    assert {"mine", "oldest", "lab"} <= set(cli("list", "backends").stdout.split())


def test_the_python_api_takes_the_same_arguments(tmp_path):
    selection = {"specs": ["equal"], "families": [], "keyword": "neighbours", "dtypes": ["float32"], "examples": 0}
    running = {"python": {}, "device": "cpu", "precision": "full", "seed": 1, "jobs": 1, "timeout": 9, "install": False}
    report = tensorparity.run(tmp_path / "my_port.py", **selection, **running, require=["equal"], config=None, out=None)
    (result,) = report.results
    assert (type(report), type(result)) == (tensorparity.Report, tensorparity.Result)
    assert (result.failed, result.unexpected, tensorparity.exit_status(report)) == (False, False, 0)


def test_a_plugin_still_adds_its_backend_its_spec_and_its_findings(cli, install, tmp_path):
    (tmp_path / "tensorparity.toml").unlink()
    files = {file.stem: file.read_text() for file in (RELEASE / "acme_plugin").glob("*.*")}
    run = cli("run", "-b", "acme", "-s", "cube", env=install(**files))
    assert run.status == 0, run.text
    assert [(r["status"], r.get("finding"), r.get("convention")) for r in run.results] == [
        ("pass", None, None),
        ("mismatch", "acme-gradient", None),
        ("pass", None, "raises TypeError"),
        ("observed", None, "empty"),
    ]


def test_a_comparison_opens_whole_with_its_findings(cli, tmp_path):
    shutil.copytree(RELEASE.with_name("first-models"), tmp_path / "models")
    old, folder = json.loads((tmp_path / "models/compared/report.json").read_text()), tmp_path / "models"
    assert cli("report", "compared", cwd=folder).stdout.startswith("FAILED: source:wrong differs from the source")
    merged = cli("merge", "compared", "--out", "merged", cwd=folder)
    for part in ("backends", "results", "causes", "model"):
        assert holds(merged.report[part], old[part]), part
    assert "repro.py" in cli("explain", "compared", "model/inputs/float32", cwd=folder).stdout
    assert cli("merge", "compared", "--out", "known", "--findings", "findings.toml", cwd=folder).status == 0


@pytest.mark.parametrize(
    ("former", "current", "same"),
    [
        ("mask-dropped", "mask-ignored", True),
        ("gelu-form", "erf-gelu", True),
        ("quick-gelu-gate-activation", "sigmoid-gelu-gate-activation", True),
        ("epsilon+heads-tiled+inference-mode", "epsilon+fresh-running-statistics+key-heads-tiled", True),
        ("mask-dropped", "mask-inverted", False),
        ("mask-dropped", "epsilon+mask-ignored", False),
        ("tanh-gelu", "erf-gelu", False),
    ],
)
def test_a_cause_that_was_stored_under_a_former_id_is_the_same(cli, tmp_path, former, current, same):
    for folder, cause in (("old", former), ("new", current)):
        shutil.copytree(RELEASE.with_name("first-models") / "compared", tmp_path / folder)
        report = tmp_path / folder / "report.json"
        report.write_text(report.read_text().replace('"epsilon"', f'"{cause}"'))
    assert (former not in cli("diff", "old", "new").text) == same
    findings = (RELEASE.with_name("first-models") / "findings.toml").read_text()
    (tmp_path / "former.toml").write_text(findings.replace('"unexplained"', f'"{former}"'))
    assert (cli("merge", "new", "--out", "known", "--findings", "former.toml").status == 0) == same
