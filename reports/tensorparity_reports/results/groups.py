"""Failures grouped by what is behind them, so that one mistake reads as one problem."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from msgspec import UNSET

from tensorparity_core.text import count, listed
from tensorparity_reports.results.model import Report, Result

_SYMPTOMS = {
    "structure": "wrong outputs returned",
    "dtype": "wrong dtype",
    "shape": "wrong shape",
    "changed-input": "changes its input",
    "non-finite": "NaN or infinity differs",
    "values": "wrong values, cause unknown",
    "unrepeatable": "a second call differs",
    "accepted": "accepts invalid input",
}
_STATUSES = {"crash": "crashes", "timeout": "times out", "not_run": "not run"}
# What to do about a failure that has no cause, by its symptom or else its status.
_STEPS = {
    "structure": "Return the outputs under the names that the message gives.",
    "dtype": "Look for a cast, or a constant that promotes the result.",
    "changed-input": "Copy the argument before you write into it.",
    "unrepeatable": "Look for state that one call leaves for the next.",
    "accepted": "Check the arguments, and raise an exception for these.",
    "mismatch": "No cause was found. Open the case to see where it differs.",
    "error": "Open the case to read its traceback.",
    "crash": "Open the case to read the process's last output.",
    "timeout": "If it is only slow, raise `--timeout`. Open the case to see where it was stuck.",
    "not_run": "Mend what stopped it, and run again.",
}


@dataclass(frozen=True)
class Group:
    title: str
    summary: str
    fix: str
    results: list[Result]  # the best example first

    @property
    def example(self) -> Result:
        return self.results[0]

    @property
    def known(self) -> bool:
        return self.example.known

    @property
    def clues(self) -> list[str]:
        return next((result.clues for result in self.results if result.clues), [])

    @property
    def advice(self) -> str:
        """The fix, or else the next step towards one."""
        step = _STEPS.get(self.example.symptom or "") or _STEPS[self.example.status]
        if self.example.suspects:
            step = "Each of these mistakes gives this answer, so look for each."
        return self.fix or " ".join([step, *self.clues[:1]])

    @property
    def other_version(self) -> bool:
        return any(result.other_version for result in self.results)

    @cached_property
    def scope(self) -> str:
        """As in "12 cases of gru on my_port"."""
        cases = count(len({result.case for result in self.results}), "case")
        specs = listed((result.spec for result in self.results), 3)
        return f"{cases} of {specs} on {listed((r.label for r in self.results), 3)}"


def failure_groups(report: Report) -> list[Group]:
    """New before known, then those with a fix, then the larger."""
    causes = {(cause.spec, cause.name): cause for cause in report.causes}
    named, listed_causes = defaultdict(set), set()
    for result in report.results:
        if result.cause:
            named[result.backend, result.spec].add(result.cause)
        if cause := causes.get((result.spec, result.listed_cause or "")):
            listed_causes.add((cause.spec, cause.name, cause.summary))

    members = defaultdict(list)
    for result in report.results:
        if result.failed:
            # The search may find a listed mistake again, or another one of the same name.
            why = result.explanation
            fitted = why is not None and (result.spec, result.cause, why.summary) not in listed_causes
            members[_key(result, named[result.backend, result.spec], fitted)].append(result)

    reasons = {finding.id: finding.reason for finding in report.findings}
    groups = []
    for (basis, title, *_), results in members.items():
        results.sort(key=lambda r: (not r.cause, r.kind != "value", r.dtype != "float32", r.options is not None))
        if basis == "finding":
            groups.append(Group(title, reasons.get(title, ""), "", results))
        elif why := results[0].explanation:
            groups.append(Group(title, why.summary, why.fix, results))
        elif basis == "cause" and (cause := causes.get((results[0].spec, title))):
            groups.append(Group(title, cause.summary, cause.fix, results))
        else:
            groups.append(Group(title, results[0].message, "", results))
    return sorted(groups, key=lambda g: (g.known, g.example.status == "not_run", not g.fix, -len(g.results), g.title))


def exception_name(result: Result) -> str | None:
    found = (
        re.match(r"(?:on the valid twin, |on valid input too, )?([\w.]+):", result.message)
        if result.status == "error"
        else None
    )
    return found[1] if found else None


def describe(result: Result) -> str:
    """What is wrong with one result, in a few words."""
    if result.cause:
        return result.cause
    if result.culprit and result.symptom == "values":
        return "wrong values"
    if result.suspects:
        return " or ".join(result.suspects)
    if result.status == "error":
        return f"raises {exception_name(result) or 'an exception'}"
    return _STATUSES.get(result.status) or _SYMPTOMS.get(result.symptom or "", result.status)


def _key(result: Result, named: set[str], fitted: bool) -> tuple[str, ...]:
    if result.known:
        return "finding", result.finding or "known"
    if result.status == "not_run":
        return "symptom", describe(result), result.message
    if result.culprit is not UNSET:  # each target of a comparison has its own story
        place = result.culprit.text if result.culprit else ""
        return "cause" if result.cause else "symptom", describe(result), *result.key[:2], result.dtype, place
    if fitted and result.cause:  # a fitted value is one backend's own
        return "cause", result.cause, result.spec, result.backend
    # Another case of this backend may have told the suspects apart.
    likely = {result.cause} if result.cause else named.intersection(result.suspects)
    if len(likely) == 1:
        return "cause", likely.pop(), result.spec
    return "symptom", describe(result), result.spec, result.backend
