"""The lines of the page's first screen: one for each distinct problem, the worst first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tensorparity_core.text import listed
from tensorparity_reports.results.groups import Group
from tensorparity_reports.results.model import Report, Result

_RANKS = {"crash": 0, "timeout": 0, "not_run": 2}  # wrong answers and exceptions come between
_RESUME = "Repeat the command with `--resume`."


@dataclass(frozen=True)
class Problem:
    """One cause, in however many specs, dtypes and modes it shows."""

    groups: dict[int, Group]  # by their numbers on the page
    results: list[Result]  # the best example first
    title: str
    summary: str
    fixes: list[str]

    @property
    def backends(self) -> str:
        return listed((result.label for result in self.results), 3)

    @property
    def specs(self) -> str:
        return listed((result.spec for result in self.results), 3)


def problems(report: Report, groups: Sequence[Group]) -> list[Problem]:
    """Crashes and hangs lead, and cases that did not run come last. Among the others, more failures are worse."""
    alike: defaultdict[tuple[str, ...], dict[int, Group]] = defaultdict(dict)
    for number, group in enumerate(groups, 1):
        if not group.known:
            alike[_identity(group)][number] = group
    found = [_problem(members, report.interrupted and not report.merged) for members in alike.values()]
    return sorted(found, key=lambda problem: (_RANKS.get(problem.results[0].status, 1), -len(problem.results)))


def _identity(group: Group) -> tuple[str, ...]:
    example = group.example
    if group.fix and not example.explanation:  # a known mistake, which specs word in their own ways
        return (group.title,)
    if example.status == "mismatch" and not group.fix:
        return group.title, example.spec, example.backend
    return group.title, group.summary


def _problem(groups: dict[int, Group], resumable: bool) -> Problem:
    first = next(iter(groups.values()))
    results = [result for group in groups.values() for result in group.results]
    summary = first.summary
    if len({group.summary for group in groups.values()}) > 1 and len({result.spec for result in results}) > 1:
        summary = f"{summary.removesuffix('.')} (in {first.example.spec})."

    specs_by_fix = defaultdict(list)
    for group in groups.values():
        fix = _RESUME if group.example.status == "not_run" and resumable else group.advice
        specs_by_fix[fix].append(group.example.spec)
    several = len(specs_by_fix) > 1
    fixes = [f"In {listed(specs)}: {fix}" if several else fix for fix, specs in specs_by_fix.items()]
    return Problem(groups, results, first.title, summary, fixes)
