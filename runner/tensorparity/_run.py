"""A whole run: plan, set up, execute, report."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from tensorparity._environments import interpreters, machine
from tensorparity._judging import causes, expectations
from tensorparity._judging.comparison import THRESHOLD
from tensorparity._planning import targets
from tensorparity._planning.selection import Selection, check_names, select
from tensorparity._plugins.registry import Registry
from tensorparity._process.backend import check_timeout
from tensorparity._scheduling import fan_out
from tensorparity._scheduling.assembly import Assembly, Participant
from tensorparity._scheduling.journal import Event, Journal
from tensorparity._scheduling.plan import Lane, Plan, PlannedCase, batches
from tensorparity_reports import _findings, _folder, _own_findings, _pairs
from tensorparity_reports._arrays import ArrayStore
from tensorparity_reports._errors import UsageError
from tensorparity_reports._model import FORMAT, Cause, Report, Result, SpecInfo
from tensorparity_specs._suite import Instance


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `tensorparity run`."""

    backends: Sequence[str] = ()
    pythons: Sequence[str] = ()
    selection: Selection = field(default_factory=Selection)
    device: str = "auto"
    require: Sequence[str] = ()
    jobs: int | None = None
    timeout: float = 30.0
    install: bool = True
    findings: Path | None = None
    out: Path = Path("tensorparity-report")


class Observer:
    """Hears how a run is going. This one ignores it."""

    def announce(self, message: str) -> None:
        """Something slow is about to happen."""

    def begin(self, backends: Sequence[str], cases: int) -> None:
        """The cases are about to run."""

    def advance(self, events: Sequence[Event]) -> None:
        """Called from another thread."""


def run(options: Options, registry: Registry, observer: Observer) -> Report:
    """Raises UsageError before anything has run. Whatever happens after that is in the report."""
    began = time.monotonic()
    cases = select(options.selection, registry.specs)
    _check(options, cases, registry)
    participants = [Participant(target) for target in targets.resolve(registry, options.backends, options.pythons)]
    _check_gpu(options.device, participants)
    own = _own_findings.load(options.findings)

    with _folder.claim(options.out):
        journal = Journal(options.out)
        interrupted = False
        try:
            for participant in participants:
                _set_up(participant, own, options, registry, observer)
            _folder.clear(options.out)
            journal.open()
            try:
                _execute(participants, cases, options, registry, observer)
            except KeyboardInterrupt:
                interrupted = True
            assembly = Assembly(journal.read_new(), cases, options.selection.seed, options.device)
            report = _own_findings.applied(_report(assembly, participants, options, registry, interrupted, began), own)
            _folder.write(options.out, report)
        except OSError as error:
            raise UsageError(f"Cannot finish the run in {options.out}: {error}. Free space or change --out.") from error
    expectations.trim_cache()
    return report


def _check(options: Options, cases: Sequence[Instance], registry: Registry) -> None:
    check_names("device", [options.device], ("auto", "cpu", "cuda"))
    check_names("spec", options.require, registry.specs)
    check_timeout(options.timeout)
    for name in options.require:
        if all(instance.spec.name != name for instance in cases):
            raise UsageError(f"--require {name} can never be met, as no case of it is selected. Add -s {name}.")


def _check_gpu(device: str, participants: Sequence[Participant]) -> None:
    """Spares the downloads. A backend that brings its own interpreter is asked instead: it may know better."""
    if device == "cuda" and not all(interpreters.existing(p.target) for p in participants) and not machine.has_gpu():
        raise UsageError("--device cuda needs an NVIDIA GPU, and nvidia-smi shows none here. Use --device cpu.")


def _set_up(
    participant: Participant, own: _own_findings.OwnFindings, options: Options, registry: Registry, observer: Observer
) -> None:
    target = participant.target
    try:
        recorded = _findings.read(target.backend.findings) if target.backend.findings else []
        participant.findings = [finding for finding in own.after(recorded) if target.name in finding.backends]
        participant.launch = interpreters.prepare(target, registry.specs, options.install, observer.announce)
    except UsageError as error:
        participant.problem = error


def _execute(
    participants: Sequence[Participant],
    cases: Sequence[Instance],
    options: Options,
    registry: Registry,
    observer: Observer,
) -> None:
    planned = [PlannedCase.of(instance) for instance in cases]
    lanes = [
        Lane(participant.launch, participant.findings, batches(planned, number / len(participants)))
        for number, participant in enumerate(participants)
        if participant.launch
    ]
    plan = Plan(planned, lanes, options.device, options.selection.seed, options.timeout, str(options.out.absolute()))
    observer.begin([lane.launch.name for lane in lanes], len(cases))
    with _following(Journal(options.out), observer):
        fan_out.execute(plan, registry.specs, options.jobs)


@contextmanager
def _following(journal: Journal, observer: Observer) -> Iterator[None]:
    done = threading.Event()

    def follow() -> None:
        while not done.wait(0.1):
            observer.advance(journal.read_new())
        observer.advance(journal.read_new())

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _report(
    assembly: Assembly,
    participants: Sequence[Participant],
    options: Options,
    registry: Registry,
    interrupted: bool,
    began: float,
) -> Report:
    backends = [backend for participant in participants for backend in assembly.backends(participant)]
    results = [_repeatable(result, options.selection) for _, own in backends for result in own]
    specs = [registry.specs[name] for name in dict.fromkeys(result.spec for result in results)]
    named = {(result.spec, name) for result in results for name in (result.cause, *result.suspects)}
    return Report(
        generator=_folder.GENERATOR,
        format=FORMAT,
        backends=[info for info, _ in backends],
        results=results,
        pairs=_pairs.measure(results, ArrayStore(options.out)),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=time.monotonic() - began,
        threshold=THRESHOLD,
        interrupted=interrupted,
        required=list(options.require),
        specs=[SpecInfo(name=spec.name, family=spec.family, summary=spec.summary) for spec in specs],
        causes=[
            Cause(spec=spec.name, name=mistake.name, summary=mistake.summary, fix=mistake.fix)
            for spec in specs
            for mistake in causes.catalogue(spec)
            if (spec.name, mistake.name) in named
        ],
        findings=list({finding.id: finding for p in participants for finding in p.findings}.values()),
        warnings=[*registry.problems, *assembly.warnings(participants, registry.specs)],
    )


def _repeatable(result: Result, selection: Selection) -> Result:
    """Which case Hypothesis generates under a number depends on how many are asked for, and in which dtypes."""
    if result.options is None:
        return result
    dtypes = [word for dtype in selection.dtypes for word in ("--dtype", dtype)]
    return msgspec.structs.replace(result, arguments=["--examples", str(selection.examples), *dtypes])
