"""What an earlier run in the same folder has already done."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from tensorparity._execution.journal import Disturbed, Event, Finished, Imported, Journal, Launched, Opened, Started
from tensorparity._execution.planning.options import Options
from tensorparity._oracles import disk_cache, drawing
from tensorparity._oracles.oracle import RunnableCase
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.plugins.registry import is_built_in
from tensorparity._subjects.process.launch import Launch
from tensorparity._subjects.variant import Variant
from tensorparity_core.array_files import digest
from tensorparity_core.errors import UsageError
from tensorparity_core.text import printable
from tensorparity_reports.results import provenance
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.run_folder import JOURNAL, REPORT, load
from tensorparity_specs.internal.suite import Given, Instance

# These may differ when a run is resumed.
_FREE = ("jobs", "timeout", "compile_timeout", "search_time", "install", "findings", "out", "require", "strict")


def earlier_events(folder: Path, command: str) -> list[Event]:
    """Those of the run in the folder. There are none if it is a finished run of another command."""
    try:
        events = Journal(folder).read_new()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UsageError(f"Cannot read {folder / JOURNAL}: {error.strerror}. Run without --resume.") from error
    if not (events and isinstance(events[0], Opened) and events[0].generator == GENERATOR):
        raise UsageError(f"{GENERATOR} did not write {folder / JOURNAL}, so it cannot resume it. Run without --resume.")
    if events[0].command == command:
        return events
    if (folder / REPORT).exists() and not load(folder).interrupted:
        return []
    other = f"`tensorparity {events[0].command}`"
    raise UsageError(
        f"{folder} holds an unfinished run of {other}. Repeat that command with --resume, or change --out."
    )


def resumed_options(events: Sequence[Event], given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The earlier run's options, under those given now."""
    assert isinstance(events[0], Opened)
    earlier = msgspec.structs.asdict(events[0].options)
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if name not in _FREE and value != earlier[name]:
            raise UsageError(
                f"The run in {folder} had {name} {earlier[name]!r}, not {value!r}. "
                "Leave that flag out to resume it, or leave --resume out to start again."
            )
    # A free option that the earlier run left at its default follows today's configuration.
    defaults = msgspec.structs.asdict(Options())
    kept = {name: value for name, value in earlier.items() if name not in _FREE or value != defaults[name]}
    return {**kept, **given, "out": str(folder)}


def record_as_own(options: Options) -> None:
    provenance.record(_code(options))


def require_names(stored: Options, named: Options, known_backends: Collection[str]) -> None:
    """Refuses stored options that name code, unless the user names it too, or has run it from here before."""
    if provenance.is_recorded(_code(stored)):
        return
    flags = []
    if set(stored.backends) - {*named.backends, *known_backends}:
        flags += [word for backend in stored.backends for word in ("-b", backend)]
    if any(spec.endswith(".py") and spec not in named.specs for spec in stored.specs):
        flags += [word for spec in stored.specs for word in ("-s", spec)]
    if stored.pythons != named.pythons:
        flags += [word for python in stored.pythons for word in ("--python", python)]
    if flags:
        raise UsageError(
            f"You did not start the run in {stored.out} from this folder, so nothing that it names was run. "
            f"If you trust this code, add these flags:\n  {printable(shlex.join(flags))}"
        )


def _code(options: Options) -> bytes:
    """The options that can name code, with the folder that their paths start from."""
    return ascii([os.getcwd(), options.backends, options.specs, options.pythons]).encode()


def without_changed_cases(
    events: Sequence[Event], cases: Sequence[RunnableCase], seed: int
) -> tuple[list[Event], list[str]]:
    """The events without the results that today's specs might not give, and the specs that are known to have changed.

    Anyone else's spec may read any module or file, so its results are kept only where the inputs and the expected
    answer come out the same again. Its failures always run again, as their causes rest on its known mistakes too.
    """
    same_code = any(isinstance(event, Opened) and event.code == disk_cache.code_digest() for event in events)
    instances = {instance.id: instance for instance in cases if isinstance(instance, Instance)}

    @cache
    def own_inputs(case: str) -> str:
        return drawing.digest(instances[case].arguments(seed))

    @cache
    def digests(case: str, device: str) -> tuple[str, str]:
        instance = instances[case]
        arguments = drawing.draw(instance, seed)
        oracle = SpecOracle(instance.spec, device=device)
        expectation = oracle.expect(arguments, instance.dtype, instance.differentiates)
        return drawing.digest(arguments), digest(expectation.dumps())

    kept: list[Event] = []
    changed = []
    for event in events:
        if isinstance(event, Disturbed) and event.incident.case not in instances:
            continue
        if not isinstance(event, Finished):
            kept.append(event)
            continue
        result = event.result
        if result.case not in instances or not same_code:
            changed.append(result.spec)
        elif isinstance(instances[result.case], Given) and result.inputs != own_inputs(result.case):
            changed += [result.spec] if result.inputs else []
        elif is_built_in(instances[result.case].spec):
            kept.append(event)
        elif result.status == "pass" and result.expected:
            if digests(result.case, result.device) == (result.inputs, result.expected):
                kept.append(event)
            else:
                changed.append(result.spec)
    return kept, changed


def still_valid(events: Sequence[Event], launch: Launch) -> list[Event]:
    """A backend's finished work, unless its code, interpreter or packages have changed since."""
    if Launched(launch.name, launch.fingerprint()) not in [event for event in events if isinstance(event, Launched)]:
        return []
    own = [
        event for event in events if isinstance(event, Started | Disturbed | Imported) and event.backend == launch.name
    ]
    files = [event.hello.files for event in own if isinstance(event, Started)]
    files += [event.files for event in own if isinstance(event, Imported)]
    if not launch.ssh and any(_modified(path) != time for times in files for path, time in times.items()):
        return []
    finished = [event for event in events if isinstance(event, Finished) and event.result.backend == launch.name]
    return [*own, *(event for event in finished if event.result.status != "not_run")]


def _modified(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def done(events: Sequence[Event], variant: Variant) -> dict[str, set[str]]:
    """The ids of one backend's finished cases, for each device that it has and the variant asks for."""
    devices = [device for event in events if isinstance(event, Started) for device in event.hello.devices]
    found: dict[str, set[str]] = {asked.device: set() for asked in variant.on(devices)}
    for event in events:
        if (
            isinstance(event, Finished)
            and event.result.device in found
            and event.result.other_mode == variant.other_mode
        ):
            found[event.result.device].add(event.result.case)
    return found
