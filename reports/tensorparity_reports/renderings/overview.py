"""What every rendering says first: the verdict in a sentence, the notices beside it, and what to type next."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tensorparity_core.text import count, listed
from tensorparity_reports.renderings import checkpoint_tables, commands, model_words, timing
from tensorparity_reports.renderings.matrix import Matrix, matrix, outcome
from tensorparity_reports.renderings.notices import Notice, notices
from tensorparity_reports.renderings.table import Table
from tensorparity_reports.results import own_findings, verdict
from tensorparity_reports.results.groups import Group, failure_groups
from tensorparity_reports.results.model import Report, Result
from tensorparity_reports.results.targets import ComparedTarget, is_of_a_model, targets

_WORDS = {0: "PASSED", 1: "FAILED", 2: "INCOMPLETE", 130: "INTERRUPTED"}  # by exit status


@dataclass(frozen=True)
class Overview:
    word: str  # one of _WORDS, or OBSERVED where open cases alone were selected
    sentence: str
    tally: str
    time: str
    matrix: Matrix
    groups: list[Group]  # of specs and checkpoints
    notices: list[Notice]
    steps: list[tuple[str, str]]  # what for, and the command
    checkpoint: str  # if the run had one
    checkpoint_tables: list[Table]
    targets: list[ComparedTarget]  # of a comparison, the worst first
    only_models: bool  # it holds a comparison of whole models, and no spec


def overview(report: Report, folder: Path) -> Overview:
    failed = {backend.key for backend in report.backends if backend.state == "failed"}
    groups = [  # a notice stands for the cases of a backend that could not be set up
        group
        for group in failure_groups(report)
        if not all((r.status == "not_run" and r.key[:2] in failed) or is_of_a_model(r, report) for r in group.results)
    ]
    new = [group for group in groups if not group.known and group.example.status != "not_run"]
    word = _WORDS[verdict.exit_status(report)]
    compared = targets(report)
    if word != "PASSED":
        parts = list(_troubles(report, new, compared)) or ["the run was stopped"]
    elif verdict.only_observed(report.results):
        word, parts = "OBSERVED", ["nothing was judged, because open cases have no standard answer"]
    else:
        parts = [] if _only_models(report) else [_agreement(report, groups)]
    sentence = "; ".join([*parts, *model_words.agreements(compared)])
    remarks, run = notices(report), report.checkpoint
    problems = [problem for target in compared for problem in target.problems]
    to_mend = [*new, *(problem.group for problem in problems if problem.state not in ("known", "incomplete"))]
    return Overview(
        word=word,
        sentence=f"{sentence}{_partial(report)}.",
        tally=_tally(report),
        time=timing.sentence(report),
        matrix=matrix(report),
        groups=groups,
        notices=remarks,
        steps=list(_steps(report, folder, to_mend, remarks)),
        checkpoint=checkpoint_tables.describe(run) if run else "",
        checkpoint_tables=checkpoint_tables.tables(run, report.threshold) if run else [],
        targets=compared,
        only_models=_only_models(report),
    )


def _only_models(report: Report) -> bool:
    return report.model is not None and all(is_of_a_model(result, report) for result in report.results)


def _steps(report: Report, folder: Path, new: list[Group], remarks: list[Notice]) -> Iterator[tuple[str, str]]:
    if new:
        yield "Look into the first", commands.investigate(new[0].example, report, folder)
    if new or (report.strict and verdict.new_gaps(report)):
        yield "Record as known", commands.accept(report, folder)
    elif any(notice.level in ("Changed", "Stale") for notice in remarks) or own_findings.unbounded(report):
        yield "Update the findings", commands.accept(report, folder)


def _troubles(report: Report, new: list[Group], compared: list[ComparedTarget]) -> Iterator[str]:
    failed = [backend.label for backend in report.backends if backend.state == "failed"]
    if failed:
        yield f"{listed(failed)} could not be set up"
    if results := [result for group in new for result in group.results]:
        yield f"{count(len(results), 'new failure')} in {_where(results)}"
    yield from model_words.troubles(compared)
    skipped = sum(result.status == "not_run" and not result.known for result in report.results)
    if skipped and not failed:
        yield f"{count(skipped, 'case')} did not run"
    unsteady = [b.label for b in report.backends if any(not incident.finding for incident in b.incidents)]
    if unsteady:
        yield f"{listed(unsteady)} crashed or hung, with no case to blame"
    if unmet := verdict.unmet_requirements(report):
        yield f"--require {listed(spec for _, spec in unmet)} is not met"
    if partial := verdict.missing_shards(report):
        yield f"shards of {listed(backend.label for backend in partial)} are missing"
    if holes := verdict.holes(report):
        yield f"{listed(_labels(holes), 3)} could not be checked in full"
    elif verdict.nothing_judged(report):
        yield "no case was judged"
    elif unchecked := verdict.unchecked(report):
        yield f"{listed(_labels(unchecked))} did not check {listed((result.case for result in unchecked), 2)}"
    elif unjudged := verdict.unjudged_backends(report):
        yield f"no case was judged on {listed(unjudged)}"
    elif report.strict and (gaps := verdict.new_gaps(report)):
        yield f"--strict does not allow {count(len(gaps), 'unjudged case')} in {_where(gaps)}"
    if report.strict and (unbounded := own_findings.unbounded(report)):
        yield f"--strict does not allow {count(len(unbounded), 'finding')} without a size"


def _agreement(report: Report, groups: list[Group]) -> str:
    """A backend "agrees" only where none of its cases went unjudged."""
    results = [result for result in report.results if not is_of_a_model(result, report)]
    passes = [result for result in results if result.status == "pass"]
    if not passes:
        return "nothing unexpected happened, and no case passed"
    passing = list(dict.fromkeys(_labels(passes)))
    who = listed(passing) if len(passing) < 4 else f"{len(passing)} backends"
    known = [group for group in groups if group.known]
    exception = f", apart from {count(len(known), 'known finding')}" if known else ""
    owners = list(dict.fromkeys(_labels(result for group in known for result in group.results)))
    if not set(owners) <= set(passing):
        exception = f"; {listed(owners)} {'has' if len(owners) == 1 else 'have'} {count(len(known), 'known finding')}"
    if gaps := [result for result in verdict.gaps(report) if not is_of_a_model(result, report)]:
        statuses = " or ".join(sorted({result.status for result in gaps}, reverse=True))
        rest = f"{len(gaps):,} {'was' if len(gaps) == 1 else 'were'} {statuses}, and so not judged"
        return f"{who} passed {count(len(passes), 'case')}{exception}; {rest}"
    specs = dict.fromkeys(result.spec for result in passes)
    if len({(result.key[:2], result.spec) for result in passes}) < len(specs) * len(passing):
        scope = " in the specs that each has"
    elif len(specs) < len({result.spec for result in results}):
        scope = f" in {listed(specs)}"
    else:
        scope = ""
    return f"{who} {'agrees' if len(passing) == 1 else 'agree'} with the reference{scope}{exception}"


def _partial(report: Report) -> str:
    if report.shards and not report.merged:
        return f" (a partial run: shard {listed(report.shards)})"
    return " (a partial run)" if report.narrowed_by else ""


def _where(results: list[Result]) -> str:
    return f"{listed((result.spec for result in results), 3)} on {listed(_labels(results), 3)}"


def _labels(results: Iterable[Result]) -> Iterator[str]:
    return (result.label for result in results)


def _tally(report: Report) -> str:
    counts = Counter(map(outcome, report.results))
    words = {"pass": "passed", "new": "failed", "known": "known", "not_run": "not run"}
    words |= {status: status for status in ("observed", "inconclusive", "unsupported")}
    parts = [f"{counts[name]:,} {word}" for name, word in words.items() if counts[name]]
    return f"{count(len(report.results), 'result')} in {report.seconds:,.0f} s: {', '.join(parts) or 'none'}"
