"""Turns a run's journal into backends and results: exactly one result for each case, backend and device."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from tensorparity._environments.interpreters import Unavailable
from tensorparity._judging.examination import Verdict
from tensorparity._planning.targets import Target
from tensorparity._process.backend import Hello, Launch
from tensorparity._scheduling.journal import Disturbed, Event, FailedToStart, Finished, Started, Warned
from tensorparity_reports import _findings
from tensorparity_reports._errors import UsageError
from tensorparity_reports._model import BackendInfo, Finding, Incident, Result
from tensorparity_specs import Spec
from tensorparity_specs._suite import Instance

_OPTIONAL_NAMES = ("to_native", "from_native", "gradients", "devices", "setup", "supports", "versions")


@dataclass
class Participant:
    """A backend of the run, and how setting it up went."""

    target: Target
    findings: list[Finding] = field(default_factory=list)
    launch: Launch | None = None
    problem: UsageError | None = None


class Assembly:
    def __init__(self, events: Sequence[Event], cases: Sequence[Instance], seed: int, device: str) -> None:
        self._events = events
        self._cases = cases
        self._seed = seed
        self._device = device
        # A batch runs again when its worker is killed. The first result stands.
        self._results = {event.result.key: event.result for event in reversed(events) if isinstance(event, Finished)}

    def backends(self, participant: Participant) -> Iterator[tuple[BackendInfo, list[Result]]]:
        hello = self._hello(participant.target.name)
        devices = [self._device] if self._device != "auto" else ["cpu"]
        if hello and self._device == "auto":
            devices = [device for device in ("cpu", "cuda") if device in hello.devices] or devices
        for device in devices:
            info = self._info(participant, device, hello)
            results = [self._result(info, instance) for instance in self._cases]
            yield info, [_findings.apply(participant.findings, result, info) for result in results]

    def warnings(self, participants: Sequence[Participant], specs: Mapping[str, Spec]) -> Iterator[str]:
        for participant in participants:
            if hello := self._hello(participant.target.name):
                yield from _near_misses(participant.target.name, hello, [*specs, *_OPTIONAL_NAMES])
        yield from dict.fromkeys(event.message for event in self._events if isinstance(event, Warned))

    def _hello(self, name: str) -> Hello | None:
        return next(
            (event.hello for event in self._events if isinstance(event, Started) and event.backend == name), None
        )

    def _info(self, participant: Participant, device: str, hello: Hello | None) -> BackendInfo:
        target, launch = participant.target, participant.launch
        events = [
            event
            for event in self._events
            if isinstance(event, Started | FailedToStart | Disturbed)
            and (event.backend, event.device) == (target.name, device)
        ]
        starts = [event for event in events if isinstance(event, Started)]
        failure = next((event.message for event in events if isinstance(event, FailedToStart)), "")
        problem = participant.problem
        if hello and device not in hello.devices:
            problem = Unavailable(
                f"It has no {device} device here, only {', '.join(hello.devices) or 'none'}. That takes a GPU, its "
                f"driver and the framework's GPU build. Use --device cpu, or name such a build with --python."
            )
        elif failure and not starts:
            problem = UsageError(failure)
        excused = isinstance(problem, Unavailable) and not target.explicit
        info = BackendInfo(
            name=target.name,
            device=device,
            python=hello.python if hello else "",
            versions=hello.versions if hello else {},
            state="unavailable" if excused else "failed" if problem else "ready",
            message=str(problem or failure),
            executable=launch.python if launch else "",
            origin=launch.origin if launch else None,
            port=str(target.port.absolute()) if target.port else "",
            arguments=target.arguments,
            native_ops=hello.native_ops if hello else None,
            startup_seconds=sum(event.seconds for event in starts),
        )
        incidents = [self._explained(e.incident, info, participant) for e in events if isinstance(e, Disturbed)]
        return msgspec.structs.replace(info, incidents=incidents)

    def _explained(self, incident: Incident, info: BackendInfo, participant: Participant) -> Incident:
        instance = next(instance for instance in self._cases if instance.id == incident.case)
        as_result = Verdict(incident.status, {"message": incident.message}).result(instance, 0, info.name, info.device)
        return msgspec.structs.replace(incident, finding=_findings.apply(participant.findings, as_result, info).finding)

    def _result(self, info: BackendInfo, instance: Instance) -> Result:
        if result := self._results.get((info.name, info.device, instance.id)):
            return result
        if info.state == "unavailable":
            verdict = Verdict("unsupported", {"message": "the backend is unavailable"})
        else:
            reason = "the backend could not start" if info.message else "the run ended before this case"
            verdict = Verdict("not_run", {"message": reason})
        return verdict.result(instance, self._seed, info.name, info.device)


def _near_misses(backend: str, hello: Hello, wanted: list[str]) -> Iterator[str]:
    missing = [name for name in wanted if name not in hello.functions]
    for name in hello.defined:
        if name in wanted or name.startswith("_"):
            continue
        if near := difflib.get_close_matches(name.lower(), missing, n=1, cutoff=0.66 if len(name) <= 4 else 0.8):
            yield f"{backend} defines {name}, which is never called. Did you mean {near[0]}?"
