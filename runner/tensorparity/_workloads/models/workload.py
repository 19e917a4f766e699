"""A comparison's cases on their way through the targets, and the section of the report that they leave."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tensorparity._causes.search.budget import Budget
from tensorparity._execution.workload import Notes, Workload
from tensorparity._judge.models import precision
from tensorparity._judge.outcome import Outcome
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._subjects.variant import Variant
from tensorparity._workloads.models.candidate import Candidate
from tensorparity._workloads.models.case_run import ModelCaseRun, RunSetting
from tensorparity._workloads.models.cases import ModelCase
from tensorparity_reports.results import inputs_file
from tensorparity_reports.results.compared import ModelOutcome, ModelRun
from tensorparity_reports.results.coverage import Coverage, Gap
from tensorparity_reports.results.model import Report, Result
from tensorparity_specs.internal.suite import Instance


class ModelWorkload(Workload):
    """It needs lockstep, because one process holds the source."""

    def __init__(
        self,
        cases: Sequence[ModelCase],
        warnings: Sequence[str],
        described: ModelRun,
        candidates: Sequence[Candidate],
        setting: RunSetting,
        processes: ExitStack,
    ) -> None:
        super().__init__(cases=cases, warnings=warnings, lockstep=self, specs={cases[0].spec.name: cases[0].spec})
        self._cases = {case.id: case for case in cases}
        self._described = described
        self._candidates = {candidate.loaded.name: candidate for candidate in candidates}
        self._setting = setting
        self._processes = processes
        self._turn = threading.Lock()

    def close(self) -> None:
        self._processes.close()

    def capacity(self, jobs: int, backends: int) -> tuple[int, int]:
        return backends, 0  # they are all loaded already

    def starter(self, backend: str) -> Callable[[Variant], RunningSubject]:
        return self._candidates[backend].loaded.hand_over

    def preparer(self, dtype: str, devices: Collection[str]) -> Callable[[Instance], Instance]:
        return lambda case: case

    def case_run(self, backend: str) -> Callable[..., Any]:
        def case_run(case: ModelCase, seed: int, process: RunningSubject, _: object, device: str, *__: object) -> Any:
            return _InTurn(ModelCaseRun(case, process, device, self._candidates[backend], self._setting), self._turn)

        return case_run

    def finish(self, backend: str, process: RunningSubject) -> None:
        """A model is asked nothing after its cases."""

    def add_section(self, report: Report, notes: Notes, folder: Path) -> Report:
        first = next(iter(self._cases.values()))
        inputs_file.write(folder, first.values)
        left_out = [result for result in report.results if self._is_left_out(result)]
        dropped = {result.key for result in left_out}
        results = [self._completed(result, left_out) for result in report.results if result.key not in dropped]
        outcomes = [msgspec.json.decode(notes[r.key], type=ModelOutcome) for r in results if r.key in notes]
        named = {result.cause for result in results}
        return replace(
            report,
            results=results,
            causes=list({c.name: c for c in (*report.causes, *precision.CAUSES) if c.name in named}.values()),
            model=replace(self._described, outcomes=outcomes),
        )

    def _is_left_out(self, result: Result) -> bool:
        case, candidate = self._cases[result.case], self._candidates[result.backend]
        return not candidate.is_for(case) or (case.derived and result.status == "unsupported")

    def _completed(self, result: Result, left_out: Sequence[Result]) -> Result:
        """Every result has a coverage, however it ended. The first lists the cases that were not judged."""
        case, coverage = self._cases[result.case], result.coverage or Coverage([], 0, [])
        if case.inputs == self._setting.first:
            untried = [*self._untried(result, left_out), *self._setting.untried[case.dtype]]
            coverage = replace(coverage, gaps=[*coverage.gaps, *untried])
        return replace(result, mode=case.mode, coverage=coverage)

    def _untried(self, first: Result, left_out: Sequence[Result]) -> Iterator[Gap]:
        for result in left_out:
            case, own = self._cases[result.case], self._cases[first.case]
            if (result.key[:2], case.dtype, case.mode) == (first.key[:2], own.dtype, own.mode):
                yield Gap("case", case.inputs, result.message, False)


class _InTurn:
    """The targets share the source's process, and each model uses every core."""

    def __init__(self, case_run: ModelCaseRun, turn: threading.Lock) -> None:
        self._case_run, self._turn = case_run, turn

    def outcome(self, diagnose: bool = True) -> Outcome:
        with self._turn:
            return self._case_run.outcome(diagnose)

    def below_the_noise(self, passed: Outcome) -> Outcome:
        """A model has had that look before its verdict."""
        return passed

    def with_cause(self, failed: Outcome, budget: Budget) -> Outcome:
        with self._turn:
            return self._case_run.with_cause(failed, budget)
