"""Writes known-findings.md from the plugins' data files, and conventions.md from a run of every backend.

tensorparity run -b all --device cpu && python docs/generate.py tensorparity-report
"""

import runpy
import sys
from collections import defaultdict
from pathlib import Path

from tensorparity._subjects.plugins import registry
from tensorparity_reports.results import known_findings, run_folder

HERE = Path(__file__).parent
NOTE = "<!-- Written by docs/generate.py. -->"


def findings_page():
    files = dict.fromkeys(backend.findings for backend in registry.load().backends.values() if backend.findings)
    lines = [
        "# Known findings",
        NOTE,
        "These entries record the defects that the suite shows in the pinned frameworks. One defect can have several. "
        "They were seen on an x86-64 CPU, unless an entry says otherwise. "
        "A script of the same name in "
        "[tests/plugins/confirmations](../tests/plugins/confirmations) shows each one without tensorparity.",
    ]
    for finding in (finding for file in files for finding in known_findings.read(file)):
        versions = ", ".join(f"{package} {version}" for package, version in finding.versions.items())
        backends = " and ".join(f"`{name}`" for name in finding.backends)
        seen = "Expected" if finding.devices == ["cuda"] else "Seen"
        lines += [f"## {finding.id}", finding.reason.replace("*", r"\*"), f"{seen} on {versions}, in {backends}."]
    return "\n\n".join(lines) + "\n"


def conventions_page(report):
    fatal = known_findings.Index(finding for finding in report.findings if "crash" in finding.statuses)
    answers = defaultdict(lambda: defaultdict(list))
    for result in report.results:
        if result.kind == "open" and result.status != "unsupported":
            answer = "may crash" if fatal.about(result) else result.convention or result.status
            answers[result.case.rpartition("/")[0]][answer].append(result.backend)
    pythons = {backend.name: backend.executable for backend in report.backends}
    lines = [
        "# Conventions",
        NOTE,
        "## Defaults",
        "What each framework's own op does when it is told nothing more. Ports often differ by one of these. "
        "[defaults_probe.py](defaults_probe.py) has each call, and a framework without such an op is left out.",
        table("Question", runpy.run_path(HERE / "defaults.py")["answers"](pythons)),
        "## Open cases",
        "What each built-in backend does on the CPU with input that has no standard answer. "
        '"Accepts silently" means that it returned something that matches no named convention.',
        table("Case", {f"`{case}`": groups for case, groups in answers.items()}),
    ]
    return "\n\n".join(lines) + "\n"


def table(heading, rows):
    """`rows` has the backends that give each answer."""
    lines = [f"| {heading} | Answers |", "|---|---|"]
    for row, groups in rows.items():
        cells = (f"**{answer}**: {', '.join(names)}" for answer, names in groups.items())
        lines.append(f"| {row} | {'<br>'.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    (HERE / "known-findings.md").write_text(findings_page())
    (HERE / "conventions.md").write_text(conventions_page(run_folder.load(Path(sys.argv[1]))))
