"""Checks a backend step by step, and says what to fix."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from tensorparity._execution.journal import Event, FailedToStart, Finished
from tensorparity._execution.planning.participants import Participant
from tensorparity._execution.planning.plan import Lane
from tensorparity._execution.scheduling.session import Session
from tensorparity._subjects.environments.interpreters import Unavailable
from tensorparity._subjects.process import signatures
from tensorparity._subjects.process.hello import OPTIONAL_FUNCTIONS, Hello
from tensorparity._subjects.variant import AUTO, DEVICES, Variant
from tensorparity_reports.results import known_findings
from tensorparity_specs import Spec
from tensorparity_specs.internal.suite import instances


@dataclass(frozen=True)
class Check:
    state: Literal["ok", "note", "problem", "blocked"]  # blocked: nothing further could be checked
    subject: str
    message: str


def examine(participant: Participant, specs: Mapping[str, Spec], timeout: float) -> Iterator[Check]:
    launch = participant.launch
    if launch is None:
        excused = isinstance(participant.problem, Unavailable) and not participant.target.explicit
        yield Check("note" if excused else "blocked", "interpreter", str(participant.problem))
        return
    yield Check("ok", "interpreter", f"{launch.where} ({launch.origin})")

    events: list[Event] = []
    with closing(Session(Lane(launch, participant.findings), Variant(), 0, timeout, specs, events.append)) as session:
        if (process := session.start()) is None:
            for failure in (event for event in events if isinstance(event, FailedToStart)):
                excused = failure.unavailable and not participant.target.explicit
                yield Check("note" if excused else "blocked", "import", failure.message)
            return
    hello = process.hello
    versions = ", ".join(f"{package} {version}" for package, version in hello.versions.items())
    yield Check("ok", "import", f"Python {hello.python}, {versions}")
    if not hello.devices or set(hello.devices) - set(DEVICES):
        yield Check("problem", "devices", f"devices() returned {hello.devices}. Return a list of 'cpu' and 'cuda'.")
    else:
        yield Check("ok", "devices", ", ".join(hello.devices))
    yield from _names(launch.name, hello, specs)
    yield from list(_signatures(hello, specs)) or [
        Check("ok", "signatures", "each takes the arguments that it will get")
    ]
    for variant in Variant(device=AUTO).on(hello.devices):
        if variant.device in hello.devices:
            yield from _real_ops(participant, variant, specs, timeout)


def _names(backend: str, hello: Hello, specs: Mapping[str, Spec]) -> Iterator[Check]:
    yield from (Check("problem", "functions", message) for message in signatures.near_misses(backend, hello, specs))
    missing = [name for name in specs if name not in hello.functions]
    if missing:
        nothing = len(missing) == len(specs)
        yield Check("problem" if nothing else "note", "functions", f"none yet for {', '.join(missing)}")
    else:
        yield Check("ok", "functions", f"one for each of the {len(specs)} specs")


def _signatures(hello: Hello, specs: Mapping[str, Spec]) -> Iterator[Check]:
    for name in (name for name in hello.functions if name in hello.parameters):
        if name in specs and (why := signatures.refusal(hello, name, specs[name])):
            yield Check("problem", "signatures", f"{name}: {why}. {signatures.advice(specs[name])}")
        elif name in OPTIONAL_FUNCTIONS:
            wanted = OPTIONAL_FUNCTIONS[name]
            try:
                signatures.signature(hello, name).bind(*wanted)
            except TypeError as error:
                yield Check("problem", "signatures", f"{name}: {error}. Write: def {name}({', '.join(wanted)})")


def _real_ops(participant: Participant, variant: Variant, specs: Mapping[str, Spec], timeout: float) -> Iterator[Check]:
    """The first case of each spec that the backend takes, judged as in a run."""
    assert participant.launch
    events: list[Event] = []
    subject, passed, findings = f"ops on {variant.device}", [], known_findings.Index(participant.findings)
    with closing(
        Session(Lane(participant.launch, participant.findings), variant, 0, timeout, specs, events.append)
    ) as session:
        for spec in specs.values():
            for instance in (instance for instance in instances(spec) if instance.case.kind == "value"):
                session.run(instance)
                if not isinstance(event := events[-1], Finished):
                    yield Check("blocked", subject, getattr(event, "message", "the backend did not start again"))
                    return
                result = event.result
                if result.status == "unsupported" or findings.covering(result):
                    continue
                if result.status != "pass":
                    cause = f" (cause: {result.cause})" if result.cause else ""
                    step = shlex.join(["tensorparity", "run", *participant.target.arguments, "-s", spec.name])
                    first_line = result.message.partition("\n")[0]
                    yield Check("problem", subject, f"{result.case}: {result.status}, {first_line}{cause}. Run: {step}")
                else:
                    passed.append(spec.name)
                break
    if passed:
        yield Check("ok", subject, f"a case passes in {', '.join(passed)}")
    elif not any(isinstance(event, Finished) and event.result.status != "unsupported" for event in events):
        yield Check("problem", subject, "every case is unsupported. Write a spec's function, and check supports().")
