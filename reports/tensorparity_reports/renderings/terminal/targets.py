"""A comparison's targets as text: a line for each, and then what is wrong with them."""

from collections.abc import Iterable, Iterator, Sequence

from tensorparity_core.text import count, listed, one_line
from tensorparity_reports.renderings import model_rounding, model_tables, model_words
from tensorparity_reports.renderings.model_facts import Fact, facts
from tensorparity_reports.renderings.terminal import tables
from tensorparity_reports.renderings.terminal.tables import Line
from tensorparity_reports.results.model import Report
from tensorparity_reports.results.targets import ComparedTarget, TargetProblem

_HEIGHT = 48  # for the problems


def blocks(targets: Sequence[ComparedTarget], report: Report, width: int) -> list[list[Line]]:
    if not (report.model and targets):
        return []
    stories = [story for target in targets for story in _stories(target, report, width)]
    told: list[Line] = []
    for number, story in enumerate(stories):
        if number and len(told) + len(story) > _HEIGHT:
            told.append([(f"... and {len(stories) - number:,} more in the report", "dim")])
            break
        told += story
    return [
        [[(one_line(model_words.heading(report.model), 4096), "")]],
        tables.lines(model_tables.of_targets(targets), width),
        told,
        *(tables.lines(table, width) for table in model_tables.in_a_summary(targets, report.threshold)),
    ]


def of_problem(target: ComparedTarget, problem: TargetProblem, report: Report, width: int) -> list[Line]:
    group, result = problem.group, problem.example.result
    name, cases = one_line(result.label, 200), listed((other.case.partition("/")[2] for other in group.results), 3)
    if group.known:
        text = f"{result.label}: {group.title} in {count(len(group.results), 'case')}"
        return [[("known ", "yellow"), (one_line(text, width - 6), "")]]
    found = [Fact("What", result.message), *facts(result, report)]
    found += [Fact("Cause", f"{group.title}: {group.summary}"), Fact("Fix", group.fix)] if group.fix else []
    found += [Fact("Clue", clue) for clue in group.clues]
    found += model_rounding.facts(target) if target.first in problem.cases else []
    title: Line = [(f"{name}  ", "bold"), (result.status.replace("_", " "), "bold red"), (f" in {cases}", "")]
    return [title, *_labelled(dict.fromkeys(found), width)]


def _stories(target: ComparedTarget, report: Report, width: int) -> Iterator[list[Line]]:
    for problem in target.problems:
        yield of_problem(target, problem, report, width)
    first = target.first.result
    if not first.unexpected and (found := model_rounding.facts(target)):
        where = f"{model_words.status(target.first)} in {first.case.partition('/')[2]}"
        yield [[(f"{one_line(first.label, 200)}  ", "bold"), (one_line(where), "")], *_labelled(found, width)]


def _labelled(found: Iterable[Fact], width: int) -> Iterator[Line]:
    for fact in found:
        for number, line in enumerate(tables.wrapped(fact.text, width - 17, 6)):
            yield [(f"  {'' if number else fact.label.lower():15}", "dim"), (line, "")]
