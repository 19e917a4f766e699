"""What a run is about. The suite, a user's arrays, a checkpoint and a model each implement these few methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from tensorparity._execution.case_run import CaseRun
from tensorparity._execution.planning import targets
from tensorparity._execution.planning.config import Config
from tensorparity._execution.planning.options import Options
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._subjects.target import Target
from tensorparity._subjects.variant import Variant
from tensorparity_reports.results.model import Report
from tensorparity_specs import Spec
from tensorparity_specs.internal.suite import Instance

Announce = Callable[[str], None]
Notes = Mapping[tuple[str, str, str], bytes]  # each verdict's note, by its result's key

# For a workload that brings its own cases, which a configuration's selection from the suite must not affect.
NO_SELECTION: Mapping[str, Any] = {
    "specs": [], "families": [], "keyword": "", "dtypes": [], "quick": False, "require": [],
}  # fmt: skip


class Lockstep(Protocol):
    """Cases whose expected answers are too large to store, so that all backends must take each one together."""

    def capacity(self, jobs: int, backends: int) -> tuple[int, int]:
        """How many backends fit in memory at once, and how many cases may be prepared ahead of them."""

    def starter(self, backend: str) -> Callable[[Variant], RunningSubject] | None:
        """What starts a backend, where the workload has a way of its own."""

    def preparer(self, dtype: str, devices: Collection[str]) -> Callable[[Instance], Instance]:
        """A function that gives a case of this dtype its shared arrays, and its expected answer on these devices."""

    def case_run(self, backend: str) -> Callable[..., CaseRun]:
        """How one backend runs a prepared case. It is called as CaseRun is."""

    def finish(self, backend: str, process: RunningSubject) -> None:
        """Puts any last questions to a backend."""


@dataclass(kw_only=True)
class Workload:
    """The cases of a run. They are fanned out to workers, unless they need lockstep."""

    cases: Sequence[Instance]
    warnings: Sequence[str] = ()
    partial: Sequence[str] = ()  # the flags that left cases out of a selection, which its report must say
    first: frozenset[str] = frozenset()  # the ids of the cases that tell most, should the run be stopped early
    lockstep: Lockstep | None = None
    writes_logits: bool = False
    specs: Mapping[str, Spec] | None = None  # what the backends are asked for, in place of the registered specs

    def close(self) -> None:
        """Ends whatever it has started."""

    def add_section(self, report: Report, notes: Notes, folder: Path) -> Report:
        """The report, with what only this workload knows. It is called after an interruption too."""
        return report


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
