"""What an earlier run in the same folder has already done."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from tensorparity._process.launch import Launch
from tensorparity._scheduling.journal import Disturbed, Event, Finished, Journal, Launched, Opened, Started
from tensorparity_reports._errors import UsageError
from tensorparity_reports._folder import JOURNAL
from tensorparity_reports._generator import GENERATOR

_FREE = ("jobs", "timeout", "install", "findings", "out", "require")  # these may differ when a run is resumed


def earlier_events(folder: Path) -> list[Event]:
    try:
        events = Journal(folder).read_new()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UsageError(f"Cannot read {folder / JOURNAL}: {error.strerror}. Run without --resume.") from error
    if not (events and isinstance(events[0], Opened) and events[0].generator == GENERATOR):
        raise UsageError(f"{GENERATOR} did not write {folder / JOURNAL}, so it cannot resume it. Run without --resume.")
    return events


def resumed_options(events: Sequence[Event], given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The earlier run's options, under those given now."""
    assert isinstance(events[0], Opened)
    earlier = {**msgspec.structs.asdict(events[0].options), "out": str(folder)}
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if name not in _FREE and value != earlier[name]:
            raise UsageError(
                f"The run in {folder} had {name} {earlier[name]!r}, not {value!r}. "
                "Leave that flag out to resume it, or leave --resume out to start again."
            )
    return {**earlier, **given}


def still_valid(events: Sequence[Event], launch: Launch) -> list[Event]:
    """A backend's finished work, unless its code or interpreter has changed since."""
    if Launched(launch.name, launch.fingerprint()) not in [event for event in events if isinstance(event, Launched)]:
        return []
    return [
        event
        for event in events
        if (isinstance(event, Started | Disturbed) and event.backend == launch.name)
        or (isinstance(event, Finished) and event.result.backend == launch.name and event.result.status != "not_run")
    ]


def done(events: Sequence[Event]) -> dict[str, list[str]]:
    """The ids of one backend's finished cases, for each device that it has."""
    found: dict[str, list[str]] = {}
    for event in events:
        if isinstance(event, Started):
            found = {device: [] for device in event.hello.devices} | found
        elif isinstance(event, Finished):
            found.setdefault(event.result.device, []).append(event.result.case)
    return found
