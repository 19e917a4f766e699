"""What a run is about. The suite, a user's arrays, a checkpoint and a model each implement these few methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from tensorparity._causes.find_cause import Experiments
from tensorparity._causes.search.budget import Budget
from tensorparity._execution.planning import targets
from tensorparity._execution.planning.config import Config
from tensorparity._execution.planning.options import Options
from tensorparity._judge.outcome import Outcome
from tensorparity._judge.verdict import Verdict
from tensorparity._oracles.oracle import RunnableCase
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._subjects.target import Target
from tensorparity._subjects.variant import Variant
from tensorparity_reports.results.model import Report

Announce = Callable[[str], None]
Notes = Mapping[tuple[str, str, str], bytes]  # each verdict's note, by its result's key

# For a workload that brings its own cases, which a configuration's selection from the suite must not affect.
NO_SELECTION: Mapping[str, Any] = {
    "specs": [], "families": [], "keyword": "", "dtypes": [], "quick": False, "require": [],
}  # fmt: skip


class CaseRun(Protocol):
    """One case on one subject. Each kind of oracle has its own way to gather what the judge and the search need."""

    def refusal(self) -> Verdict | None:
        """The verdict, where it is known without any call that the subject does not take the case."""

    def outcome(self, *, diagnose: bool = True) -> Outcome:
        """Raises Died when the case kills the subject."""

    def experiments(self, failed: Outcome, budget: Budget) -> Experiments | None:
        """What the search for a cause can try on a new failure. None where that would tell nothing more."""


@dataclass(kw_only=True)
class Workload:
    """The cases of a run. They are fanned out to workers, unless it is a Lockstep."""

    cases: Sequence[RunnableCase]
    warnings: Sequence[str] = ()
    partial: Sequence[str] = ()  # the flags that left cases out of a selection, which its report must say
    first: frozenset[str] = frozenset()  # the ids of the cases that tell most, should the run be stopped early
    writes_logits: bool = False

    def close(self) -> None:
        """Ends whatever it has started."""

    def add_section(self, report: Report, notes: Notes, folder: Path) -> Report:
        """The report, with what only this workload knows. It is called after an interruption too."""
        return report


class Lockstep(Workload, ABC):
    """Cases whose expected answers are too large to store, so that all subjects must take each one together."""

    in_turn = False  # the subjects take a case one after another

    @abstractmethod
    def case_run(self, backend: str) -> Callable[..., CaseRun]:
        """How one subject runs a prepared case. It gets the case, the seed, the process, its records and the device."""

    def capacity(self, jobs: int, backends: int) -> tuple[int, int]:
        """How many subjects fit in memory at once, and how many cases may be prepared ahead of them."""
        return backends, 0

    def starter(self, backend: str) -> Callable[[Variant], RunningSubject] | None:
        """What starts a subject, where the workload has a way of its own."""
        return None

    def search_time(self, given: float) -> float:
        """The seconds in which each subject's causes are sought."""
        return given

    def preparer(self, dtype: str, devices: Collection[str]) -> Callable[[RunnableCase], RunnableCase]:
        """A function that gives a case of this dtype its shared arrays, and its expected answer on these devices."""
        return lambda case: case

    def finish(self, backend: str, process: RunningSubject) -> None:
        """Puts any last questions to a subject."""


class Request(ABC):
    """What the user asked for, before any of their files is read."""

    command: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]] = {}  # options that replace the configuration's
    resumable: ClassVar[bool] = True  # False: --resume keeps the earlier options, and none of the results

    def targets(self, registry: Registry, config: Config, options: Options, announce: Announce) -> list[Target]:
        """The backends to run. It is called before `workload`."""
        return targets.resolve(registry, options.backends, options.pythons, config)

    def variants(self, options: Options, target: Target) -> list[Variant]:
        """How one of them runs, for each mode."""
        return options.variants(target.backend.mode)

    @abstractmethod
    def workload(self, options: Options, registry: Registry, announce: Announce) -> Workload:
        """Reads and checks everything, before the run folder is touched. Raises UsageError."""
