"""A whole run of any workload: plan, set up, execute, report."""

import shlex
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tensorparity._execution import resuming
from tensorparity._execution.assembly import Assembly
from tensorparity._execution.journal import Event, Journal, Launched, Opened
from tensorparity._execution.planning.config import Config
from tensorparity._execution.planning.options import Options
from tensorparity._execution.planning.participants import Participant, set_up
from tensorparity._execution.planning.plan import Lane, Plan, PlannedCase, batches
from tensorparity._execution.planning.selection import check_names
from tensorparity._execution.scheduling import fan_out, lockstep
from tensorparity._execution.scheduling.session import fatal_findings, is_harmful
from tensorparity._execution.workload import Lockstep, Request, Workload
from tensorparity._oracles import disk_cache
from tensorparity._subjects.environments import interpreters, machine
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.process.backend import check_timeout
from tensorparity._subjects.target import Target
from tensorparity._subjects.variant import AUTO, CPU, DEVICES, GPU, MODES, PRECISIONS
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.errors import UsageError
from tensorparity_core.text import listed
from tensorparity_reports.renderings import files
from tensorparity_reports.results import own_findings, previous_run, run_folder
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.model import Report, label


class Observer:
    """Hears how a run is going. This one ignores it."""

    def announce(self, message: str) -> None:
        """Something slow or surprising is about to happen."""

    def begin(self, backends: Sequence[str], cases: int) -> None:
        """The cases are about to run."""

    def advance(self, events: Sequence[Event]) -> None:
        """Called from another thread."""


def conduct(
    request: Request,
    given: Mapping[str, Any],
    config: Config,
    registry: Registry,
    observer: Observer,
    resume: bool = False,
    is_kept: bool = True,
) -> Report:
    """Runs a request and writes its run folder. `given` holds fields of Options.

    A folder that is not kept gets no renderings, and leaves no trace in the cache.

    Raises UsageError before anything has run. What goes wrong later is in the report.
    """
    config = config.with_defaults(request.defaults)
    options = config.options(given)
    out = Path(options.out)
    earlier = resuming.earlier_events(out, request.command) if resume else []
    if earlier:
        stored = config.options(resuming.resumed_options(earlier, given, out))
        resuming.require_names(stored, options, [*registry.backends, *config.backends, "all"])
        options = stored
    elif resume:
        observer.announce(f"{out} holds no run to resume, so this one starts from the beginning.")
    if earlier and not request.resumable:
        observer.announce(f"`tensorparity {request.command}` keeps no results, so this run starts from the beginning.")
        earlier = []
    _check(options)
    asked = registry.spec_names(options.specs)
    chosen = request.targets(registry, config, options, observer.announce)
    _check_gpu(options, chosen)
    own = own_findings.load(options.findings)
    began = time.monotonic()
    workload = request.workload(replace(options, specs=asked), registry, observer.announce)

    with closing(workload), run_folder.claim(out, logits=workload.writes_logits):
        try:
            participants = set_up(chosen, own, registry.specs, options.install, observer.announce)
            plan = _plan(request, options, participants, workload, earlier, registry, observer)
            if is_kept:
                resuming.record_as_own(options)
            prepared = time.monotonic()
            workers = _execute(plan, workload, registry, options.jobs, observer)

            assembly = Assembly(Journal(out).read_new(), workload.cases, options, partial(request.variants, options))
            report = assembly.report(participants, registry, interrupted=workers is None)
            report = replace(
                workload.add_section(report, assembly.notes, out),
                warnings=[*workload.warnings, *report.warnings],
                asked=asked,
                narrowed_by=[*workload.partial, *config.narrowing(given, options)],
                workers=0 if earlier else workers or 0,
                seconds=time.monotonic() - began,
                install_seconds=prepared - began,
            )
            report = own_findings.applied(report, own)
            report = _write(out, report) if is_kept else report
        except OSError as error:
            step = "Put that right and add --resume: what is done is kept."
            raise UsageError(f"Cannot finish the run in {out}: {error}. {step}") from error
    if not report.interrupted:
        disk_cache.trim(grown_since=time.time() - (time.monotonic() - began))
    return report


