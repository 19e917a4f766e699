"""What workers find, appended to the run folder as it happens, so that it outlives them."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tensorparity._execution.planning.options import Options
from tensorparity._subjects.process.hello import Hello
from tensorparity_core.array_files import write_atomically
from tensorparity_reports.results.model import Incident, Result
from tensorparity_reports.results.run_folder import JOURNAL


class _Event(msgspec.Struct, frozen=True, tag=True):
    pass


class Opened(_Event, frozen=True):
    generator: str
    options: Options
    code: str = ""  # a digest of the built-in specs and the judge
    command: str = "run"


class Launched(_Event, frozen=True):
    backend: str
    fingerprint: str


class Started(_Event, frozen=True):
    backend: str
    place: str
    hello: Hello
    seconds: float


class FailedToStart(_Event, frozen=True):
    backend: str
    place: str
    message: str
    log: str
    unavailable: bool = False


class Finished(_Event, frozen=True):
    result: Result
    kernels: tuple[str, ...] = ()  # those that result.kernels names, the first time that a session sees them
    note: bytes = b""  # for the workload


class Disturbed(_Event, frozen=True):
    backend: str
    place: str
    incident: Incident


class Imported(_Event, frozen=True):
    """Modules that a backend imported during a call, and when each was last changed."""

    backend: str
    files: dict[str, int]


class Warned(_Event, frozen=True):
    message: str


class Said(_Event, frozen=True):
    """Progress, which is shown and then forgotten."""

    message: str


Event = Opened | Launched | Started | FailedToStart | Finished | Disturbed | Imported | Warned | Said

_DECODER = msgspec.json.Decoder(Event)


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        self._read = 0

    def start(self, events: Iterable[Event]) -> None:
        write_atomically(self._path, b"".join(msgspec.json.encode(event) + b"\n" for event in events))

    def append(self, event: Event) -> None:
        # One write to a file opened for appending, so lines from several workers do not mix. The leading newline
        # parts it from a line that a killed worker left unfinished.
        line = b"\n" + msgspec.json.encode(event) + b"\n"
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            while line:  # a full disk takes a part, and raises at the rest
                line = line[os.write(descriptor, line) :]
        finally:
            os.close(descriptor)

    def read_new(self) -> list[Event]:
        """The events since this object last read."""
        with self._path.open("rb") as file:
            file.seek(self._read)
            content = file.read()
        whole = content[: content.rfind(b"\n") + 1]
        self._read += len(whole)
        events = []
        for line in filter(None, whole.split(b"\n")):
            with contextlib.suppress(msgspec.DecodeError):  # its case then has no result, which the report shows
                events.append(_DECODER.decode(line))
        return events
