"""A comparison's cases on their way through the targets, and the section of the report that they leave."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tensorparity._execution.planning.options import Options
from tensorparity._execution.workload import CaseRun, Lockstep, Notes
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._subjects.variant import Variant
from tensorparity._workloads.models import tokens
from tensorparity._workloads.models.candidate import Candidate
from tensorparity._workloads.models.case_run import ModelCaseRun, RunSetting
from tensorparity._workloads.models.cases import FIRST, ModelCase
from tensorparity_core import catalogue
from tensorparity_reports.results import inputs_file
from tensorparity_reports.results.compared import MODEL, ModelOutcome, ModelRun
from tensorparity_reports.results.coverage import Coverage, Gap
from tensorparity_reports.results.model import Cause, Report, Result, SpecInfo

_LARGE = 2**28  # weights
# The causes that are named without a search, with the words for their sentences.
_WITHOUT_SEARCH: dict[str, dict[str, str]] = {
    "quantised": {},
    "lower-precision": {"precision": "half precision, behind wider inputs and outputs"},
    "training-mode": {"sign": "dropout makes the target give another answer on every call"},
    "tf32": {},
}


class ModelWorkload(Lockstep):
    """It needs lockstep, because one process holds the source."""

    in_turn = True  # the targets share that process, and each model uses every core

    def __init__(
        self,
        cases: Sequence[ModelCase],
        warnings: Sequence[str],
        described: ModelRun,
        candidates: Sequence[Candidate],
        setting: RunSetting,
        processes: ExitStack,
    ) -> None:
        super().__init__(cases=cases, warnings=warnings)
        self._cases = {case.id: case for case in cases}
        self._described = described
        self._candidates = {candidate.loaded.name: candidate for candidate in candidates}
        self._setting = setting
        self._processes = processes

    def close(self) -> None:
        self._processes.close()

    def search_time(self, given: float) -> float:
        """The default grows with a large source, so that it has time for as many experiments."""
        growth = self._setting.source.size / _LARGE if given == Options().search_time else 1
        return round(given * growth) if growth > 1 else given

    def starter(self, backend: str) -> Callable[[Variant], RunningSubject]:
        return self._candidates[backend].loaded.hand_over

    def case_run(self, backend: str) -> Callable[..., CaseRun]:
        def case_run(case: ModelCase, seed: int, process: RunningSubject, records: object, device: str) -> CaseRun:
            candidate, setting = self._candidates[backend], self._setting
            if case.inputs == tokens.CASE and setting.tokenised and candidate.is_for(case):
                target = dataclasses.replace(candidate.side(case), process=lambda: process)
                blank = ModelOutcome(backend=backend, device=device, case=case.id)
                return tokens.TokenCaseRun(setting.source.loaded.side, setting.tokenised, target, blank)
            return ModelCaseRun(case, process, device, candidate, setting)

        return case_run

    def add_section(self, report: Report, notes: Notes, folder: Path) -> Report:
        first = next(iter(self._cases.values()))
        inputs_file.write(folder, first.values)
        left_out = [result for result in report.results if self._is_left_out(result)]
        dropped = {result.key for result in left_out}
        results = [self._completed(result, left_out) for result in report.results if result.key not in dropped]
        outcomes = [msgspec.json.decode(notes[r.key], type=ModelOutcome) for r in results if r.key in notes]
        named = {result.cause for result in results}
        entries = [catalogue.entry(name, **words) for name, words in _WITHOUT_SEARCH.items() if name in named]
        causes = [Cause(spec=MODEL, name=entry.name, summary=entry.summary, fix=entry.fix) for entry in entries]
        return replace(
            report,
            results=results,
            specs=[
                SpecInfo(name=MODEL, family=MODEL, summary="A whole model, against the source that it was ported from")
            ],
            causes=list({cause.name: cause for cause in (*report.causes, *causes) if cause.name in named}.values()),
            model=replace(self._described, outcomes=outcomes),
        )

    def _is_left_out(self, result: Result) -> bool:
        case, candidate = self._cases[result.case], self._candidates[result.backend]
        return not candidate.is_for(case) or (case.derived and result.status == "unsupported")

    def _completed(self, result: Result, left_out: Sequence[Result]) -> Result:
        """Every result has a coverage, however it ended. The first lists the cases that were not judged."""
        case, coverage = self._cases[result.case], result.coverage or Coverage([], 0, [])
        if case.inputs == FIRST:
            untried = [*self._untried(result, left_out), *self._setting.untried[case.dtype]]
            coverage = replace(coverage, gaps=[*coverage.gaps, *untried])
        return replace(result, mode=case.mode, coverage=coverage)

    def _untried(self, first: Result, left_out: Sequence[Result]) -> Iterator[Gap]:
        for result in left_out:
            case, own = self._cases[result.case], self._cases[first.case]
            if (result.key[:2], case.dtype, case.mode) == (first.key[:2], own.dtype, own.mode):
                yield Gap("case", case.inputs, result.message, False)
