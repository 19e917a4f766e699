"""A comparison's source and targets in words, and each figure in the one form that every rendering gives it."""

import re
from collections.abc import Iterator, Sequence

from tensorparity_core.text import count, listed, ratio_text
from tensorparity_reports.results.compared import ModelRun
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.groups import describe
from tensorparity_reports.results.targets import ComparedCase, ComparedTarget, State

STANDING: dict[State, str] = {
    "broken": "Failed",
    "wrong": "Failed",
    "rounded": "Failed",
    "incomplete": "Incomplete",
    "known": "Known",
    "pass": "Passed",
}
_LONGEST_NAMES = 48  # characters of a sentence
_FOLDERS = re.compile(r"(?<![^\s(])/(?:[^\s/]+/)+(?=[^\s/])")
_WHERE = {"outputs": "", "twin": " without its rounding", "step": " in one step"}
_NO_ANSWER = {"crash": "crashed", "timeout": "timed out", "error": "raised an exception"}


def without_folders(text: str) -> str:
    """Each absolute path is cut down to its last part."""
    return _FOLDERS.sub("", text)


def source_name(run: ModelRun) -> str:
    return run.source.rstrip("/").rpartition("/")[2] if run.source.startswith("/") else run.source


def inputs(run: ModelRun) -> str:
    return without_folders(run.inputs.replace(f"inputs() in {run.source}", "its inputs()"))


def heading(run: ModelRun) -> str:
    return f"The source is {source_name(run)}, on {inputs(run)}"


def decibels(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def divergence(value: float | None) -> str:
    return "-" if value is None else f"{value:.2g}"


def percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.1 else f"{100 * share:.2g}%" if share >= 1e-4 else "<0.01%"


def error(case: ComparedCase, briefly: bool = False) -> str:
    """Empty where no figure says what is wrong."""
    if (found := case.error) is None:
        return ""
    if found.kind == "decibels":
        return f"{decibels(found.value)} dB"
    return f"{ratio_text(found.value)} x noise{'' if briefly else _WHERE[found.kind]}" if found.value else "equal"


def where_measured(case: ComparedCase) -> str:
    """What a brief error leaves out."""
    found = case.error
    return "" if found is None else _WHERE.get(found.kind, "signal to error").strip()


def status(case: ComparedCase) -> str:
    result = case.result
    if not result.failed:
        return f"known {result.status}" if result.known and result.status != "pass" else result.status
    return f"known: {describe(result)}" if result.known else describe(result)


def standing(target: ComparedTarget) -> str:
    word = STANDING[target.state].lower()
    return f"{word}: {target.problems[0].group.title}" if word == "failed" and target.problems else word


def tally(target: ComparedTarget) -> str:
    failed = sum(case.result.failed and case.result.status != "not_run" for case in target.cases)
    passed = sum(case.result.status == "pass" for case in target.cases)
    total = count(len(target.cases), "case")
    if failed == len(target.cases) == 1:
        return f"{total} fails"
    if failed:
        return f"{failed:,} of {total} {'fails' if failed == 1 else 'fail'}"
    verb = "passes" if passed == 1 else "pass"
    return f"{total} {verb}" if passed == len(target.cases) else f"{passed:,} of {total} {verb}"


def covered(target: ComparedTarget) -> str:
    """The outputs that were judged, and what else was."""
    judged = [case for case in target.cases if _judged(case)]
    forward = [case for case in judged if not (case.is_backward or case.outcome.positions)]
    outputs = list(dict.fromkeys(name for case in forward for name in _judged(case)))
    others = {
        "token ids": "token ids" in outputs,
        "generation": any(case.outcome.positions for case in judged),
        "gradients": any(case.is_backward for case in judged),
    }
    outputs = [name for name in outputs if name != "token ids"]
    outputs = outputs if len(outputs) < 4 else [count(len(outputs), "output")]
    return listed([*outputs, *(name for name, is_judged in others.items() if is_judged)], 6) or "no output"


def judged_cases(target: ComparedTarget) -> str:
    """A case that gave no answer does not count."""
    number = sum(bool(_judged(case)) for case in target.cases)
    return f"{count(number, 'case')}: {covered(target)}" if number else "nothing"


def _judged(case: ComparedCase) -> list[str]:
    coverage = case.result.coverage
    return coverage.outputs if coverage else [figures.name for figures in case.outcome.outputs]


def troubles(targets: Sequence[ComparedTarget]) -> Iterator[str]:
    """A part of the verdict's sentence for each way in which targets fail."""
    broken = [target for target in targets if target.state == "broken" and target.lead.result.failed]
    for (how, by_source), alike in grouped(broken, by=_how_broken).items():
        who = _named(alike, targets)[0]
        yield f"the source {how}, so {who} went unchecked" if by_source else f"{who} {how}"
    if wrong := [target for target in targets if target.state == "wrong"]:
        yield _said(wrong, targets, "differs from the source", "differ from the source")
    if rounded := [target for target in targets if target.state == "rounded"]:
        rest = "by rounding, with no sign of a bug"
        yield _said(rounded, targets, f"differs {rest}", f"differ {rest}")


def agreements(targets: Sequence[ComparedTarget]) -> Iterator[str]:
    """Likewise for the targets that fail no run."""
    passing = [target for target in targets if target.state == "pass"]
    by_a_floor = [target for target in passing if any(case.result.message for case in target.cases)]
    if agreeing := [target for target in passing if target not in by_a_floor]:
        yield _said(agreeing, targets, "agrees with the source", "agree with the source")
    if by_a_floor:
        rest = "as near to the source as --min-snr asks"
        yield _said(by_a_floor, targets, f"is {rest}", f"are {rest}")
    if known := [target for target in targets if target.state == "known"]:
        findings = count(len({finding for target in known for finding in target.findings}), "known finding")
        yield _said(known, targets, f"has {findings}", f"have {findings}")


def _how_broken(target: ComparedTarget) -> tuple[str, bool]:
    result = target.lead.result
    return _NO_ANSWER.get(result.status, "failed"), result.message.startswith("the source ")


def _said(some: Sequence[ComparedTarget], targets: Sequence[ComparedTarget], of_one: str, of_several: str) -> str:
    who, number = _named(some, targets)
    return f"{who} {of_one if number == 1 else of_several}"


def _named(some: Sequence[ComparedTarget], targets: Sequence[ComparedTarget]) -> tuple[str, int]:
    """A dtype is named only where the target's others fare differently."""
    others = {target.backend.label for target in targets if target not in some}
    names = list(dict.fromkeys(own.title if own.backend.label in others else own.backend.label for own in some))
    is_short = len(names) == 1 or (len(names) < 4 and sum(map(len, names)) <= _LONGEST_NAMES)
    return listed(names) if is_short else f"{len(names)} targets", len(names)
