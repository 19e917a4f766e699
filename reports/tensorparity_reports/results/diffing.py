"""What changed between two runs, or between two backends of one run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tensorparity_core.errors import UsageError, suggestion
from tensorparity_core.text import count, listed, ratio_text
from tensorparity_reports.results import run_folder
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.groups import Group, failure_groups
from tensorparity_reports.results.migration import is_same_cause
from tensorparity_reports.results.model import OWN_INPUTS, BackendInfo, Report, Result

GROWTH = 3.0  # an error has grown when it is this many times what it was, and above the noise

REGRESSIONS = "Regressions"
_NEW_FAILURES = "Failures with no earlier result"
_CHANGED_FAILURES = "Changed failures"
_WORSE = "Failures that grew"
_FIXES = "Fixes"
_CONVENTIONS = "Changed conventions"
_UNSUPPORTED = "Passes that became unsupported or inconclusive"
_VANISHED = "Passes that vanished"
_GREW = "Errors that grew"
_ORDER = (REGRESSIONS, _NEW_FAILURES, _WORSE, _CHANGED_FAILURES, _FIXES, _CONVENTIONS, _UNSUPPORTED, _VANISHED, _GREW)
# Not regressions in the narrow sense, but each leaves less that is known to be right. --strict fails on them.
_LOSSES = {
    _UNSUPPORTED: "{} became unsupported or inconclusive",
    _VANISHED: "{} vanished",
    _NEW_FAILURES: "{} appeared where nothing was judged before",
    _WORSE: "{} grew",
}
# The reason and the fix, where no failure gives them.
_EXPLAINED = {
    _VANISHED: ("The new run has no result for these cases.", "Give both runs the same backends and selection."),
    _GREW: ("They still pass, but with more rounding error.", "Look for a new kernel, or a sum in fewer bits."),
    _CONVENTIONS: ("These inputs have no standard answer.", "Check any code that relies on the earlier answer."),
    _CHANGED_FAILURES: ("They are now observed, or judged, in another way.", "Open a case to see what it does now."),
}


@dataclass(frozen=True)
class Row:
    """The cases of one spec that changed in the same way on one backend."""

    backend: str
    spec: str
    change: str
    reason: str  # of the failure that appeared, changed or went
    fix: str
    folder: Path  # the run that shows these cases: the new one, unless they vanished
    label: str  # the backend's there
    cases: list[tuple[str, str]]  # the id, and what there is to add about it


@dataclass(frozen=True)
class Diff:
    old: str
    new: str
    compared: int
    sections: dict[str, list[Row]]  # by title; none is empty
    versions: dict[str, str]  # by backend, what changed
    notes: list[str]
    unsteady: list[str]  # the backends that now crash or hang with no case to blame

    def size(self, title: str) -> int:
        return sum(len(row.cases) for row in self.sections.get(title, []))

    @property
    def word(self) -> str:
        if self.size(REGRESSIONS):
            return "REGRESSED"
        return "WORSE" if self.unsteady or any(map(self.size, _LOSSES)) else "NO REGRESSION"

    def exit_status(self, strict: bool) -> int:
        return int(self.word == "REGRESSED" or (strict and self.word == "WORSE"))

    @property
    def sentence(self) -> str:
        clauses = [count(self.size(REGRESSIONS), "regression")] if self.size(REGRESSIONS) else []
        for title, clause in _LOSSES.items():
            if number := self.size(title):
                what = count(number, "failure") if title in (_NEW_FAILURES, _WORSE) else count(number, "pass", "passes")
                clauses.append(clause.format(what))
        if self.unsteady:
            clauses.append(f"{listed(self.unsteady)} began to crash or hang")
        others = sum(self.size(title) for title in self.sections if title not in (REGRESSIONS, *_LOSSES))
        found = ", ".join(clauses) or "No regressions"
        rest = count(others, "other change") if others else "no other changes"
        return f"{found} and {rest} from {self.old} to {self.new}, over {count(self.compared, 'shared result')}."


def compare(old_folder: Path, new_folder: Path | None, backends: tuple[str, str] | None) -> Diff:
    """`backends` names one backend on each side, as NAME, NAME:DEVICE or NAME:MODE. Otherwise they pair by name."""
    old = run_folder.load(old_folder)
    new = run_folder.load(new_folder) if new_folder else old
    if backends:
        olds, news = _named(old, backends[0], old_folder), _named(new, backends[1], new_folder or old_folder)
        alone = len(olds) == len(news) == 1
        pairs = [(a, next((b for b in news if alone or b.key[1] == a.key[1]), None)) for a in olds]
    else:
        news = new.backends
        pairs = [(a, next((b for b in news if b.label == a.label), None)) for a in old.backends]

    before, after = _by_backend(old), _by_backend(new)
    compared = sum(len(before[a.label].keys() & after[b.label].keys()) for a, b in pairs if b)
    if not compared:
        hint = "Run the same cases on both." if any(b for _, b in pairs) else "Pair them with --backends OLD NEW."
        who = f"{listed(a.label for a, _ in pairs) or 'no backend'} with {listed(b.label for b in news) or 'none'}"
        raise UsageError(f"Cannot compare {who}: they share no result. {hint}")

    unpaired = [b for b in news if all(b is not other for _, other in pairs)]
    sides = [((b or a).label, before[a.label], after[b.label] if b else {}) for a, b in pairs]
    sides += [(b.label, {}, after[b.label]) for b in unpaired]
    versions = {b.label: ", ".join(_version_changes(a, b)) for a, b in pairs if b and a.python and b.python}
    names = backends or (str(old_folder), str(new_folder))
    notes = [*_notes(pairs), *_input_note(sides)]
    return Diff(
        *names,
        compared,
        _sections(sides, _groups(old), _groups(new), old_folder, new_folder or old_folder),
        {name: text for name, text in versions.items() if text},
        notes,
        [b.label for a, b in pairs if b and b.incidents and not a.incidents],
    )


_Sides = Sequence[tuple[str, dict[str, Result], dict[str, Result]]]  # a label, and its old and new results by case
_Groups = dict[tuple[str, str, str], Group]  # by each failure's key


def _named(report: Report, word: str, folder: Path) -> list[BackendInfo]:
    name, *qualities = word.split(":")
    found = [b for b in report.backends if word == b.name or (name == b.name and {*qualities} <= {b.device, b.mode})]
    if found:
        return found
    known = dict.fromkeys(
        ":".join([b.name, *[b.device] * (b.device != "cpu"), *[b.mode] * b.other_mode]) for b in report.backends
    )
    raise UsageError(f"{folder} has no backend {word!r}. {suggestion(word, known)}")


def _by_backend(report: Report) -> dict[str, dict[str, Result]]:
    results = grouped(report.results, by=lambda result: result.key[:2])
    return {backend.label: {result.case: result for result in results[backend.key]} for backend in report.backends}


def _groups(report: Report) -> _Groups:
    return {result.key: group for group in failure_groups(report) for result in group.results}


def _sections(
    sides: _Sides, old_groups: _Groups, new_groups: _Groups, old_folder: Path, new_folder: Path
) -> dict[str, list[Row]]:
    found: dict[str, dict[tuple[str, ...], Row]] = {title: {} for title in _ORDER}
    for backend, before, after in sides:
        for case, result in (before | after).items():
            old, new = before.get(case), after.get(case)
            if not (title := _classify(old, new)):
                continue
            if title in (_GREW, _WORSE):
                change = f"at least {GROWTH:g} times larger"
                detail = " -> ".join(ratio_text(r.error_ratio or 0.0) for r in (old, new) if r) + " times the noise"
            else:
                change = f"{_outcome(old, title, old_groups)} -> {_outcome(new, title, new_groups)}"
                detail = new.message if new and new.status != "pass" else ""
            why = _why(title, old_groups.get(old.key) if old else None, new, new_groups)
            key = backend, result.spec, change, *why
            if key not in found[title]:
                found[title][key] = Row(*key, new_folder if new else old_folder, result.label, [])
            found[title][key].cases.append((case, detail))
    return {title: list(rows.values()) for title, rows in found.items() if rows}


def _why(section: str, was: Group | None, new: Result | None, groups: _Groups) -> tuple[str, str]:
    """The reason for a change, and what to do about it."""
    if new and new.failed:
        group = groups[new.key]
        return group.summary, "It is a known finding, so it fails no run." if group.known else group.advice
    if section == _FIXES and was:
        return f"It used to fail: {was.summary}", "If your findings file lists it, run `tensorparity accept` again."
    if new and new.status in ("unsupported", "inconclusive"):
        return new.message, "Nothing judges these cases now. Restore what the backend needs for them."
    return _EXPLAINED[section]


def _classify(old: Result | None, new: Result | None) -> str | None:
    was_fine = old is not None and old.status in ("pass", "observed")
    if new is None:
        return _VANISHED if was_fine else None
    if old is None or old.status in ("unsupported", "inconclusive", "not_run"):
        return _NEW_FAILURES if new.failed and new.status != "not_run" else None
    if new.status in ("unsupported", "inconclusive"):
        return _UNSUPPORTED if was_fine else _CHANGED_FAILURES
    if old.failed != new.failed:
        return REGRESSIONS if new.failed else _FIXES
    unsought = old.listed_cause == new.listed_cause and None in (old.cause, new.cause)
    same_cause = unsought or is_same_cause(old.cause, new.cause)
    if (old.status, old.symptom) != (new.status, new.symptom) or not same_cause:
        return _CHANGED_FAILURES
    if old.convention != new.convention:
        return _CONVENTIONS
    if old.inputs != new.inputs or old.error_ratio is None or new.error_ratio is None:
        return None
    if new.error_ratio <= max(GROWTH * old.error_ratio, 1.0):
        return None
    return _WORSE if new.failed else _GREW


def _outcome(result: Result | None, section: str, groups: _Groups) -> str:
    if result is None:
        return "absent"
    if result.convention and (section == _CONVENTIONS or result.status == "observed"):
        return result.convention
    if result.failed and result.known:
        return f"{result.status} (known: {groups[result.key].title})"
    return f"{result.status} ({groups[result.key].title})" if result.status in ("mismatch", "error") else result.status


def _version_changes(old: BackendInfo, new: BackendInfo) -> Iterator[str]:
    before, after = ({**backend.versions, "Python": backend.python, "device": backend.device} for backend in (old, new))
    if old.other_mode or new.other_mode:
        before["mode"], after["mode"] = old.mode, new.mode
    for package in before | after:
        if before.get(package) != after.get(package):
            yield f"{package} {before.get(package, 'absent')} -> {after.get(package, 'absent')}"


def _notes(pairs: Sequence[tuple[BackendInfo, BackendInfo | None]]) -> Iterator[str]:
    for old, new in pairs:
        if new is None:
            yield f"{old.label} is missing from the new run."
        elif old.state != new.state:
            yield f"{new.label} went from {old.state} to {new.state}. {new.message}".strip()
        elif new.incidents and not old.incidents:
            yield f"{new.label} now crashes or hangs with no case to blame, first in {new.incidents[0].case}."


def _input_note(sides: _Sides) -> Iterator[str]:
    shared = [
        (before[case].inputs, after[case].inputs) for _, before, after in sides for case in before if case in after
    ]
    own = any(OWN_INPUTS in result.tags for _, before, _ in sides for result in before.values())
    step = "The checkpoints, texts or arrays differ." if own else "Give both runs the same --seed."
    redrawn = sum(bool(old and new and old != new) for old, new in shared)
    if redrawn:
        yield (
            f"{count(redrawn, 'result')} had different inputs on the two sides, so their statuses are compared and "
            f"their errors are not. {step}"
        )
