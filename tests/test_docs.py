"""The docs' examples run, and their generated list is current."""

import ast
import dataclasses
import inspect
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tensorparity_specs
from tensorparity_core import array_files
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.expected import Expectation
from tensorparity_specs import Case, Mistake, Output, Spec

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def shown(text, outcome):
    """Whether each line of a doc's excerpt is in a command's output."""
    return set(text.splitlines()) <= {"", *outcome.stdout.splitlines()}


def typed(cli, line):
    return cli(*shlex.split(line.removeprefix("$ "))[1:])


@pytest.mark.parametrize("job", [1, pytest.param(2, marks=pytest.mark.frameworks)], ids=["port", "frameworks"])
def test_the_readme_shows_real_output(cli, tmp_path, job):
    (tmp_path / "my_port.py").write_text(blocks("README.md", "python")[0])
    command, _, output = blocks("README.md", "text")[job].partition("\n")
    run = typed(cli, command)
    assert shown(output, run), run.stdout


def test_the_tutorial_word_for_word(cli, tmp_path):
    wrong, fix = blocks("docs/tutorial.md", "python")
    run, explain, repro, gate = blocks("docs/tutorial.md", "sh")
    failing, explained, passing, gated = blocks("docs/tutorial.md", "text")
    script = [sys.executable, *shlex.split(repro)[1:]]

    (tmp_path / "gru_port.py").write_text(wrong)
    assert shown(failing, outcome := typed(cli, run)), outcome.stdout
    assert outcome.status == 1
    assert shown(explained, outcome := typed(cli, explain)), outcome.stdout
    assert subprocess.run(script, cwd=tmp_path).returncode == 1

    (tmp_path / "gru_port.py").write_text(re.sub(r"    x_update, x_reset.*\n.*\n", textwrap.indent(fix, "    "), wrong))
    assert subprocess.run(script, cwd=tmp_path).returncode == 0
    for command, text in ((run, passing), (gate, gated)):
        assert shown(text, outcome := typed(cli, command)), outcome.stdout
        assert outcome.status == 0


def test_the_worked_example_has_the_real_numbers(cli, tmp_path):
    (tmp_path / "my_port.py").write_text(blocks("README.md", "python")[0])
    run = typed(cli, blocks("docs/judging.md", "sh")[0])
    (result,), store, page = run.results, ArrayStore(run.folder), (ROOT / "docs" / "judging.md").read_text()
    expected = store.read(result["expected"], Expectation.loads).outputs["output"]
    actual = store.read(result["outputs"], array_files.values)["output"]
    rows = [
        [float(cell.replace(",", "")) for cell in row.split("|")]
        for row in re.findall(r"^\| (-?\d.*) \|$", page, re.M)[:4]
    ]
    real = [expected.value, actual, abs(actual - expected.value), expected.noise, expected.deviation(actual)]
    np.testing.assert_allclose(np.transpose(rows)[1:], real, rtol=0.01)
    assert float(re.search(r"larger of the two, ([\d,]+)", page)[1].replace(",", "")) == pytest.approx(
        result["error_ratio"], rel=0.01
    )


def test_the_example_of_live_models_runs(tmp_path):
    (tmp_path / "example.py").write_text(blocks("docs/python.md", "python")[-1])
    assert runpy.run_path(str(tmp_path / "example.py"))["report"].model.source == "exact"


def test_the_list_of_findings_is_current():
    generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    page = generate["findings_page"]()
    assert (ROOT / "docs" / "known-findings.md").read_text() == page, "run docs/generate.py"
    assert f"[{page.count('## ')} recorded findings]" in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("kind", [Spec, Case, Output, Mistake], ids=lambda kind: kind.__name__)
def test_every_field_of_a_spec_is_documented(kind):
    section = (ROOT / "docs" / "writing-specs.md").read_text().partition(f"## {kind.__name__}\n")[2].partition("##")[0]
    names = [field.name for field in dataclasses.fields(kind)]
    assert re.findall(r"^\| `(\w+)`", section, re.MULTILINE) == names
    assert re.findall(r"^ {8}(\w+): ", inspect.getsource(kind), re.MULTILINE) == names


def test_every_public_helper_is_documented():
    page = (ROOT / "docs" / "writing-specs.md").read_text()
    assert [name for name in tensorparity_specs.__all__ if not re.search(f"(`|## ){name}\\b", page)] == []


def test_the_files_that_the_development_page_follows_exist():
    files = [
        str(path) for root in ("runner", "specs", "reports", "plugins", "tests") for path in (ROOT / root).rglob("*.py")
    ]
    for name in re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "development.md").read_text()):
        assert any(file.endswith(f"/{name}") for file in files), name


def test_relative_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name}: {target}"
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], page.name


@pytest.mark.frameworks
def test_the_plugin_guide_word_for_word(tmp_path):
    def shell(script):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # so that python3 is new enough
        variables = {**os.environ, "TENSORPARITY": str(ROOT), "PATH": path, "PIP_COMPILE": "0"}
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    make, run, test, as_file, move, as_package = blocks("docs/plugin-guide.md", "sh")
    gelu, *spec_files, hooks = blocks("docs/plugin-guide.md", "python")
    shell(make)
    backend = tmp_path / "tensorparity-acme" / "tensorparity_acme" / "backend.py"
    backend.write_text(re.sub(r"def gelu.*?\n\n\n", gelu + "\n\n", backend.read_text(), flags=re.DOTALL))
    activate = ". .venv/bin/activate\n"
    assert re.search(r"\d+ passed, \d+ skipped", shell(activate + run + test))

    for sources, script in ((spec_files, as_file), ([hooks], move + as_package)):
        for source in sources:  # each begins with its path
            with (tmp_path / source.split()[1]).open("a") as file:
                file.write(f"\n\n{source}")
        assert "PASSED: torch agrees with the reference." in shell(activate + script)

    results = json.loads((tmp_path / "tensorparity-report" / "report.json").read_text())["results"]
    passed = {(result["backend"], result["spec"]) for result in results if result["status"] == "pass"}
    assert passed == {(backend, spec) for backend in ("acme", "torch") for spec in ("sequence_mask", "gelu")}


def test_no_message_cites_a_page_that_an_installed_user_lacks():
    for file in (file for root in ("runner", "specs", "reports", "plugins") for file in (ROOT / root).rglob("*.py")):
        tree = ast.parse(file.read_text())
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = [str(n.value) for n in ast.walk(tree) if isinstance(n, ast.Constant) and id(n) not in docstrings]
        assert not [text for text in texts if re.search(r"docs/[\w-]+\.md", text)], file
