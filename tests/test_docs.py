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
from pathlib import Path

import pytest

import tensorparity_specs
from tensorparity_specs import Case, Mistake, Output, Spec

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_port_is_caught_and_explained(cli, tmp_path):
    (tmp_path / "my_port.py").write_text(blocks("README.md", "python")[0])
    run, explain = (
        cli(*shlex.split(line, comments=True)[1:]) for line in blocks("README.md", "sh")[1].splitlines()[:2]
    )
    assert (run.status, explain.status) == (1, 0)
    assert "tanh-gelu" in run.stdout
    assert "tanh-gelu" in explain.stdout


def test_the_list_of_findings_is_current():
    generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    page = generate["findings_page"]()
    assert (ROOT / "docs" / "known-findings.md").read_text() == page, "run docs/generate.py"
    assert f"[{page.count('## ')} defects]" in (ROOT / "README.md").read_text()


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
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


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
