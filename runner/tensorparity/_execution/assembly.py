"""Turns a run's journal into its report: exactly one result for each case, backend, device and mode."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from tensorparity._causes.specs import causes
from tensorparity._execution import distances
from tensorparity._execution.journal import Disturbed, Event, FailedToStart, Finished, Started, Warned
from tensorparity._execution.planning.options import Options
from tensorparity._execution.planning.participants import Participant
from tensorparity._judge import verdict
from tensorparity._judge.outcome import Outcome
from tensorparity._oracles.oracle import RunnableCase
from tensorparity._subjects.environments import machine
from tensorparity._subjects.environments.interpreters import Unavailable
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.process.hello import Hello
from tensorparity._subjects.process.signatures import near_misses
from tensorparity._subjects.target import Target
from tensorparity._subjects.variant import AUTO, GPU, Variant
from tensorparity_core import catalogue
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.errors import UsageError
from tensorparity_core.expected import THRESHOLD
from tensorparity_reports.results import known_findings
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.model import FORMAT, BackendInfo, Cause, Incident, Report, Result, SpecInfo
from tensorparity_specs import Mistake, Spec
from tensorparity_specs.internal.suite import Instance


class Assembly:
    def __init__(
        self,
        events: Sequence[Event],
        cases: Sequence[RunnableCase],
        options: Options,
        variants: Callable[[Target], list[Variant]],
    ) -> None:
        self._variants = variants
        self._events = [event for event in events if not isinstance(event, Finished)]
        self._cases = cases
        self._options = options
        # A batch runs again when its worker is killed. The first result stands.
        self._results = {event.result.key: event.result for event in reversed(events) if isinstance(event, Finished)}
        self.notes = {e.result.key: e.note for e in reversed(events) if isinstance(e, Finished) and e.note}
        self._kernels = {
            str(e.result.kernels): list(e.kernels) for e in events if isinstance(e, Finished) and e.kernels
        }

    def report(self, participants: Sequence[Participant], registry: Registry, interrupted: bool) -> Report:
        backends = [backend for participant in participants for backend in self._backends(participant)]
        results = [result for _, own in backends for result in own]
        specs = dict.fromkeys(case.spec for case in self._cases if isinstance(case, Instance))
        named = {(result.spec, name) for result in results for name in (result.cause, *result.suspects)}
        listed = [cause for spec in specs for cause in _causes(spec) if (spec.name, cause.name) in named]
        return Report(
            generator=GENERATOR,
            format=FORMAT,
            backends=[info for info, _ in backends],
            results=results,
            pairs=distances.between_backends(results, registry.specs, ArrayStore(Path(self._options.out)), interrupted),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            kernels=self._kernels,
            threshold=THRESHOLD,
            interrupted=interrupted,
            required=self._options.require,
            strict=self._options.strict,
            shards=[self._options.shard] if self._options.shard else [],
            specs=[
                SpecInfo(name=s.name, family=s.family, summary=s.summary, file=registry.files.get(s.name, ""))
                for s in specs
            ],
            causes=[*listed, *_found_by_search(results, listed)],
            findings=list({finding.id: finding for p in participants for finding in p.findings}.values()),
            warnings=[*registry.problems, *self._warnings(participants, registry)],
        )

    def _backends(self, participant: Participant) -> Iterator[tuple[BackendInfo, list[Result]]]:
        hello = self._hello(participant.target.name)
        variants = [
            one for asked in self._variants(participant.target) for one in asked.on(hello.devices if hello else [])
        ]
        for variant in sorted(variants, key=lambda variant: variant.device):  # so that modes stand side by side
            info = self._info(participant, variant, hello)
            results = [self._result(info, variant, instance) for instance in self._cases]
            findings = known_findings.Index(participant.findings)
            yield info, [self._marked(result, findings, info) for result in results]

    def _warnings(self, participants: Sequence[Participant], registry: Registry) -> Iterator[str]:
        for participant in participants:
            name = participant.target.name
            hellos = [event.hello for event in self._events if isinstance(event, Started) and event.backend == name]
            if hellos:
                yield from near_misses(name, hellos[0], registry.specs)
                if self._options.device == AUTO and GPU not in hellos[0].devices and _lacks_a_gpu(participant):
                    why = _why_no_gpu(participant) or "Its build does not find the GPU: check the driver's version."
                    yield f"{name} ran on the CPU only, although this machine has a GPU. {why}"
                if hellos[0].versions != hellos[-1].versions:
                    yield f"{name}'s packages changed during the run, to {hellos[-1].versions}. Repeat the run."
        yield from dict.fromkeys(event.message for event in self._events if isinstance(event, Warned))

    def _marked(self, result: Result, findings: known_findings.Index, info: BackendInfo) -> Result:
        result = self._repeatable(result)
        return result if result.status == "not_run" else findings.mark(result, info.versions)

    def _repeatable(self, result: Result) -> Result:
        """Adds the flags that generate a generated case again. It depends on the count and the dtypes too."""
        if result.options is None:
            return result
        dtypes = [word for dtype in self._options.dtypes for word in ("--dtype", dtype)]
        return msgspec.structs.replace(result, arguments=["--examples", str(self._options.examples), *dtypes])

    def _hello(self, name: str) -> Hello | None:
        return next(
            (event.hello for event in self._events if isinstance(event, Started) and event.backend == name), None
        )

    def _info(self, participant: Participant, variant: Variant, hello: Hello | None) -> BackendInfo:
        target, launch, device = participant.target, participant.launch, variant.device
        events = [
            event
            for event in self._events
            if isinstance(event, Started | FailedToStart | Disturbed)
            and (event.backend, event.place) == (target.name, variant.place)
        ]
        starts = [event for event in events if isinstance(event, Started)]
        failure = next((event for event in events if isinstance(event, FailedToStart)), None)
        problem = _problem(participant, variant, hello, None if starts else failure)
        state: Literal["ready", "unavailable", "failed"] = "ready"
        if problem:
            state = "unavailable" if isinstance(problem, Unavailable) and not target.explicit else "failed"
        info = BackendInfo(
            name=target.name,
            device=device,
            python=hello.python if hello else "",
            versions=hello.versions if hello else {},
            state=state,
            message=str(problem or (failure.message if failure else "")),
            executable=launch.where if launch else "",
            origin=launch.origin if launch else None,
            port=str(target.port.absolute()) if target.port else "",
            arguments=[*target.arguments, *self._flags()],
            named=target.named,
            code=launch.code_digest() if launch else "",
            specs=list(hello.dtypes) if hello else [],
            configuration=str(target.configuration.absolute()) if target.configuration else "",
            timeout=self._options.timeout,
            precision=variant.precision,
            mode=variant.mode,
            other_mode=variant.other_mode,
            native_ops=hello.native_ops if hello else None,
            startup_seconds=sum(event.seconds for event in starts),
        )
        incidents = [self._explained(e.incident, variant, participant) for e in events if isinstance(e, Disturbed)]
        return msgspec.structs.replace(info, incidents=incidents)

    def _flags(self) -> list[str]:
        """Those that change how a case ends, and differ from their defaults."""
        options, flags = self._options, []
        if options.precision != Options().precision:
            flags += ["--precision", options.precision]
        if options.timeout != Options().timeout:
            flags += ["--timeout", f"{options.timeout:g}"]
        if options.compile_timeout != Options().compile_timeout:
            flags += ["--compile-timeout", f"{options.compile_timeout:g}"]
        if options.findings:
            flags += ["--findings", options.findings]
        return flags

    def _explained(self, incident: Incident, variant: Variant, participant: Participant) -> Incident:
        instance = next(instance for instance in self._cases if instance.id == incident.case)
        as_result = Outcome(verdict.died(incident, incident.message)).result(
            instance, 0, participant.target.name, variant
        )
        finding = known_findings.Index(participant.findings).covering(as_result)
        return msgspec.structs.replace(incident, finding=finding.id if finding else None)

    def _result(self, info: BackendInfo, variant: Variant, instance: RunnableCase) -> Result:
        if result := self._results.get((*info.key, instance.id)):
            return result
        if info.state == "unavailable":
            found = verdict.unsupported("the backend is unavailable")
        else:
            reason = "the backend could not start" if info.message else "the run ended before this case"
            found = verdict.not_run(reason)
        return Outcome(found).result(instance, self._options.seed, info.name, variant)


def _problem(
    participant: Participant, variant: Variant, hello: Hello | None, failure: FailedToStart | None
) -> UsageError | None:
    """Why a backend never ran in this variant."""
    if hello and variant.device not in hello.devices:
        step = "Leave --device out."
        if variant.on_gpu:
            step = _why_no_gpu(participant) or (
                "That takes a GPU, its driver and the framework's GPU build. "
                "Use --device cpu, or name such a build with --python."
            )
        return Unavailable(f"It has no {variant.device} device here, only {', '.join(hello.devices) or 'none'}. {step}")
    if failure is None:
        return participant.problem
    if not failure.unavailable:
        return UsageError(failure.message)
    return Unavailable(f"It is unavailable here. {failure.message}" if participant.target.explicit else failure.message)


def _causes(spec: Spec) -> list[Cause]:
    known: list[Mistake | catalogue.Entry] = [*causes.listed_mistakes(spec), catalogue.entry("tf32")]
    return [Cause(spec=spec.name, name=mistake.name, summary=mistake.summary, fix=mistake.fix) for mistake in known]


def _found_by_search(results: Sequence[Result], listed: Sequence[Cause]) -> list[Cause]:
    """The first of each name. Each result has its own `explanation` too, since fitted values differ."""
    known, found = {(cause.spec, cause.name) for cause in listed}, dict[tuple[str, str], Cause]()
    for result in results:
        if (why := result.explanation) and result.cause and (result.spec, result.cause) not in known:
            cause = Cause(spec=result.spec, name=result.cause, summary=why.summary, fix=why.fix)
            found.setdefault((result.spec, result.cause), cause)
    return list(found.values())


def _lacks_a_gpu(participant: Participant) -> bool:
    """Whether this machine has a GPU, and we built the environment of a backend that does not see it."""
    return bool(participant.launch and participant.launch.origin == "managed") and machine.has_gpu()


def _why_no_gpu(participant: Participant) -> str:
    environment = participant.target.backend.environment
    return environment.why_no_gpu if environment else ""
