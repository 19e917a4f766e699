"""The docs' examples run, and their generated list is current."""

import re
import runpy
import shlex
from pathlib import Path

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


def test_relative_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
