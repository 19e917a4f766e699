"""A whole run: plan, set up, execute, report."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from tensorparity._backends.environments import interpreters, machine
from tensorparity._backends.plugins.registry import Registry
from tensorparity._backends.process.backend import check_timeout
from tensorparity._execution import resuming
from tensorparity._execution.assembly import Assembly
from tensorparity._execution.journal import Event, Journal, Launched, Opened
from tensorparity._execution.planning import targets
from tensorparity._execution.planning.config import Config
from tensorparity._execution.planning.options import Options
from tensorparity._execution.planning.participants import Participant, set_up
from tensorparity._execution.planning.plan import Lane, Plan, PlannedCase, batches
from tensorparity._execution.planning.selection import check_names, part, select, shard
from tensorparity._execution.scheduling.session import fatal_findings, is_harmful
from tensorparity._execution.workload import Engine
from tensorparity._judging import disk_cache
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.errors import UsageError
from tensorparity_core.text import listed
from tensorparity_reports.results import own_findings, previous_run, run_folder
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.model import Report
from tensorparity_specs.internal.suite import Given, Instance


class Observer:
    """Hears how a run is going. This one ignores it."""

    def announce(self, message: str) -> None:
        """Something slow or surprising is about to happen."""

    def begin(self, backends: Sequence[str], cases: int) -> None:
        """The cases are about to run."""

    def advance(self, events: Sequence[Event]) -> None:
        """Called from another thread."""


def run(given: Mapping[str, Any], config: Config, registry: Registry, observer: Observer, resume: bool) -> Report:
    """`given` holds fields of Options. Raises UsageError before anything has run; what happens later is reported."""
    options = config.options(given)
    out = Path(options.out)
    if earlier := resuming.earlier_events(out) if resume else []:
        options = config.options(resuming.resumed_options(earlier, given, out))
    elif resume:
        observer.announce(f"{out} holds no run to resume, so this one starts from the beginning.")
    cases = select(options, registry.specs)
    for name in options.require:
        check_names("spec", [name], registry.specs)
        if all(instance.spec.name != name for instance in cases):
            raise UsageError(f"--require {name} can never be met, as no case of it is selected. Add -s {name}.")
    own_share = shard(cases, options.shard)
    engine = Engine(part=part(cases, options.shard), narrowed_by=config.narrowing(given, options), asked=options.specs)
    return conduct(options, own_share, config, registry, observer, engine, earlier)


def conduct(
    options: Options,
    cases: Sequence[Instance],
    config: Config,
    registry: Registry,
    observer: Observer,
    engine: Engine,
    earlier: Sequence[Event] = (),
    chosen: Sequence[targets.Target] = (),
) -> Report:
    """Takes these cases to the options' backends, or to the `chosen` ones, and writes the run folder."""
    began, out = time.monotonic(), Path(options.out)
    _check(options)
    chosen = chosen or targets.resolve(registry, options.backends, options.pythons, config)
    _check_gpu(options.device, chosen)
    own = own_findings.load(options.findings)
    resumable = not any(isinstance(instance, Given) for instance in cases)  # flags alone cannot bring those back

    with run_folder.claim(out, logits=engine.writes_logits):
        try:
            participants = set_up(chosen, own, registry.specs, options.install, observer.announce)
            plan = _open(options, participants, cases, earlier, observer)
            interrupted, workers, prepared = False, 0, time.monotonic()
            try:
                observer.begin([lane.launch.name for lane in plan.lanes], len(cases))
                with _following(Journal(out), observer):
                    workers = engine.execute(plan, registry.specs, options.jobs)
            except KeyboardInterrupt:
                interrupted = True
            report = Assembly(Journal(out).read_new(), cases, options).report(participants, registry, interrupted)
            times = {"seconds": time.monotonic() - began, "install_seconds": prepared - began}
            report = msgspec.structs.replace(engine.completed(report, out), workers=0 if earlier else workers, **times)
            report = own_findings.applied(report, own)
            if previous := previous_run.settle(out, report):
                kept = f"The last complete report is kept in {previous}."
                report = msgspec.structs.replace(report, warnings=[*report.warnings, kept])
            run_folder.write(out, report, keep_journal=resumable)
        except OSError as error:
            step = "add --resume: what is done is kept" if resumable else "repeat the command"
            raise UsageError(f"Cannot finish the run in {out}: {error}. Put that right and {step}.") from error
    disk_cache.trim()
    return report


def _check(options: Options) -> None:
    if options.device == "gpu":
        raise UsageError("Unknown device 'gpu'. Did you mean 'cuda'?")
    check_names("device", [options.device], ("auto", "cpu", "cuda"))
    check_names("precision", [options.precision], ("full", "framework-default"))
    check_timeout(options.timeout)


def _check_gpu(device: str, chosen: Sequence[targets.Target]) -> None:
    """Spares the downloads. A backend that brings its own interpreter is asked instead: it may know better."""
    if device == "cuda" and not all(map(interpreters.existing, chosen)) and not machine.has_gpu():
        raise UsageError("--device cuda needs an NVIDIA GPU, and nvidia-smi shows none here. Use --device cpu.")


def _open(
    options: Options,
    participants: Sequence[Participant],
    cases: Sequence[Instance],
    earlier: Sequence[Event],
    observer: Observer,
) -> Plan:
    """Starts the folder's journal with what still holds of an earlier run, and plans the rest."""
    out = Path(options.out)
    planned = [PlannedCase.of(instance, ArrayStore(out)) for instance in cases]
    events: list[Event] = [Opened(GENERATOR, options, disk_cache.code_digest())]
    earlier, changed = resuming.without_changed_specs(earlier, cases, options.seed)
    if changed:
        observer.announce(f"The cases of {listed(changed)} run again, because their code or data has changed since.")
    lanes = []
    # The slowest should start first, or it is split at the end and imported twice. Size is the guess at that.
    for number, participant in enumerate(sorted(participants, key=_megabytes, reverse=True)):
        if not (launch := participant.launch):
            continue
        kept = resuming.still_valid(earlier, launch)
        if earlier and not kept:
            observer.announce(f"{launch.name} starts from the beginning: it had not started, or has changed since.")
        events += [Launched(launch.name, launch.fingerprint()), *kept]
        done = {device: set(ids) for device, ids in resuming.done(kept).items() if options.device in ("auto", device)}
        finished = set.intersection(*done.values()) if done else set()
        fatal = fatal_findings(participant.findings)
        harmful = {case.id for case in cases if is_harmful(case, launch.name, fatal)}
        share = batches(planned, number / len(participants), finished, harmful)
        lanes.append(Lane(launch, participant.findings, share, done, tf32=options.precision != "full"))
    Journal(out).start(events)
    previous_run.set_aside(out)
    return Plan(planned, lanes, options.device, options.seed, options.timeout, str(out.absolute()))


def _megabytes(participant: Participant) -> int:
    environment = participant.target.backend.environment
    return min((build.download_mb or 0 for build in environment.builds), default=0) if environment else 0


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
