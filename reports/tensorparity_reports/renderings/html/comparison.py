"""What the templates of a comparison's targets and cases work with."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from tensorparity_core.text import printable
from tensorparity_reports.renderings import coverage_tables, model_facts, model_rounding, model_tables, model_words
from tensorparity_reports.renderings.html import plots
from tensorparity_reports.results.targets import ComparedCase, ComparedTarget, State

_MOST_VIEWS = 1_500  # cases with a view of their own; the others have the plain one
_LOOKS: dict[State, tuple[str, str]] = {  # a tone of page.css, and a mark
    "broken": ("new", "✕"),
    "wrong": ("new", "✕"),
    "rounded": ("warning", "≈"),
    "incomplete": ("warning", "?"),
    "known": ("known", "▲"),
    "pass": ("pass", "✓"),
}


def context(targets: Sequence[ComparedTarget]) -> dict[str, Any]:
    return {
        "words": model_words,
        "facts": model_facts,
        "tables": model_tables,
        "not_judged": coverage_tables.of_cases,
        "rounding_of": model_rounding.rounding,
        "top_changes": model_rounding.top_changes,
        "has_allowances": plots.has_allowances,
        "is_by_noise": plots.is_by_noise,
        "plots": plots.Plots(targets),
        "looks": _LOOKS,
        "anchor": _anchor,
        "section_link": lambda target, part="target": f"#{quote(_anchor(target, part), safe='/:')}",
        "in_pieces": _in_pieces,
        "viewed": _viewed(targets),
    }


def _anchor(target: ComparedTarget, part: str = "target") -> str:
    """It comes from the name, so that a link outlives a change in the targets' order."""
    return f"{part}/{printable(target.title).replace(' ', '/')}"


def _in_pieces(target: ComparedTarget) -> ComparedCase | None:
    """The sequence that stands for a target's generation: the worst one that fails, or else the longest."""
    fed = [case for case in target.cases if case.outcome.positions and case.outcome.positions.positions]
    failing = [problem.example for problem in target.problems if problem.example in fed]
    wrong = [case for case in fed if case.result.failed and not case.fails_by_rounding]
    longest = max(
        fed, key=lambda case: case.outcome.positions.positions[-1] if case.outcome.positions else 0, default=None
    )
    return next(iter([*failing, *wrong]), longest)


def _viewed(targets: Sequence[ComparedTarget]) -> list[tuple[ComparedTarget, ComparedCase]]:
    """Those that the page tells of come first, and then the other failures."""
    told = {case for own in targets for case in (own.lead, own.first, *(problem.example for problem in own.problems))}
    cases = [(target, case) for target in targets for case in target.cases]
    return sorted(cases, key=lambda pair: (pair[1] not in told, not pair[1].result.failed))[:_MOST_VIEWS]