def _check(options: Options) -> None:
    if options.device == "gpu":
        raise UsageError(f"Unknown device 'gpu'. Did you mean {GPU!r}?")
    check_names("device", [options.device], (AUTO, *DEVICES))
    check_names("precision", [options.precision], PRECISIONS)
    check_names("mode", options.modes, MODES)
    check_timeout(options.timeout)
    check_timeout(options.compile_timeout, "--compile-timeout")


def _check_gpu(options: Options, chosen: Sequence[Target]) -> None:
    """Spares the downloads. A backend that brings its own interpreter is asked instead: it may know better."""
    if options.variant.on_gpu and not all(map(interpreters.existing, chosen)) and not machine.has_gpu():
        raise UsageError(f"--device {GPU} needs an NVIDIA GPU, and nvidia-smi shows none here. Use --device cpu.")


def _plan(
    request: Request,
    options: Options,
    participants: Sequence[Participant],
    workload: Workload,
    earlier: Sequence[Event],
    registry: Registry,
    observer: Observer,
) -> Plan:
    """Starts the folder's journal with what still holds of an earlier run, and plans the rest."""
    out, cases = Path(options.out), workload.cases
    planned = [PlannedCase.of(instance, ArrayStore(out)) for instance in cases]
    events: list[Event] = [Opened(GENERATOR, options, disk_cache.code_digest(), request.command)]
    earlier, changed = resuming.without_changed_cases(earlier, cases, options.seed)
    if changed:
        observer.announce(f"The cases of {listed(changed)} run again, because their code or data has changed since.")
    lanes = []
    # The slowest should start first, or it is split at the end and imported twice. Size is the guess at that.
    for number, participant in enumerate(sorted(participants, key=_megabytes, reverse=True)):
        launch = participant.launch
        if launch is None:
            continue
        kept = resuming.still_valid(earlier, launch)
        if earlier and not kept:
            observer.announce(f"{launch.name} starts from the beginning: it had not started, or has changed since.")
        events += [Launched(launch.name, launch.fingerprint()), *kept]
        fatal = fatal_findings(participant.findings)
        for variant in request.variants(options, participant.target):
            done = resuming.done(kept, variant)
            finished = set.intersection(*done.values())
            harmful = {case.id for case in cases if is_harmful(case, launch.name, fatal, replace(variant, device=CPU))}
            share = batches(planned, number / len(participants), finished, harmful, workload.first)
            lanes.append(Lane(launch, participant.findings, variant, share, done))
    Journal(out).start(events)
    previous_run.set_aside(out)
    spec_files = list(dict.fromkeys(registry.files.values()))
    folder = str(out.absolute())
    return Plan(planned, lanes, options.seed, options.timeout, folder, spec_files, options.search_time)


def _megabytes(participant: Participant) -> int:
    environment = participant.target.backend.environment
    return min((build.download_mb or 0 for build in environment.builds), default=0) if environment else 0


def _execute(plan: Plan, workload: Workload, registry: Registry, jobs: int | None, observer: Observer) -> int | None:
    """Fills the journal. Returns how many workers that took, or None if it was interrupted."""
    try:
        observer.begin(
            [label(lane.launch.name, replace(lane.variant, device=CPU).place) for lane in plan.lanes], len(plan.cases)
        )
        with _following(Journal(Path(plan.folder)), observer):
            if isinstance(workload, Lockstep):
                return lockstep.execute(plan, registry.specs, jobs, workload)
            return fan_out.execute(plan, registry.specs, jobs)
    except KeyboardInterrupt:
        return None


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


def _write(out: Path, report: Report) -> Report:
    if previous := previous_run.settle(out, report, files.render):
        kept = f"The last complete report is kept in {previous}."
        if report.interrupted:
            kept += f" To see it, run: {shlex.join(['tensorparity', 'report', str(previous)])}"
        report = replace(report, warnings=[*report.warnings, kept])
    run_folder.write(out, report, files.render, keep_journal=True)
    run_folder.record_as_own(out)
    return report
