"""A comparison's results by target, the worst first. Every rendering starts from these."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from tensorparity_reports.results.compared import COMPILED, MODEL, ModelOutcome
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.groups import Group, describe
from tensorparity_reports.results.model import OWN_INPUTS, BackendInfo, Report, Result

# From the worst. A broken target gave no answer somewhere, and a rounded one fails only by its rounding.
State = Literal["broken", "wrong", "rounded", "incomplete", "known", "pass"]

_OF_ROUNDING = ("quantised", "lower-precision", "tf32")
_GRADIENTS, _OF_A_SUM = "-gradients", "gradients-of-a-sum"


class Error(NamedTuple):
    """The one figure that stands for a case."""

    kind: Literal["outputs", "twin", "step", "decibels"]  # an error ratio of one of the first three, or else in dB
    value: float


@dataclass(frozen=True, eq=False)
class ComparedCase:
    result: Result
    outcome: ModelOutcome  # an empty one where the case left none

    @property
    def name(self) -> str:
        return self.result.case.split("/")[1].removesuffix(COMPILED)

    @property
    def is_own(self) -> bool:
        """Whether it has the run's own inputs, and no variation of them."""
        return OWN_INPUTS in self.result.tags

    @property
    def is_backward(self) -> bool:
        return self.name.endswith(_GRADIENTS) or self.name == _OF_A_SUM

    @property
    def forward_name(self) -> str:
        return self.name.removesuffix(_GRADIENTS)

    @property
    def is_traced(self) -> bool:
        return len(self.outcome.steps) > 1

    @property
    def fails_by_rounding(self) -> bool:
        return self.result.status == "mismatch" and self.result.cause in _OF_ROUNDING

    @property
    def has_fewer_bits(self) -> bool:
        """Whether it computes in fewer bits than its noise is for, so that its outputs' error ratio says little."""
        by_a_floor = self.result.status == "pass" and bool(self.result.message)
        return self.outcome.computes_in == "integers" or self.fails_by_rounding or by_a_floor

    @property
    def error(self) -> Error | None:
        """None where no figure says what is wrong, as with a wrong shape."""
        result, outcome = self.result, self.outcome
        if result.symptom not in (None, "values"):
            return None
        if result.failed and outcome.twin_ratio is not None:
            return Error("twin", outcome.twin_ratio)
        if result.failed and outcome.step_ratio is not None:
            return Error("step", outcome.step_ratio)
        if isinstance(result.snr_db, float) and (self.has_fewer_bits or result.error_ratio is None):
            return Error("decibels", result.snr_db) if self.has_fewer_bits or not result.failed else None
        return None if result.error_ratio is None else Error("outputs", result.error_ratio)

    @property
    def badness(self) -> tuple[bool, float]:
        """Ratios and decibels cannot be compared, so each kind stays together."""
        if (error := self.error) is None:
            return self.result.failed, math.inf if self.result.failed else -math.inf
        in_noise = error.kind != "decibels"
        return in_noise == self.result.failed, error.value if in_noise else -error.value


@dataclass(frozen=True, eq=False)
class TargetProblem:
    """A target's failures that have one cause, or else one symptom and first wrong op."""

    group: Group
    cases: list[ComparedCase]

    @property
    def example(self) -> ComparedCase:
        return self.cases[0]

    @property
    def state(self) -> State:
        status = self.example.result.status
        if self.group.known:
            return "known"
        if status == "mismatch":
            return "rounded" if self.example.fails_by_rounding else "wrong"
        return "incomplete" if status == "not_run" else "broken"

    def traced(self, case: ComparedCase) -> ComparedCase:
        """The case that shows this one's inside. Later cases that fail alike are not traced again."""
        alike = [other for other in self.cases if other.result.culprit == case.result.culprit]
        return next((own for own in (case, *alike, *self.cases) if own.is_traced or own.outcome.call), case)


