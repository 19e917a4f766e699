"""A run's progress on stderr: bars on a terminal, and an occasional line in a log."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from tensorparity._execution.journal import Event, Finished, Said
from tensorparity._execution.run import Observer
from tensorparity_core.text import count, printable

_LOG_SECONDS = 10


class LiveProgress(Observer):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        self._bars = Progress(*columns, console=self._console, transient=True, refresh_per_second=5)
        self._tasks: dict[str, TaskID] = {}
        self._done: Counter[str] = Counter()
        self._cases = 0
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars.live.is_started:
            self._bars.stop()

    def announce(self, message: str) -> None:
        self._console.print(printable(message))

    def begin(self, backends: Sequence[str], cases: int) -> None:
        self._cases, self._logged = cases, time.monotonic()
        for backend in backends:
            self._task(backend)
        if backends:
            self.announce(f"Running {count(cases, 'case')} on {', '.join(backends)}")
        if self._console.is_interactive:
            self._bars.start()

    def advance(self, events: Sequence[Event]) -> None:
        finished = Counter(e.result.label for e in events if isinstance(e, Finished))
        self._done += finished
        for event in events:
            if isinstance(event, Said):
                self.announce(event.message)
        for name in finished:
            self._bars.start_task(self._task(name))
            self._bars.update(self._task(name), completed=min(self._done[name], self._cases))
        if not self._console.is_interactive and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            self.announce(f"{self._done.total():,} of {self._cases * len(self._tasks):,} results")

    def _task(self, name: str) -> TaskID:
        if name not in self._tasks:
            self._tasks[name] = self._bars.add_task(printable(name), total=self._cases, start=False)
        return self._tasks[name]
