"""Writes a model's first wrong op as a folder of its own: a script, and the op's tensors."""

import ast
import builtins
import math
from pathlib import Path

from tensorparity._explaining import script_folder
from tensorparity._explaining.script_folder import Destination
from tensorparity_core import array_files
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.text import one_line
from tensorparity_reports.renderings.model_facts import facts
from tensorparity_reports.results.compared import ModelOutcome
from tensorparity_reports.results.model import Report


def write(destination: Destination, outcome: ModelOutcome, report: Report, own: bool) -> Path:
    """Returns the script's path. It holds the source's stored call only if the run was the user's own."""
    assert outcome.arrays
    stored = array_files.values(ArrayStore(destination.run_folder).get(outcome.arrays))
    arrays = {name: stored[name] for name in sorted(stored, key=lambda name: (name.split()[0], len(name), name))}
    step = next((step for step in outcome.steps if step.culprit), None)
    # An error that only just fails the outputs is no larger where it arises.
    allowed = min(report.threshold, math.sqrt(step.error / step.noise)) * step.noise if step else 0.0
    code, modules = _call(outcome.code if own else "")
    return script_folder.write(
        destination,
        "culprit.py.jinja",
        arrays,
        {},
        facts=[ascii((fact.label, one_line(fact.text, 300))) for fact in facts(destination.result, report)],
        limit=f"{allowed:.3g}",
        code=code,
        modules=modules,
    )


def _call(code: str) -> tuple[str, list[str]]:
    """It as one expression, with the modules that it names. Nothing, if it is no expression."""
    try:
        tree = ast.parse(code, mode="eval")
    except (SyntaxError, ValueError):
        return "", []
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return ast.unparse(tree), sorted(names - {"arguments", *dir(builtins)})