@dataclass(frozen=True, eq=False)
class ComparedTarget:
    """One target, in one dtype and mode."""

    backend: BackendInfo
    title: str  # its label, with whatever sets it apart from its other dtypes and modes
    cases: list[ComparedCase]  # in the order in which they ran
    problems: list[TargetProblem]  # the worst first

    @property
    def first(self) -> ComparedCase:
        return next((case for case in self.cases if case.is_own), self.cases[0])

    @property
    def form(self) -> str:
        """As in "bfloat16, compiled"."""
        first, narrow = self.first, self.first.outcome.computes_in
        words = [first.result.dtype]
        if narrow == "integers" or first.result.cause == "quantised":
            words.append("quantised")
        elif narrow:
            words.append(f"{narrow} inside")
        return ", ".join([*words, *(["compiled"] if first.result.mode == "compile" else [])])

    @property
    def holes(self) -> list[ComparedCase]:
        return [case for case in self.cases if case.result.status in ("unsupported", "inconclusive")]

    @property
    def findings(self) -> list[str]:
        known = (case.result for case in self.cases if case.result.known and case.result.status != "pass")
        return list(dict.fromkeys(result.finding or "known" for result in known))

    @cached_property
    def state(self) -> State:
        states: list[State] = ["pass", *(problem.state for problem in self.problems)]
        states += ["known" if case.result.known else "incomplete" for case in self.holes]
        own = {case.result.case for case in self.cases}
        if any(incident.case in own and not incident.finding for incident in self.backend.incidents):
            states.append("broken")
        return min(states, key=get_args(State).index)

    @cached_property
    def lead(self) -> ComparedCase:
        """The case that stands for it: that of its worst problem, or else the worst on the run's own inputs."""
        if self.problems and self.problems[0].state == self.state:
            return self.problems[0].example
        if self.holes:
            return min(self.holes, key=lambda case: case.result.known)
        return max((case for case in self.cases if case.is_own), key=lambda case: case.badness, default=self.first)

    def problem_of(self, case: ComparedCase) -> TargetProblem | None:
        return next((problem for problem in self.problems if case in problem.cases), None)


def is_of_a_model(result: Result, report: Report) -> bool:
    return report.model is not None and result.spec == MODEL


def targets(report: Report) -> list[ComparedTarget]:
    outcomes = {outcome.key: outcome for outcome in report.model.outcomes} if report.model else {}
    cases = [
        ComparedCase(r, outcomes.get(r.key) or ModelOutcome(backend=r.backend, device=r.device, case=r.case))
        for r in report.results
        if is_of_a_model(r, report)
    ]
    series = grouped(cases, by=lambda case: (case.result.key[:2], case.result.dtype, case.result.mode))
    backends = {backend.key: backend for backend in report.backends}
    dtypes = Counter(key for key, _ in {(key, dtype) for key, dtype, _ in series})
    modes = Counter(key for key, _ in {(key, mode) for key, _, mode in series})
    found = []
    for (key, dtype, mode), own in series.items():
        title = backends[key].label + (f" in {dtype}" if dtypes[key] > 1 else "")
        title += ", compiled" if modes[key] > 1 and mode == "compile" else ""
        found.append(ComparedTarget(backends[key], title, own, _problems(own, report)))
    return sorted(found, key=lambda target: (-get_args(State).index(target.state), target.lead.badness), reverse=True)


def _problems(cases: list[ComparedCase], report: Report) -> list[TargetProblem]:
    """Those that have a fix come before those that do not."""

    def place(case: ComparedCase) -> tuple[object, ...]:
        result = case.result
        where = result.culprit.text if result.culprit else ""
        return result.known, describe(result), result.message if result.status == "not_run" else where

    def story(alike: list[ComparedCase]) -> tuple[object, ...]:
        """One cause may show at several places."""
        why = report.cause_of(alike[0].result)
        return (*place(alike[0])[:2], why.summary) if why else place(alike[0])

    problems = []
    for parts in grouped(grouped((c for c in cases if c.result.failed), by=place).values(), by=story).values():
        members = [case for part in parts for case in part]
        example = members[0].result
        summary, fix = (why.summary, why.fix) if (why := report.cause_of(example)) else (example.message, "")
        problems.append(TargetProblem(Group(describe(example), summary, fix, [c.result for c in members]), members))
    return sorted(problems, key=lambda problem: (get_args(State).index(problem.state), not problem.group.fix))
